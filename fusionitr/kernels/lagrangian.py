"""The proximal method of multipliers (Rockafellar, 1976), with semismooth Newton steps.

To minimise ``f(x) + g(A x + b)``, hang each row ``v`` of ``A x + b`` on a spring that already
carries the multiplier ``u``. Its force is ``u + stiffness * v``, projected on the set where ``g``
allows multipliers. In each round, Newton's method finds the ``x`` at which those forces balance the
gradient of ``f`` and a slight drag towards where the round began. The forces become the next
multipliers, the springs stiffen and the drag weakens. At the optimum no force changes.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.interrupts import allow_interrupt
from fusionitr.kernels.newton_system import curve, newton_step, pull
from fusionitr.kernels.preconditioner import Layout, System
from fusionitr.kernels.projections import Domain, project
from fusionitr.kernels.quadratic import Quadratic, evaluate
from fusionitr.kernels.strips import Sparse, add_transposed, multiply
from fusionitr.kernels.vectors import add_multiple, assign, dot

FIRST_LEVEL, FIRST_DRAG = 100.0, 1e-4
"""The first round's stiffness and drag, as multiples of the loss's own curvature."""
GROWTH = (100.0, 10.0, 3.0)
"""Of the stiffness after a round of one step, and of several; one place further after a retreat."""
LONG_ROUND, RETREAT = 12, 30.0
"""A round of this many steps is meeting too many kinks, and begins again this much softer."""
STALLED = 150
"""After this many rounds that do not halve the residual, rounding is all that is left of it."""
ROUNDING = 1e-15
FORCING = (1e-4, 0.03)
"""The share of the gradient that a Newton step may leave is ten times its size, within these."""


class Scales(NamedTuple):
    """What makes the method indifferent to units."""

    curvature: Floats  # (n,) the Hessian's diagonal, and a stand-in for auxiliary variables
    natural: Floats  # (rows,) the stiffness with which the loss itself holds each row
    stiffest: Floats  # (rows,) the most that rounding allows, as a multiple of that
    price: Floats  # (rows,) the most that the penalty charges for a unit of each row, at lambda 1
    snapped: bool  # rows that end within the tolerance of 0 are then made 0
    floor: float  # the least loss that a residual is measured against


class Springs(NamedTuple):
    """The state of each row. ``v`` is updated by its changes, so near 0 it keeps its digits."""

    u: Floats
    v: Floats
    stiffness: Floats
    load: Floats
    force: Floats


@compiled
def lagrangian(
    quadratic: Quadratic,
    rows: Sparse,
    offset: Floats,
    domain: Domain,
    layout: Layout,
    scales: Scales,
    lam: float,
    x: Floats,
    u: Floats,
    tol: float,
    max_iter: int,
    patience: int,
) -> tuple[int, float, float, bool]:
    """Improve ``x`` and ``u`` in place.

    Returns the Newton steps, the residual, the squared size that it is a share of, and whether it
    gave up because conjugate gradients took over ``patience`` iterations a step.
    """
    n, m, shape, size = len(x), len(u), quadratic.moment.shape, quadratic.moment.size
    slope, gradient, moved, bent = np.zeros(n), np.empty(n), np.zeros(n), np.empty(n)
    springs = Springs(u, np.empty(m), np.empty(m), np.empty(m), np.empty(m))
    system = System(quadratic, np.empty(n), rows, domain, np.empty(m), np.empty(m))
    along, before = np.empty(m), np.empty(m)
    loss = evaluate(quadratic, x[:size].reshape(shape), slope[:size].reshape(shape))
    multiply(rows, x, springs.v)
    add_multiple(springs.v, 1.0, offset)

    level, drag, retreated, best = FIRST_LEVEL, FIRST_DRAG, False, np.inf
    steps = taken = work = idle = 0
    refined = False
    _begin_round(system, springs, scales, level, drag, False, moved, along)
    while True:
        allow_interrupt()
        imbalance, unsolved, dragged = _gradient(system, springs, scales, slope, moved, gradient)
        scale, slack, excused, progress = _slack(springs, system.normal, scales, lam, loss, x, tol)
        residual, impatient = max(np.sqrt(imbalance / scale), slack), work > patience * (steps + 3)
        if residual <= tol < excused and taken > 0 and not refined and steps < max_iter:
            assign(u, springs.force)  # even rounding is dear, so refine once from the true rows
            multiply(rows, x, springs.v)
            add_multiple(springs.v, 1.0, offset)
            _begin_round(system, springs, scales, level, drag, False, moved, along)
            taken, refined = 0, True
            unsolved = _gradient(system, springs, scales, slope, moved, gradient)[1]
        elif not residual > tol or steps >= max_iter or idle > STALLED or impatient:
            assign(u, springs.force)
            return steps, residual, scale, impatient and residual > tol

        solved = taken > 0 and unsolved <= max(progress + dragged, tol**2 * scale / 4)
        if solved:
            growth = GROWTH[int(taken > 1) + int(retreated)]
            level = min(level * growth, 1e10) if slack > tol else level
            drag = max(drag / growth, 1e-12)
            best, idle = (residual, 0) if residual < best / 2 else (best, idle + 1)
        elif taken >= LONG_ROUND:
            level, drag, retreated = max(level / RETREAT, 1e-3), min(drag * RETREAT, 1.0), True
        if solved or taken >= LONG_ROUND:
            _begin_round(system, springs, scales, level, drag, solved, moved, along)
            taken, unsolved = 0, _gradient(system, springs, scales, slope, moved, gradient)[1]

        forcing = min(max(10 * np.sqrt(unsolved / scale), FORCING[0]), FORCING[1])
        goal = max(forcing**2 * unsolved, tol**2 * scale / 10)
        step, used = newton_step(
            system, layout, gradient, scales.curvature, goal, 4 * patience, along
        )
        steps, taken, work = steps + 1, taken + 1, work + used
        multiply(rows, step, along)
        curve(quadratic, step, bent)
        bend, rate, damped = dot(step, bent), dot(step, slope), 0.0
        for p in range(n):
            damped += system.damping[p] * step[p] ** 2
        length = _line_search(system, springs, dot(step, gradient), bend + damped, along, before)
        loss += length * (rate + length * bend / 2)
        add_multiple(x, length, step)
        add_multiple(moved, length, step)
        add_multiple(slope, length, bent)
        add_multiple(springs.v, length, along)


@compiled
def _begin_round(
    system: System,
    springs: Springs,
    scales: Scales,
    level: float,
    drag: float,
    solved: bool,
    moved: Floats,
    gap: Floats,
) -> None:
    """Set the stiffness and the drag, and after a ``solved`` round the multipliers.

    Stiffer springs magnify the gap that the last round left, and would snap on it. So the forces
    are linearised about the last round's, and the first step keeps its pattern of kinks.
    """
    u, v, stiffness, load, force = springs
    for i in range(len(u)):
        gap[i], u[i] = ((force[i] - u[i]) / stiffness[i], force[i]) if solved else (0.0, u[i])
        stiffness[i] = scales.natural[i] * min(level, scales.stiffest[i])
        load[i] = u[i] + stiffness[i] * (v[i] - gap[i])
    for p in range(len(moved)):
        system.damping[p], moved[p] = drag * scales.curvature[p], 0.0
    project(system.domain, load, stiffness, force, system.spring, system.normal)
    pull(system, gap)
    add_multiple(force, 1.0, gap)


@compiled
def _gradient(
    system: System, springs: Springs, scales: Scales, slope: Floats, moved: Floats, out: Floats
) -> tuple[float, float, float]:
    """Write the round's gradient.

    Returns squared sizes, beyond rounding: of it without the drag, of all of it, and of the drag.
    """
    assign(out, slope)
    add_transposed(system.rows, springs.force, out)
    imbalance = unsolved = dragged = noise = 0.0
    for i in range(len(springs.u)):  # a force on a simplex is what is left of a far larger load
        on_simplex = (scales.stiffest[i] < np.inf) & (system.normal[i] != 0)
        largest = springs.load[i] if on_simplex else springs.force[i]
        noise += (ROUNDING * largest) ** 2 / scales.natural[i]
    for p in range(len(out)):
        imbalance += out[p] ** 2 / scales.curvature[p]
        out[p] += system.damping[p] * moved[p]
        unsolved += out[p] ** 2 / scales.curvature[p]
        dragged += (system.damping[p] * moved[p]) ** 2 / scales.curvature[p]
    return max(imbalance - noise, 0.0), max(unsolved - noise, 0.0), dragged


@compiled
def _slack(
    springs: Springs, normal: Floats, scales: Scales, lam: float, loss: float, x: Floats, tol: float
) -> tuple[float, float, float, float]:
    """How far the rows are from where their forces say they are.

    Returns FISTA's scale. Then, on that scale: the larger of the gap's size and of what the penalty
    can charge for it beyond rounding, and what it can charge for the rounding. Last, the squared
    size of the change in the multipliers.
    """
    (u, v, stiffness, _, force), (curvature, natural, _, price, snapped, floor) = springs, scales
    size = stretch = cost = excused = progress = 0.0
    for p in range(len(x)):
        size += curvature[p] * x[p] ** 2
    scale = 2 * max(loss, floor) + 1e-9 * size
    rounding, tie = ROUNDING**2 * (size + scale), tol**2 * scale if snapped else -1.0
    for i in range(len(u)):
        gap = (force[i] - u[i]) / stiffness[i]
        progress += stiffness[i] * gap**2
        stretch += natural[i] * gap**2
        charge = price[i] * abs(gap) * ((natural[i] * v[i] ** 2 > tie) | (normal[i] != 0))
        cost += charge * (natural[i] * gap**2 > rounding)
        excused += charge * (natural[i] * gap**2 <= rounding)
    slack = max(np.sqrt(stretch / scale), lam * cost / scale)
    return scale, slack, lam * excused / scale, progress


@compiled
def _line_search(
    system: System, springs: Springs, descent: float, bend: float, along: Floats, before: Floats
) -> float:
    """A length, at most 1, at which the slope is near 0. The forces are left as they are there.

    It is Newton's method on the slope, which keeps its digits where the value does not.
    """
    (u, v, stiffness, load, force), (_, _, _, domain, spring, normal) = springs, system
    assign(before, force)
    low, high, length = 0.0, 1.0, 1.0
    for trial in range(40):
        for i in range(len(v)):
            load[i] = u[i] + stiffness[i] * (v[i] + length * along[i])
        project(domain, load, stiffness, force, spring, normal)
        slope = descent + length * bend
        for i in range(len(v)):
            slope += (force[i] - before[i]) * along[i]
        is_flat = abs(slope) <= -0.01 * descent or descent >= 0
        if is_flat or (slope < 0 and length == 1) or trial == 39:
            break
        low, high = (low, length) if slope > 0 else (length, high)
        assign(load, along)
        pull(system, load)
        length -= slope / (bend + dot(load, along))
        if not low < length < high:
            length = np.sqrt(low * high) if low > 0 else high / (2 + trial**2)
    return length

"""Newton steps for pairwise fusion, which finish what FISTA has nearly found.

Call the arms that share a value in one column a *run*. While the runs keep their order, the penalty
is linear in their levels, so one linear solve gives the best levels. On the way there two
neighbouring runs may meet, at a kink of the penalty. They stick if the weights between them can
hold them, and otherwise pass each other. Either event changes the direction by a rank-one term.

Runs never part here. FISTA's next prox does that, and only its residual decides convergence.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.interrupts import interrupt_pending
from fusionitr.kernels.quadratic import Quadratic, evaluate
from fusionitr.kernels.run_system import RunFactor, factorise_runs, solve_runs
from fusionitr.kernels.total_variation import sort_positions
from fusionitr.kernels.vectors import add_multiple, assign

MAX_SHARED = 4_000
"""The most runs of several arms, which make a dense system."""
MAX_STUCK = 500
EAGER = 2.0
"""A Newton step is due once FISTA has run for its cost divided by this."""


@compiled
def fusion_newton(
    quadratic: Quadratic,
    curvature: Floats,
    lam: float,
    weights: Floats,
    coef: Floats,
    spent: int,
    goal: float,
) -> int:
    """The polish of :class:`PairwiseFusion`; see :class:`Kernel`."""
    arms, columns = coef.shape
    run, level, column, size = _find_runs(coef)
    runs, rank, shared = len(level), len(quadratic.low_rank), 0
    for r in range(runs):
        shared += size[r] > 1
    # Times in nanoseconds, roughly. Only their ratio matters, and only for speed.
    iteration = coef.size * (20 + 2 * arms + (columns + 2 * rank) / 4)
    blocks = (columns + rank) ** 2 * (2 * arms + (runs - shared) / 8)
    kinks = runs * arms / 4000 * (runs * (columns + rank) + shared**2)
    newton = (shared + rank) ** 2 * ((shared + rank) / 50 + 2) + blocks + kinks
    due = int(newton / iteration / EAGER) if shared <= MAX_SHARED else 2 * spent
    if spent < due:
        return due

    factor = factorise_runs(quadratic, curvature, run, size)
    step, moved = np.zeros(runs), np.empty(coef.shape)
    before = _descent(quadratic, lam, weights, coef, run, step)
    solve_runs(factor, step)
    _travel(factor, lam, weights, run, column, level, step)
    for a in range(arms):
        for k in range(columns):
            moved[a, k] = level[run[a, k]]
    after = _descent(quadratic, lam, weights, moved, run, step)
    if not after <= before + 1e-13 * (quadratic.constant + before):
        return 2 * spent
    assign(coef, moved)
    return 0


@compiled
def _find_runs(coef: Floats) -> tuple[Ints, Floats, Ints, Ints]:
    """Each entry's run, and each run's level, column and size. They rise by column, then level."""
    arms, columns = coef.shape
    run, level = np.empty(coef.shape, np.intp), np.empty(coef.size)
    column, order, values = np.empty(coef.size, np.intp), np.empty(arms, np.uint32), np.empty(arms)
    size, last = np.zeros(coef.size, np.intp), -1
    for k in range(columns):
        for a in range(arms):
            values[a] = coef[a, k]
        sort_positions(values, order)
        for i in range(arms):
            if i == 0 or values[order[i]] != level[last]:
                last += 1
                level[last], column[last] = values[order[i]], k
            run[order[i], k], size[last] = last, size[last] + 1
    return run, level[: last + 1], column[: last + 1], size[: last + 1]


@compiled
def _descent(
    quadratic: Quadratic, lam: float, weights: Floats, coef: Floats, run: Ints, out: Floats
) -> float:
    """Return the objective, and take its gradient in the runs' levels from ``out``."""
    gradient, values = np.empty(coef.shape), np.empty(len(coef))
    objective = evaluate(quadratic, coef, gradient)
    for k in range(coef.shape[1]):
        for a in range(len(coef)):
            values[a] = coef[a, k]
        for a in range(len(coef)):
            pull = penalty = 0.0
            for b in range(len(coef)):
                gap = values[a] - values[b]
                pull += weights[a, b] * ((1.0 if gap > 0 else 0.0) - (1.0 if gap < 0 else 0.0))
                penalty += weights[a, b] * abs(gap)
            out[run[a, k]] -= gradient[a, k] + lam * pull
            objective += lam * penalty / 2
    return objective


@compiled
def _travel(
    factor: RunFactor,
    lam: float,
    weights: Floats,
    run: Ints,
    column: Ints,
    level: Floats,
    step: Floats,
) -> None:
    """Move ``level`` by ``step``, which is corrected at each kink. Runs that stick are renamed."""
    runs, stuck = len(level), 0
    order, response = np.arange(runs), np.empty(runs)
    held = np.empty((min(runs, MAX_STUCK), runs))  # the directions that sticking has ruled out
    for _ in range(4 * runs):
        i, share = _next_meeting(order[: runs - stuck], column, level, step)
        for r in range(runs):
            level[r] += share * step[r]
            step[r] *= 1 - share
        if i < 0 or stuck == len(held) or interrupt_pending():
            return
        low, high = order[i], order[i + 1]
        level[high] = level[low]
        order[i], order[i + 1] = high, low
        strength = 2 * lam * _weight_between(weights, run, column[low], low, high)
        if strength == 0:
            continue

        # How all levels respond to a unit force that pushes these two apart.
        for r in range(runs):
            response[r] = int(r == high) - int(r == low)
        solve_runs(factor, response)
        for m in range(stuck):
            add_multiple(response, held[m, low] - held[m, high], held[m])
        give = response[high] - response[low]
        if not give > 0:
            return
        needed = (step[low] - step[high]) / give
        add_multiple(step, min(needed, strength), response)
        if needed > strength:
            continue

        for r in range(runs):
            held[stuck, r] = response[r] / np.sqrt(give)
        stuck += 1
        for j in range(i, runs - stuck):
            order[j] = order[j + 1]
        for a in range(len(run)):
            if run[a, column[low]] == high:
                run[a, column[low]] = low


@compiled
def _next_meeting(order: Ints, column: Ints, level: Floats, step: Floats) -> tuple[int, float]:
    """The first neighbours to meet and the share of the step that takes, or -1 and all of it."""
    first, share = -1, 1.0
    for i in range(len(order) - 1):
        low, high = order[i], order[i + 1]
        gap, closing = max(level[high] - level[low], 0.0), step[low] - step[high]
        if gap < share * closing and column[low] == column[high]:
            first, share = i, gap / closing
    return first, share


@compiled
def _weight_between(weights: Floats, run: Ints, k: int, low: int, high: int) -> float:
    total = 0.0
    for a in range(len(run)):
        if run[a, k] == low:
            for b in range(len(run)):
                total += weights[a, b] if run[b, k] == high else 0.0
    return total

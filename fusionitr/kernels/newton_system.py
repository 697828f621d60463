"""The Newton system of the augmented Lagrangian, by preconditioned conjugate gradients.

Its matrix is the loss's Hessian, a damping on the diagonal, and ``A' J A``, where ``A`` is the
terms' matrix and ``J`` the derivative of the forces. The preconditioner is a Cholesky factor:

- of the *whole* matrix, and then one iteration is enough. Vectors ``v`` whose ``v v'`` is to be
  subtracted, and would fill it, border it instead: ``[[S, v], [v', 1]]`` stands for ``S - v v'``.
- or, where that is too dear, of the diagonal plus ``A' diag(spring) A``. For most penalties this
  falls apart into one small system for each column.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.envelope import Envelope, factorise_envelope, solve_envelope
from fusionitr.kernels.interrupts import allow_interrupt
from fusionitr.kernels.projections import Domain, Index
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.vectors import add_multiple, dot


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    start: Index
    column: Index
    value: Floats


class Layout(NamedTuple):
    """Where the preconditioner's entries are. The loss's low-rank rows border it last."""

    matrix: Envelope
    place: Index  # each unknown's row
    border: Index  # for each ball, its row in the border, or 0 if it has none
    whole: bool


class System(NamedTuple):
    """The Newton matrix; see :func:`project` for ``spring`` and ``normal``."""

    quadratic: Quadratic
    damping: Floats
    rows: Sparse
    domain: Domain
    spring: Floats
    normal: Floats


@compiled
def multiply(rows: Sparse, x: Floats, out: Floats) -> None:
    """``out = rows @ x``."""
    start, column, value = rows
    for i in range(len(out)):
        total, e = 0.0, np.uint64(start[i])
        while e < start[i + 1]:
            total += value[e] * x[column[e]]
            e += np.uint64(1)
        out[i] = total


@compiled
def add_transposed(rows: Sparse, y: Floats, out: Floats) -> None:
    """``out += rows.T @ y``."""
    start, column, value = rows
    for i in range(len(y)):
        for e in range(start[i], start[i + 1]):
            out[column[e]] += value[e] * y[i]


@compiled
def curve(quadratic: Quadratic, x: Floats, out: Floats) -> None:
    """Write the loss's Hessian times ``x``; it is 0 in the auxiliary variables."""
    gram, low_rank, moment, _ = quadratic
    arms, columns = moment.shape
    for a in range(arms):
        own = x[a * columns : (a + 1) * columns]
        for k in range(columns):
            total = 0.0
            for j in range(columns):
                total += gram[a, k, j] * own[j]
            out[a * columns + k] = total
    for p in range(moment.size, len(out)):
        out[p] = 0.0
    for r in range(len(low_rank)):
        add_multiple(out[: moment.size], -dot(low_rank[r], x), low_rank[r])


@compiled
def newton_step(
    system: System, layout: Layout, gradient: Floats, curvature: Floats, goal: float, limit: int
) -> tuple[Floats, int]:
    """A step that leaves ``sum(gradient**2 / curvature)`` under ``goal``, and its iterations."""
    _assemble(system, layout)
    factorise_envelope(layout.matrix)
    n, place = len(gradient), layout.place
    step, direction, image, rest = np.zeros(n), np.zeros(n), np.empty(n), np.empty(n)
    solved, forces = np.empty(len(layout.matrix.first)), np.empty(len(system.spring))
    for p in range(n):
        rest[p] = -gradient[p]
    previous = np.inf
    for iteration in range(1, limit + 1):
        allow_interrupt()
        for i in range(n, len(solved)):
            solved[i] = 0.0
        for p in range(n):
            solved[place[p]] = rest[p]
        solve_envelope(layout.matrix, solved)
        size = 0.0
        for p in range(n):
            size += rest[p] * solved[place[p]]
        for p in range(n):
            direction[p] = solved[place[p]] + size / previous * direction[p]
        if layout.whole:
            return direction, 1
        _apply(system, direction, forces, image)
        bend, previous, left = dot(direction, image), size, 0.0
        if not bend > 0:
            break
        for p in range(n):
            step[p] += size / bend * direction[p]
            rest[p] -= size / bend * image[p]
            left += rest[p] ** 2 / curvature[p]
        if left <= goal:
            return step, iteration
    return step, limit


@compiled
def pull(system: System, stretch: Floats) -> None:
    """Overwrite a small stretch of the rows with the change in their forces."""
    _, _, _, domain, spring, normal = system
    done = np.uint32(0)
    for j in range(len(domain.first)):
        for i in range(done, domain.first[j]):
            stretch[i] *= spring[i]
        along, done = 0.0, domain.stop[j]
        for i in range(domain.first[j], done):
            along += normal[i] * stretch[i]
        for i in range(domain.first[j], done):
            stretch[i] = spring[i] * stretch[i] - along * normal[i]
    for i in range(done, len(stretch)):
        stretch[i] *= spring[i]


@compiled
def _apply(system: System, x: Floats, forces: Floats, out: Floats) -> None:
    """Write the Newton matrix times ``x``."""
    multiply(system.rows, x, forces)
    pull(system, forces)
    curve(system.quadratic, x, out)
    for p in range(len(x)):
        out[p] += system.damping[p] * x[p]
    add_transposed(system.rows, forces, out)


@compiled
def _assemble(system: System, layout: Layout) -> None:
    """Write the matrix that the preconditioner factorises."""
    (gram, low_rank, moment, _), damping, (start, column, value), _, spring, _ = system
    (first, base, entries), place, _, whole = layout
    for slot in range(len(entries)):
        entries[slot] = 0.0
    for p in range(len(place)):
        entries[base[place[p]] + place[p]] = damping[p]
    for i in range(len(place), len(first)):
        entries[base[i] + i] = 1.0
    arms, columns = moment.shape
    for a in range(arms):
        for k in range(columns):
            p = place[a * columns + k]
            for j in range(0 if whole else k, k + 1):
                q = place[a * columns + j]
                entries[base[max(p, q)] + min(p, q)] += gram[a, k, j]
    for i in range(len(spring)):
        e = np.uint64(start[i])
        while spring[i] and e < start[i + 1]:  # rows are short, and a range would be vectorised
            p, push, f = place[column[e]], spring[i] * value[e], np.uint64(start[i])
            while f < e:
                q = place[column[f]]
                entries[base[max(p, q)] + min(p, q)] += push * value[f]
                f += np.uint64(1)
            entries[base[p] + p] += push * value[e]
            e += np.uint64(1)
    if whole:
        _subtract_normals(system, layout)
        for r in range(len(low_rank)):
            for k in range(moment.size):
                entries[base[len(first) - 1 - r] + place[k]] = low_rank[r, k]


@compiled
def _subtract_normals(system: System, layout: Layout) -> None:
    """A force on the surface of its ball gives way along the normal."""
    _, _, (start, column, value), domain, _, normal = system
    (_, base, entries), place, border, _ = layout
    vector, touched = np.zeros(len(place)), np.empty(len(place), np.uint32)
    seen = np.zeros(len(place), np.intp)
    for j in range(len(domain.first)):
        count = 0
        for i in range(domain.first[j], domain.stop[j]):
            if normal[i]:
                for e in range(start[i], start[i + 1]):
                    p = place[column[e]]
                    if seen[p] <= j:
                        seen[p], touched[count], vector[p], count = j + 1, p, 0.0, count + 1
                    vector[p] += normal[i] * value[e]
        for m in range(count):
            p = touched[m]
            if border[j]:
                entries[base[border[j]] + p] = vector[p]
                continue
            for other in range(m + 1):
                q = touched[other]
                entries[base[max(p, q)] + min(p, q)] -= vector[p] * vector[q]

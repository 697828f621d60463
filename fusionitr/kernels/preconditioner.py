"""Cholesky factors that solve the Newton system of the augmented Lagrangian, or nearly do.

The *whole* matrix is factorised if that is cheap. Vectors ``v`` whose ``v v'`` is to be subtracted,
and would fill it, border it instead: ``[[S, v], [v', 1]]`` stands for ``S - v v'``.

Otherwise it is taken apart. The loss couples the columns of each arm, and most penalties couple the
arms of each column. Scale the matrix to a unit diagonal; let ``C C'`` keep only the loss's other
entries, and ``S`` only those of ``A' diag(spring) A``. Both fall into small blocks, and ``C S C'``
is exact when either is the identity.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.envelope import Envelope, factorise_envelope, solve_back, solve_forward
from fusionitr.kernels.projections import Domain, Index
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.strips import Sparse


class System(NamedTuple):
    """The Newton matrix; see :func:`project` for ``spring`` and ``normal``."""

    quadratic: Quadratic
    damping: Floats
    rows: Sparse
    domain: Domain
    spring: Floats
    normal: Floats


class Layout(NamedTuple):
    """Where the factors' entries are. The loss's low-rank rows border a whole matrix last."""

    matrix: Envelope  # the whole matrix, or S before it is scaled
    place: Index  # each unknown's row there
    border: Index  # for each ball, its row in the border, or 0 if it has none
    arms: Envelope  # C, in the order of the unknowns; it has no rows beside a whole matrix
    root: Floats  # (n,) the root of the diagonal


@compiled
def factorise_system(system: System, layout: Layout) -> None:
    """Write the factors."""
    (gram, low_rank, moment, _), (arms, d) = system.quadratic, system.quadratic.moment.shape
    (first, base, entries), place, _, blocks, root = layout
    for slot in range(len(entries)):
        entries[slot] = 0.0
    for p in range(len(place)):
        root[p] = system.damping[p]
    for a in range(arms):
        for k in range(d):
            root[a * d + k] += gram[a, k, k]
    _add_springs(system.rows, system.spring, layout)
    for p in range(len(place)):
        entries[base[place[p]] + place[p]], root[p] = root[p], np.sqrt(root[p])
    for i in range(len(place), len(first)):
        entries[base[i] + i] = 1.0
    if len(blocks.first):
        _write_arms(gram, root, blocks)
        factorise_envelope(blocks)
    else:
        for a in range(arms):
            for k in range(d):
                for j in range(k):
                    p, q = place[a * d + k], place[a * d + j]
                    entries[base[max(p, q)] + min(p, q)] += gram[a, k, j]
        _subtract_normals(system, layout)
        for r in range(len(low_rank)):
            for k in range(moment.size):
                entries[base[len(first) - 1 - r] + place[k]] = low_rank[r, k]
    factorise_envelope(layout.matrix)


@compiled
def precondition(layout: Layout, x: Floats) -> Floats:
    """The solution of the factorised system."""
    matrix, place, _, arms, root = layout
    by_arm, placed = np.zeros(max(len(x), len(arms.first))), np.zeros(len(matrix.first))
    for p in range(len(x)):
        by_arm[p] = x[p] / root[p]
    solve_forward(arms, by_arm)
    for p in range(len(x)):
        placed[place[p]] = by_arm[p] * root[p]
    solve_forward(matrix, placed)
    solve_back(matrix, placed)
    for p in range(len(x)):
        by_arm[p] = placed[place[p]] * root[p]
    solve_back(arms, by_arm)
    for p in range(len(x)):
        by_arm[p] /= root[p]
    return by_arm[: len(x)]


@compiled
def _add_springs(rows: Sparse, spring: Floats, layout: Layout) -> None:
    """Add ``A' diag(spring) A``: its diagonal to ``root``, and the rest to the matrix.

    The innermost loop runs down a strip, or along a lone row. As a range it would be vectorised,
    which is slow for a scatter.
    """
    (start, column, value, top, step), ((_, base, entries), place, _, _, diagonal) = rows, layout
    for s in range(len(step)):
        row, length, stride = np.uint64(top[s]), np.uint64(top[s + 1] - top[s]), np.uint64(step[s])
        begin = np.uint64(start[row])
        for e in range(begin, np.uint64(start[top[s] + 1])):
            one, share, f = np.uint64(column[e]), value[e], begin
            for j in range(length):
                diagonal[one + j * stride] += share**2 * spring[row + j]
            p, push = place[one], share * spring[row]
            while length == 1 and push and f < e:
                q = place[column[f]]
                entries[base[max(p, q)] + min(p, q)] += push * value[f]
                f += np.uint64(1)
            while length > 1 and f < e:
                other, product, i = np.uint64(column[f]), share * value[f], np.uint64(0)
                while i < length:
                    p, q = place[one + i * stride], place[other + i * stride]
                    entries[base[max(p, q)] + min(p, q)] += product * spring[row + i]
                    i += np.uint64(1)
                f += np.uint64(1)


@compiled
def _write_arms(gram: Floats, root: Floats, blocks: Envelope) -> None:
    """Write ``C C'``."""
    (first, base, entries), d = blocks, gram.shape[1]
    for slot in range(len(entries)):
        entries[slot] = 0.0
    for p in range(len(first)):
        entries[base[p] + p] = 1.0
    for a in range(len(gram)):
        own = np.uint64(a * d)
        for k in range(np.uint64(d)):
            row, size = base[own + k] + own, root[own + k]
            for j in range(k):
                entries[row + j] = gram[a, k, j] / (size * root[own + j])


@compiled
def _subtract_normals(system: System, layout: Layout) -> None:
    """A force on the surface of its ball gives way along the normal."""
    _, _, (start, column, value, _, _), domain, _, normal = system
    (_, base, entries), place, border, _, _ = layout
    vector, touched = np.zeros(len(place)), np.empty(len(place), np.uint32)
    seen = np.zeros(len(place), np.intp)
    for j in range(len(domain.first)):
        count = np.uint64(0)
        for i in range(np.uint64(domain.first[j]), np.uint64(domain.stop[j])):
            e = np.uint64(start[i])
            while normal[i] and e < start[i + np.uint64(1)]:
                p = place[column[e]]
                if seen[p] <= j:
                    seen[p], touched[count], vector[p], count = j + 1, p, 0.0, count + np.uint64(1)
                vector[p] += normal[i] * value[e]
                e += np.uint64(1)
        edge = border[j]
        for m in range(count):
            p, other = touched[m], np.uint64(0)
            size = vector[p]
            if edge:
                entries[base[edge] + p] = size
                continue
            while other <= m:
                q = touched[other]
                entries[base[max(p, q)] + min(p, q)] -= size * vector[q]
                other += np.uint64(1)

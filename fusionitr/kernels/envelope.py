"""Sparse positive definite systems, stored from each row's first entry to its diagonal.

Cholesky's method fills nothing outside that envelope, so a good order of the unknowns makes a
ladder of doses a band, and unconnected unknowns separate blocks.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.projections import Index

PANEL = 4
"""Rows come in panels of this many, which begin in the same column."""


class Envelope(NamedTuple):
    """Entry ``(i, j)`` is ``entries[base[i] + j]``, for ``first[i] <= j <= i``."""

    first: Index
    base: Index
    entries: Floats


@compiled
def dense_envelope(n: int) -> Envelope:
    """A whole lower triangle of zeros, with ``n`` rows and any more that its last panel needs."""
    n += -n % PANEL
    base = np.empty(n, np.uint32)
    for i in range(n):
        base[i] = i * (i + 1) // 2
    return Envelope(np.zeros(n, np.uint32), base, np.zeros(n * (n + 1) // 2))


@compiled
def narrow_order(start: Index, member: Index, back_start: Index, clique: Index) -> Index:
    """Each unknown's place in a reversed breadth-first order (Cuthill and McKee, 1969).

    Clique ``c`` couples ``member[start[c]:start[c + 1]]``; the other two arrays list each
    unknown's cliques. A first search finds a far end from which to make the second.
    """
    n = len(back_start) - 1
    order, place = np.empty(n, np.uint32), np.empty(n, np.uint32)
    met, opened = np.zeros(n, np.uint8), np.zeros(len(start), np.uint8)
    done = 0
    for seed in range(n):
        if met[seed]:
            continue
        root, tail = seed, done
        for search in (1, 2):
            order[done], met[root], head, tail = root, search, done, done + 1
            while head < tail:
                for c in clique[back_start[order[head]] : back_start[order[head] + 1]]:
                    if opened[c] < search:
                        opened[c] = search
                        for p in member[start[c] : start[c + 1]]:
                            if met[p] < search:
                                order[tail], met[p], tail = p, search, tail + 1
                head += 1
            root = order[tail - 1]
        done = tail
    for i in range(n):
        place[order[i]] = n - 1 - i
    return place


@compiled
def factorise_envelope(matrix: Envelope) -> None:
    """Overwrite the matrix with its Cholesky factor, whose diagonal is stored inverted.

    A pivot that rounding has swallowed is replaced, so the factor is that of a nearby matrix.
    """
    first, base, entries = matrix
    for top in range(0, len(first), PANEL):
        a, b, c, d = base[top], base[top + 1], base[top + 2], base[top + 3]
        begin = np.uint64(first[top])
        for j in range(begin, np.uint64(top)):  # the four rows share each pass along row j
            row, for_a, for_b, for_c, for_d = base[j], 0.0, 0.0, 0.0, 0.0
            for k in range(max(begin, np.uint64(first[j])), j):
                for_a += entries[a + k] * entries[row + k]
                for_b += entries[b + k] * entries[row + k]
                for_c += entries[c + k] * entries[row + k]
                for_d += entries[d + k] * entries[row + k]
            inverse = entries[row + j]
            entries[a + j] = (entries[a + j] - for_a) * inverse
            entries[b + j] = (entries[b + j] - for_b) * inverse
            entries[c + j] = (entries[c + j] - for_c) * inverse
            entries[d + j] = (entries[d + j] - for_d) * inverse
        for j in range(np.uint64(top), np.uint64(top + PANEL)):
            row = base[j]
            for i in range(j, np.uint64(top + PANEL)):
                own, known = base[i], 0.0
                for k in range(begin, j):
                    known += entries[own + k] * entries[row + k]
                entry = entries[own + j]
                if i > j:
                    entries[own + j] = (entry - known) * entries[row + j]
                else:
                    entries[own + j] = 1 / np.sqrt(max(entry - known, 0.0) + 1e-14 * entry)


@compiled
def solve_forward(factor: Envelope, x: Floats) -> None:
    """Overwrite ``x`` with ``L^-1 x``, as far as the factor has rows."""
    first, base, entries = factor
    for i in range(len(first)):
        own, known = base[i], 0.0
        for j in range(np.uint64(first[i]), np.uint64(i)):
            known += entries[own + j] * x[j]
        x[i] = (x[i] - known) * entries[own + i]


@compiled
def solve_back(factor: Envelope, x: Floats) -> None:
    """Overwrite ``x`` with ``L'^-1 x``, as far as the factor has rows."""
    first, base, entries = factor
    for i in range(len(first) - 1, -1, -1):
        own = base[i]
        x[i] = solved = x[i] * entries[own + i]
        for j in range(np.uint64(first[i]), np.uint64(i)):
            x[j] -= solved * entries[own + j]

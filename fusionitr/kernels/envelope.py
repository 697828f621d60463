"""Sparse positive definite systems, stored from each row's first entry to its diagonal.

Cholesky's method fills nothing outside that envelope, so a good order of the unknowns makes a
ladder of doses a band, and unconnected unknowns separate blocks.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.projections import Index


class Envelope(NamedTuple):
    """Entry ``(i, j)`` is ``entries[base[i] + j]``, for ``first[i] <= j <= i``."""

    first: Index
    base: Index
    entries: Floats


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
    lead = first.copy()  # where each row's entries really begin
    for i in range(len(first)):
        own, begin, end = base[i], np.uint64(first[i]), np.uint64(i)
        while begin < end and entries[own + begin] == 0:
            begin += np.uint64(1)
        lead[i], squares = begin, 0.0
        for j in range(begin, end):
            other, known = base[j], 0.0
            for k in range(max(begin, np.uint64(lead[j])), j):
                known += entries[own + k] * entries[other + k]
            entries[own + j] = entry = (entries[own + j] - known) * entries[other + j]
            squares += entry**2
        diagonal = entries[own + end]
        entries[own + end] = 1 / np.sqrt(max(diagonal - squares, 0.0) + 1e-14 * diagonal)


@compiled
def solve_envelope(factor: Envelope, x: Floats) -> None:
    """Overwrite ``x`` with the solution of the factorised system."""
    first, base, entries = factor
    for i in range(len(x)):
        own, known = base[i], 0.0
        for j in range(np.uint64(first[i]), np.uint64(i)):
            known += entries[own + j] * x[j]
        x[i] = (x[i] - known) * entries[own + i]
    for i in range(len(x) - 1, -1, -1):
        own = base[i]
        x[i] = solved = x[i] * entries[own + i]
        for j in range(np.uint64(first[i]), np.uint64(i)):
            x[j] -= solved * entries[own + j]

"""An order of the unknowns that gives a sparse system a narrow envelope.

Clique ``c`` couples the unknowns ``member[start[c]:start[c + 1]]``.
"""

import numpy as np

from fusionitr.inputs.arrays import Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.projections import Index


@compiled
def narrow_order(start: Index, member: Index, n: int) -> tuple[Index, Ints]:
    """Each unknown's place, and then the first column of each row of the matrix.

    The order is breadth-first and reversed (Cuthill and McKee, 1969). A first search finds a far
    end from which to make the second.
    """
    back_start, clique = _cliques_of(start, member, n)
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
    return place, _first_columns(start, member, place)


@compiled
def _cliques_of(start: Index, member: Index, n: int) -> tuple[Ints, Index]:
    """Each unknown's cliques, by a counting sort."""
    begin, clique = np.zeros(n + 2, np.intp), np.empty(len(member), np.uint32)
    for p in member:
        begin[p + 2] += 1
    for p in range(n):
        begin[p + 2] += begin[p + 1]
    for c in range(len(start) - 1):
        for p in member[start[c] : start[c + 1]]:
            clique[begin[p + 1]] = c
            begin[p + 1] += 1
    return begin, clique


@compiled
def _first_columns(start: Index, member: Index, place: Index) -> Ints:
    first = np.arange(len(place))
    for c in range(len(start) - 1):
        lowest = len(place)
        for e in range(start[c], start[c + 1]):
            lowest = min(lowest, place[member[e]])
        for e in range(start[c], start[c + 1]):
            first[place[member[e]]] = min(first[place[member[e]]], lowest)
    return first

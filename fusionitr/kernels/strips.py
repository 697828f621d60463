"""Sparse matrices that are multiplied along their diagonals.

A penalty repeats one stencil for each column, and often for each arm. A *strip* is a run of rows
in which each is the one before, moved right by the same step. So an entry of its first row stands
for a whole diagonal, and a product is a few long loops with no indices to look up.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.projections import Index


class Sparse(NamedTuple):
    """A matrix in compressed rows. Strip ``s`` has the rows ``top[s]:top[s + 1]``."""

    start: Index
    column: Index
    value: Floats
    top: Index
    step: Index


@compiled
def in_strips(start: Index, column: Index, value: Floats) -> Sparse:
    """The matrix with these compressed rows.

    >>> start, column = np.uint32([0, 2, 4, 6]), np.uint32([0, 1, 1, 2, 0, 2])
    >>> in_strips(start, column, np.tile([1.0, -1.0], 3)).top.tolist()
    [0, 2, 3]
    """
    top, step, strips = np.empty(len(start), np.uint32), np.ones(len(start), np.uint32), 0
    for i in range(len(start) - 1):
        own, width = np.intp(start[i]), np.intp(start[i + 1] - start[i])
        goes_on = i > 0 and 0 < width == start[i] - start[i - 1]
        move = np.intp(column[own]) - np.intp(column[own - width]) if goes_on else 0
        goes_on = move > 0 and (top[strips - 1] == i - 1 or move == step[strips - 1])
        for e in range(own, own + width * goes_on):
            goes_on &= value[e] == value[e - width] and column[e] == column[e - width] + move
        if goes_on:
            step[strips - 1] = move
        else:
            top[strips], strips = i, strips + 1
    top[strips] = len(start) - 1
    return Sparse(start, column, value, top[: strips + 1], step[:strips])


@compiled
def multiply(rows: Sparse, x: Floats, out: Floats) -> None:
    """``out = rows @ x``."""
    start, column, value, top, step = rows
    for s in range(len(step)):
        row, length, stride = np.uint64(top[s]), np.uint64(top[s + 1] - top[s]), np.uint64(step[s])
        begin, out[row] = np.uint64(start[row]), 0.0  # an empty row is a strip of its own
        for e in range(begin, np.uint64(start[top[s] + 1])):
            p, share = np.uint64(column[e]), value[e]
            for i in range(length):
                out[row + i] = (out[row + i] if e > begin else 0.0) + share * x[p + i * stride]


@compiled
def add_transposed(rows: Sparse, y: Floats, out: Floats) -> None:
    """``out += rows.T @ y``."""
    start, column, value, top, step = rows
    for s in range(len(step)):
        row, length, stride = np.uint64(top[s]), np.uint64(top[s + 1] - top[s]), np.uint64(step[s])
        for e in range(np.uint64(start[row]), np.uint64(start[top[s] + 1])):
            p, share = np.uint64(column[e]), value[e]
            for i in range(length):
                out[p + i * stride] += share * y[row + i]

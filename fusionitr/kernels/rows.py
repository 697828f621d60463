"""Passes over rows that are sorted by arm.

Arm ``a`` has the rows ``bounds[a]`` to ``bounds[a + 1]`` of ``table``. Row ``i`` of the table is
entry ``order[i]`` of any vector that has one number for each row.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled


@compiled
def predict(table: Floats, bounds: Ints, order: Ints, coef: Floats) -> Floats:
    """Each row's product with its arm's row of ``coef``."""
    out = np.empty(len(table))
    for a in range(len(coef)):
        rows, places = table[bounds[a] : bounds[a + 1]], order[bounds[a] : bounds[a + 1]]
        for i in range(len(rows)):
            total = 0.0
            for k in range(table.shape[1]):
                total += rows[i, k] * coef[a, k]
            out[places[i]] = total
    return out


@compiled
def weighted_sums(table: Floats, bounds: Ints, order: Ints, weights: Floats) -> Floats:
    """(K, M, q): each arm's sum of its rows, under each of K vectors of weights."""
    out = np.zeros((len(weights), len(bounds) - 1, table.shape[1]))
    for a in range(len(bounds) - 1):
        rows, places = table[bounds[a] : bounds[a + 1]], order[bounds[a] : bounds[a + 1]]
        gathered = np.empty(len(rows))
        for r in range(len(weights) if len(rows) else 0):
            for i in range(len(rows)):
                gathered[i] = weights[r, places[i]]
            np.dot(gathered, rows, out[r, a])
    return out


@compiled
def weighted_grams(table: Floats, bounds: Ints, order: Ints, weight: Floats) -> Floats:
    """(M, q, q): each arm's sum of ``weight[i] * outer(row, row)``."""
    out = np.zeros((len(bounds) - 1, table.shape[1], table.shape[1]))
    for a in range(len(out)):
        rows, places = table[bounds[a] : bounds[a + 1]], order[bounds[a] : bounds[a + 1]]
        scaled = np.empty(rows.shape)
        for i in range(len(rows)):
            root = np.sqrt(weight[places[i]])
            for k in range(table.shape[1]):
                scaled[i, k] = root * rows[i, k]
        if len(rows):
            np.dot(scaled.T, scaled, out[a])
    return out

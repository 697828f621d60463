"""Passes over rows that are sorted by arm.

Arm ``a`` has the rows ``bounds[a]`` to ``bounds[a + 1]`` of ``table``. Row ``i`` of the table is
entry ``order[i]`` of any vector that has one number for each row.
"""

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.vectors import add_multiple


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
    """(M, K, q): each arm's sum of its rows, under each of K vectors of weights."""
    out = np.zeros((len(bounds) - 1, len(weights), table.shape[1]))
    for a in range(len(out)):
        rows, places = table[bounds[a] : bounds[a + 1]], order[bounds[a] : bounds[a + 1]]
        gathered = np.empty((len(weights), len(rows)))
        for r in range(len(weights)):
            for i in range(len(rows)):
                gathered[r, i] = weights[r, places[i]]
        if len(rows) and len(weights) == 1:
            np.dot(gathered[0], rows, out[a, 0])
        elif gathered.size:
            np.dot(gathered, rows, out[a])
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


@compiled
def profiled_descent(
    sums: Floats, root: Floats, cross: Floats, gram: Floats, flat: Bools
) -> tuple[Floats, Floats]:
    """Minus the gradient in the arms' coefficients once the shared ones have taken their step.

    ``sums`` are the arms' gradients in their own and then the shared columns. The second result is
    the whitened shared gradient, ``root @ gradient``, which ``cross`` passes on to the arms.
    """
    arms, d, _ = gram.shape
    descent, pull = np.empty((arms, d)), np.zeros(len(root))
    for a in range(arms):
        for k in range(d):
            descent[a, k] = -sums[a, k]
        for r in range(len(root)):
            for j in range(root.shape[1]):
                pull[r] += root[r, j] * sums[a, d + j]
    for r in range(len(root)):
        add_multiple(descent.reshape(-1), pull[r], cross[r])
    for k in range(d):
        if flat[k]:  # a column that is shared only up to rounding would leave an endless slope
            slope = total = 0.0
            for a in range(arms):
                slope, total = slope + descent[a, k], total + gram[a, k, k]
            for a in range(arms if total else 0):
                descent[a, k] -= slope * gram[a, k, k] / total
    return descent, pull


@compiled
def squared_miss(old: Floats, new: Floats, curvature: Floats, coef: Floats) -> tuple[float, float]:
    """The squared distance of two gradients, and the squared size of ``coef``, free of units."""
    miss = size = 0.0
    for i in range(coef.size):
        miss += (new.flat[i] - old.flat[i]) ** 2 / curvature.flat[i]
        size += curvature.flat[i] * coef.flat[i] ** 2
    return miss, size

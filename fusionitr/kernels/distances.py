"""Distances between the rows of coefficients."""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled


@compiled
def l1_distances(coef: Floats) -> Floats:
    """The l1 distance between each pair of rows."""
    arms, columns = coef.shape
    distances = np.zeros((arms, arms))
    for a in range(arms):
        for b in range(a):
            total = 0.0
            for k in range(columns):
                total += abs(coef[a, k] - coef[b, k])
            distances[a, b] = distances[b, a] = total
    return distances

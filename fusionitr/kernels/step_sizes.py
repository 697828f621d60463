"""The diagonal scalings that the arms' Gram matrices give to the solvers."""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled

NEGLIGIBLE = 1e-12
"""A sum of squares below this share of its peers is rounding error."""


@compiled
def with_stand_ins(diagonal: Floats) -> Floats:
    """(M, d) curvatures, with a hundredth of the column's mean in place of each that is 0."""
    out = np.empty(diagonal.shape)
    for k in range(diagonal.shape[1]):
        typical = 0.0
        for a in range(len(out)):
            typical += diagonal[a, k] / len(out)
        for a in range(len(out)):
            known = diagonal[a, k] > NEGLIGIBLE * typical
            out[a, k] = diagonal[a, k] if known else 1e-2 * typical if typical > 0 else 1.0
    return out


@compiled
def majorise(gram: Floats, curvature: Floats) -> Floats:
    """(M, d) inverse step sizes: each arm's curvatures, scaled to lie above its Gram matrix.

    The scale bounds the largest eigenvalue of the arm's correlation matrix ``I + C`` by
    ``1 + trace(C**16) ** (1 / 16)``, which is close and far cheaper than the eigenvalue. The
    powers are taken in single precision, with a margin for its rounding.
    """
    arms, d = curvature.shape
    metric = np.empty((arms, d))
    power, square = np.empty((d, d), np.float32), np.empty((d, d), np.float32)
    for a in range(arms):
        for k in range(d):
            metric[a, k] = 1 / np.sqrt(curvature[a, k])
        for j in range(d):
            for k in range(d):
                power[j, k] = gram[a, j, k] * metric[a, j] * metric[a, k]
            power[j, j] = 0.0
        for _ in range(3):
            np.dot(power, power, square)
            power, square = square, power
        trace = 0.0
        for entry in power.flat:
            trace += np.float64(entry) ** 2
        for k in range(d):
            metric[a, k] = curvature[a, k] * (1 + 1.001 * trace ** (1 / 16))
    return metric

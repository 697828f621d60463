"""The loss as a quadratic in the coefficients, which is all that FISTA sees of the data."""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled


class Quadratic(NamedTuple):
    """``f(B) = constant - <moment, B> + (sum_a B[a]' gram[a] B[a] - |low_rank vec(B)|^2) / 2``.

    The low-rank term is what minimising over the shared coefficients leaves behind.
    """

    gram: Floats  # (M, d, d)
    low_rank: Floats  # (rank of the shared columns, M * d)
    moment: Floats  # (M, d)
    constant: float


@compiled
def evaluate(quadratic: Quadratic, coef: Floats, gradient: Floats) -> float:
    """Return ``f(coef)`` and write its gradient into ``gradient``."""
    gram, low_rank, moment, constant = quadratic
    arms, columns = coef.shape
    for a in range(arms):
        for k in range(columns):
            gradient[a, k] = -moment[a, k]
        for j in range(columns):
            entry = coef[a, j]
            if entry != 0.0:
                for k in range(columns):
                    gradient[a, k] += entry * gram[a, j, k]

    flat_coef, flat_gradient = coef.reshape(-1), gradient.reshape(-1)
    for r in range(len(low_rank)):
        explained = 0.0
        for i in range(coef.size):
            explained += low_rank[r, i] * flat_coef[i]
        for i in range(coef.size):
            flat_gradient[i] -= explained * low_rank[r, i]

    flat_moment = moment.reshape(-1)
    twice_change = 0.0
    for i in range(coef.size):
        twice_change += (flat_gradient[i] - flat_moment[i]) * flat_coef[i]
    return constant + twice_change / 2


def translated(quadratic: Quadratic, offset: Floats) -> Quadratic:
    """The quadratic ``B -> f(B + offset)``."""
    gradient = np.empty(quadratic.moment.shape)
    constant = evaluate(quadratic, np.zeros(gradient.shape) + offset, gradient)
    return Quadratic(quadratic.gram, quadratic.low_rank, -gradient, constant)

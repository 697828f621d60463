"""The prox of ridge fusion: a linear system in the graph Laplacian."""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.cholesky import solve_factored
from fusionitr.kernels.compiling import compiled


class Factors(NamedTuple):
    """Each column's Cholesky factor, and the metric and lambda that it was made for."""

    lower: Floats  # (d, M, M)
    mass: Floats  # (d, M)
    lam: Floats  # (d,)


@compiled
def laplacian_prox(
    point: Floats, metric: Floats, lam: float, weights: Floats, factors: Factors, out: Floats
) -> None:
    """Solve ``(diag(m) + lam * Laplacian) x = m v`` in each column, reusing the factorisation."""
    arms, columns = point.shape
    x = np.empty(arms)
    for k in range(columns):
        stale, factors.lam[k] = factors.lam[k] != lam, lam
        for a in range(arms):
            stale |= factors.mass[k, a] != metric[a, k]
            factors.mass[k, a], x[a] = metric[a, k], metric[a, k] * point[a, k]
        if stale:
            _eliminate(factors.mass[k].copy(), lam, weights, factors.lower[k])
        solve_factored(factors.lower[k], x)
        for a in range(arms):
            out[a, k] = x[a]


@compiled
def _eliminate(mass: Floats, lam: float, weights: Floats, factor: Floats) -> None:
    """Cholesky's method in which each arm hands its mass and its edges on to the later ones.

    Nothing is subtracted, so a mass that is 1e-16 of ``lam * weights`` keeps all its digits. The
    upper triangle holds the edges.
    """
    arms = len(mass)
    for i in range(weights.size):
        factor.flat[i] = lam * weights.flat[i]
    for a in range(arms):
        pivot = mass[a]
        for b in range(a + 1, arms):
            pivot += factor[a, b]
        factor[a, a] = np.sqrt(pivot)
        for b in range(a + 1, arms):
            share, factor[b, a] = factor[a, b] / pivot, -factor[a, b] / factor[a, a]
            mass[b] += share * mass[a]
            for c in range(b + 1, arms):
                factor[b, c] += share * factor[a, c]

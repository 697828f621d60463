"""The prox of ridge fusion: a linear system in the graph Laplacian."""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled


@compiled
def laplacian_prox(
    point: Floats, metric: Floats, lam: float, weights: Floats, factors: Floats, out: Floats
) -> None:
    """Solve ``(diag(m) + lam * Laplacian) x = m v`` in each column, reusing the factorisation."""
    arms, columns = point.shape
    x = np.empty(arms)
    for k in range(columns):
        shares, pivot = factors[k, :arms], factors[k, arms]
        made_for_mass, made_for_lam = factors[k, arms + 1], factors[k, arms + 2]
        stale = made_for_lam[0] != lam
        for a in range(arms):
            stale |= made_for_mass[a] != metric[a, k]
            made_for_mass[a], made_for_lam[a] = metric[a, k], lam
            x[a] = metric[a, k] * point[a, k]
        if stale:
            _eliminate(made_for_mass.copy(), lam, weights, shares, pivot)
        for a in range(arms):
            for b in range(a + 1, arms):
                x[b] += shares[a, b] * x[a]
        for a in range(arms - 1, -1, -1):
            level = x[a] / pivot[a]
            for b in range(a + 1, arms):
                level += shares[a, b] * x[b]
            out[a, k] = x[a] = level


@compiled
def _eliminate(mass: Floats, lam: float, weights: Floats, shares: Floats, pivot: Floats) -> None:
    """Gaussian elimination in which each arm hands its mass and its edges on to the later ones.

    Nothing is subtracted, so a mass that is 1e-16 of ``lam * weights`` keeps all its digits.
    """
    arms = len(mass)
    for i in range(weights.size):
        shares.flat[i] = lam * weights.flat[i]
    for a in range(arms):
        pivot[a] = mass[a]
        for b in range(a + 1, arms):
            pivot[a] += shares[a, b]
        for b in range(a + 1, arms):
            share = shares[a, b] = shares[a, b] / pivot[a]
            mass[b] += share * mass[a]
            for c in range(b + 1, arms):
                shares[b, c] += share * shares[a, c]

"""Ridge fusion, which draws arms together but fuses them only in the limit."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

from fusionitr.compiling import compiled
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.penalties.base import Kernel
from fusionitr.penalties.weights import PairWeighted


class RidgeFusion(PairWeighted):
    """``P(B) = sum over l < t of weights[l, t] * |B[l] - B[t]|_2**2 / 2``.

    This is the quadratic form of the weights' graph Laplacian.

    Parameters
    ----------
    weights : symmetric (M, M) array, or a table labelled by arm; all ones if left out

    Examples
    --------
    >>> RidgeFusion().prox(np.array([[0.0], [3.0]]), 1.0).round(9)
    array([[1.],
           [2.]])
    """

    def expression(self, coef: cp.Expression) -> cp.Expression:
        first, second, weights = self.edges(coef.shape[0])
        if not len(weights):
            return cp.Constant(0.0)
        roots = np.outer(np.sqrt(weights), np.ones(coef.shape[1]))
        return cp.sum_squares(cp.multiply(roots, coef[first] - coef[second])) / 2

    def sizes(self, coef: Floats) -> Floats:
        return cdist(coef, coef, "sqeuclidean") / 2

    def value(self, coef: Floats) -> float:
        return float(np.vdot(self.pair_weights(len(coef)), self.sizes(coef))) / 2

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return np.ones(shape[1], dtype=bool)

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        arms, columns = shape
        factors = np.full((columns, arms + 3, arms), np.nan)
        return Kernel(laplacian_prox, self.pair_weights(arms), factors, exact=False)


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

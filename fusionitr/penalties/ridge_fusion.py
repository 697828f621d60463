"""Ridge fusion, which draws arms together but fuses them only in the limit."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.laplacian import laplacian_prox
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

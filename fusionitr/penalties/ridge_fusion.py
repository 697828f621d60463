"""Ridge fusion, which draws arms together but fuses them only in the limit."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.laplacian import Factors, laplacian_prox
from fusionitr.kernels.projections import Kind
from fusionitr.penalties.kernel import Kernel
from fusionitr.penalties.pairs import PairPenalty


class RidgeFusion(PairPenalty):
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

    kind = Kind.SQUARE

    def distance(self, differences: cp.Expression) -> cp.Expression:
        return cp.sum(cp.square(differences), axis=1) / 2

    def distances(self, coef: Floats) -> Floats:
        return cdist(coef, coef, "sqeuclidean") / 2

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        arms, columns = shape
        factors = Factors(
            np.empty((columns, arms, arms)), np.zeros((columns, arms)), np.zeros(columns)
        )
        return Kernel(laplacian_prox, self.pair_weights(arms), factors, exact=False)

"""Pairwise fusion in the l2 and l-infinity norms, under which whole rows fuse at once."""

import cvxpy as cp
from scipy.spatial.distance import cdist

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.projections import Kind
from fusionitr.penalties.pairs import PairPenalty


class L2Fusion(PairPenalty):
    """``P(B) = sum over l < t of weights[l, t] * |B[l] - B[t]|_2``, as in convex clustering.

    Parameters
    ----------
    weights : symmetric (M, M) array, or a table labelled by arm; all ones if left out

    Examples
    --------
    >>> import numpy as np
    >>> L2Fusion().prox(np.array([[0.0, 0.0], [3.0, 4.0]]), 1.0).round(9)
    array([[0.6, 0.8],
           [2.4, 3.2]])
    """

    kind = Kind.L2

    def distance(self, differences: cp.Expression) -> cp.Expression:
        return cp.norm(differences, 2, axis=1)

    def distances(self, coef: Floats) -> Floats:
        return cdist(coef, coef, "euclidean")


class LinfFusion(PairPenalty):
    """``P(B) = sum over l < t of weights[l, t] * max over k of |B[l, k] - B[t, k]|``.

    Parameters
    ----------
    weights : symmetric (M, M) array, or a table labelled by arm; all ones if left out

    Examples
    --------
    >>> import numpy as np
    >>> LinfFusion().prox(np.array([[0.0, 0.0], [1.0, 4.0]]), 1.0).round(9)
    array([[0., 1.],
           [1., 3.]])
    """

    kind = Kind.LINF

    def distance(self, differences: cp.Expression) -> cp.Expression:
        return cp.norm(differences, "inf", axis=1)

    def distances(self, coef: Floats) -> Floats:
        return cdist(coef, coef, "chebyshev")

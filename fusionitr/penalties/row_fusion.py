"""Pairwise fusion in the l2 and l-infinity norms, under which whole rows fuse at once."""

from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.row_flows import row_fusion_prox
from fusionitr.penalties.base import Kernel
from fusionitr.penalties.weights import PairWeighted


class RowFusion(PairWeighted):
    """``P(B) = sum over l < t of weights[l, t] * |B[l] - B[t]|``, in a subclass's norm."""

    norm: ClassVar[Any]

    def expression(self, coef: cp.Expression) -> cp.Expression:
        first, second, weights = self.edges(coef.shape[0])
        if not len(weights):
            return cp.Constant(0.0)
        return weights @ cp.norm(coef[first] - coef[second], self.norm, axis=1)

    def sizes(self, coef: Floats) -> Floats:
        return cdist(coef, coef, "euclidean" if self.norm == 2 else "chebyshev")

    def value(self, coef: Floats) -> float:
        return float(np.vdot(self.pair_weights(len(coef)), self.sizes(coef))) / 2

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return np.ones(shape[1], dtype=bool)

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        edges = np.column_stack(self.edges(shape[0]))
        parameters = np.vstack([[self.norm == 2, 0, 0], edges])
        return Kernel(row_fusion_prox, parameters, np.zeros((2, len(edges), shape[1])))


class L2Fusion(RowFusion):
    """``P(B) = sum over l < t of weights[l, t] * |B[l] - B[t]|_2``, as in convex clustering.

    Parameters
    ----------
    weights : symmetric (M, M) array, or a table labelled by arm; all ones if left out

    Examples
    --------
    >>> L2Fusion().prox(np.array([[0.0, 0.0], [3.0, 4.0]]), 1.0).round(9)
    array([[0.6, 0.8],
           [2.4, 3.2]])
    """

    norm = 2


class LinfFusion(RowFusion):
    """``P(B) = sum over l < t of weights[l, t] * max over k of |B[l, k] - B[t, k]|``.

    Parameters
    ----------
    weights : symmetric (M, M) array, or a table labelled by arm; all ones if left out

    Examples
    --------
    >>> LinfFusion().prox(np.array([[0.0, 0.0], [1.0, 4.0]]), 1.0).round(9)
    array([[0., 1.],
           [1., 3.]])
    """

    norm = "inf"

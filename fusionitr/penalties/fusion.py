"""The paper's pairwise fusion penalty."""

import cvxpy as cp
import numpy as np

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.distances import l1_distances
from fusionitr.kernels.fusion_newton import fusion_newton
from fusionitr.kernels.total_variation import total_variation_prox
from fusionitr.penalties.base import Kernel
from fusionitr.penalties.weights import PairWeighted


class PairwiseFusion(PairWeighted):
    """``P(B) = sum over l < t of weights[l, t] * |B[l] - B[t]|_1``.

    Equation (7) of Ma, Zeng and Liu (2022).

    Parameters
    ----------
    weights : symmetric (M, M) array, or a table labelled by arm; all ones if left out

    Examples
    --------
    >>> PairwiseFusion().prox(np.array([[0.0], [1.0], [9.0]]), 0.5)
    array([[1.],
           [1.],
           [8.]])
    """

    def expression(self, coef: cp.Expression) -> cp.Expression:
        first, second, weights = self.edges(coef.shape[0])
        if not len(weights):
            return cp.Constant(0.0)
        return weights @ cp.sum(cp.abs(coef[first] - coef[second]), axis=1)

    def sizes(self, coef: Floats) -> Floats:
        return l1_distances(np.ascontiguousarray(coef, dtype=float))

    def value(self, coef: Floats) -> float:
        return float(np.vdot(self.pair_weights(len(coef)), self.sizes(coef))) / 2

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return np.ones(shape[1], dtype=bool)

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        arms, columns = shape
        flows = np.zeros((columns, arms, arms))
        return Kernel(total_variation_prox, self.pair_weights(arms), flows, polish=fusion_newton)

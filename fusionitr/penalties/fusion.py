"""The paper's pairwise fusion penalty."""

import cvxpy as cp
import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.distances import l1_distances
from fusionitr.kernels.fusion_newton import fusion_newton
from fusionitr.kernels.projections import Kind
from fusionitr.kernels.total_variation import total_variation_prox
from fusionitr.penalties.kernel import Kernel
from fusionitr.penalties.pairs import PairPenalty


class PairwiseFusion(PairPenalty):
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

    kind = Kind.L1

    def distance(self, differences: cp.Expression) -> cp.Expression:
        return cp.sum(cp.abs(differences), axis=1)

    def distances(self, coef: Floats) -> Floats:
        return l1_distances(np.ascontiguousarray(coef, dtype=float))

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        arms, columns = shape
        flows = np.zeros((columns, arms, arms))
        return Kernel(total_variation_prox, self.pair_weights(arms), flows, polish=fusion_newton)

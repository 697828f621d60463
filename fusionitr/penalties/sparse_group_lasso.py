"""The sparse group lasso, which drops whole columns and also single entries."""

import copy
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.group_prox import SparseBlocks, sparse_group_prox
from fusionitr.kernels.projections import Kind
from fusionitr.penalties.definition import shortcut
from fusionitr.penalties.group_lasso import GroupLasso
from fusionitr.penalties.kernel import Kernel
from fusionitr.penalties.terms import Terms
from fusionitr.penalties.weights import ColumnWeighted


class SparseGroupLasso(ColumnWeighted):
    """``P(B) = sum over columns k of weights[k] * (r * |B[:, k]|_1 + (1 - r) * |B[:, k]|_2)``.

    Its terms, for adaptive weights, are the entries and then the columns' norms: (M + 1, d).

    Parameters
    ----------
    l1_ratio : float from 0 to 1
        The ``r`` above: 0 is the group lasso and 1 the lasso.
    weights : (d,) array, or a mapping from column names; all ones if left out

    Examples
    --------
    >>> SparseGroupLasso(0.5).prox(np.array([[4.0], [5.0], [0.5]]), 2.0)
    array([[2.4],
           [3.2],
           [0. ]])
    """

    def __init__(self, l1_ratio: float = 0.5, weights: Any = None) -> None:
        if not 0 <= l1_ratio <= 1:
            raise InputError(f"l1_ratio must be from 0 to 1, not {l1_ratio!r}.")
        super().__init__(weights)
        self.l1_ratio = float(l1_ratio)
        self.factors: Floats | float = 1.0

    def expression(self, coef: cp.Expression) -> cp.Expression:
        weights = self.term_weights(coef.shape)
        used = np.nonzero(weights[:-1])  # a term of weight 0 would leave the solver a loose end
        lasso = weights[used] @ cp.abs(coef[used]) if len(used[0]) else 0.0
        return lasso + GroupLasso(2, weights[-1]).expression(coef)

    def term_weights(self, shape: tuple[int, ...]) -> Floats:
        """The (M + 1, d) weights of the terms."""
        shares = np.append(np.full(shape[0], self.l1_ratio), 1 - self.l1_ratio)
        return np.outer(shares, self.column_weights(shape[1])) * self.factors

    @shortcut
    def terms(self, shape: tuple[int, ...]) -> Terms:
        weights = self.term_weights(shape)
        lasso = Terms.of(shape, Kind.L1, sparse.eye_array(weights[:-1].size), weights[:-1].ravel())
        return Terms.total([lasso, GroupLasso(2, weights[-1]).terms(shape)])

    @shortcut
    def sizes(self, coef: Floats) -> Floats:
        return np.vstack([np.abs(coef), np.linalg.norm(coef, axis=0)])

    @shortcut
    def reweighted(self, factors: Floats) -> Self:
        changed = copy.copy(self)
        changed.factors = self.factors * factors
        return changed

    @shortcut
    def value(self, coef: Floats) -> float:
        return float(np.vdot(self.term_weights(coef.shape), self.sizes(coef)))

    @shortcut
    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return self.term_weights(shape).sum(axis=0) == 0

    @shortcut
    def is_norm(self, shape: tuple[int, ...]) -> bool:
        return True

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        weights = self.term_weights(shape)
        blocks = GroupLasso(2, weights[-1]).sorted_blocks(shape[1])
        return Kernel(sparse_group_prox, SparseBlocks(blocks, weights[:-1]), None)

"""The sparse group lasso, which drops whole columns and also single entries."""

import copy
from typing import Any, Self

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.group_prox import sparse_group_prox
from fusionitr.penalties.base import Kernel
from fusionitr.penalties.group_lasso import GroupLasso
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

    def sizes(self, coef: Floats) -> Floats:
        return np.vstack([np.abs(coef), np.linalg.norm(coef, axis=0)])

    def reweighted(self, factors: Floats) -> Self:
        changed = copy.copy(self)
        changed.factors = self.factors * factors
        return changed

    def value(self, coef: Floats) -> float:
        return float(np.vdot(self.term_weights(coef.shape), self.sizes(coef)))

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        weights = self.term_weights(shape)
        group = GroupLasso(2, weights[-1]).kernel(shape)
        return Kernel(sparse_group_prox, np.vstack([weights[:-1], group.parameters]), group.memory)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(l1_ratio={self.l1_ratio:g})"

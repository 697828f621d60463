"""The group lasso, which keeps or drops a covariate for all arms at once."""

from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.group_descent import group_descent
from fusionitr.kernels.group_prox import Blocks, l2_group_prox, linf_group_prox
from fusionitr.kernels.projections import Kind
from fusionitr.penalties.definition import shortcut
from fusionitr.penalties.kernel import Kernel
from fusionitr.penalties.terms import Terms
from fusionitr.penalties.weights import ColumnWeighted


class GroupLasso(ColumnWeighted):
    """``P(B) = sum over columns k of weights[k] * |B[:, k]|``, in the l2 or l-infinity norm.

    Equation (5) of Ma, Zeng and Liu (2022), whose lambda is twice ours.

    Parameters
    ----------
    norm : 2 or "inf"
    weights : (d,) array, or a mapping from column names; all ones if left out
        Weight 0 leaves a column unpenalised.
    blocks : (d,) labels, optional
        Columns with the same label share one norm and one weight, so that the indicators of a
        category are kept or dropped together.

    Examples
    --------
    >>> GroupLasso().prox(np.array([[3.0, 0.3], [4.0, 0.4]]), 1.0)
    array([[2.4, 0. ],
           [3.2, 0. ]])
    """

    def __init__(self, norm: Any = 2, weights: Any = None, blocks: Any = None) -> None:
        if norm not in (2, "inf", np.inf):
            raise InputError(f"The group lasso's norm must be 2 or 'inf', not {norm!r}.")
        super().__init__(weights)
        self.norm = 2 if norm == 2 else "inf"
        self.blocks = None if blocks is None else np.unique(blocks, return_inverse=True)[1]

    def expression(self, coef: cp.Expression) -> cp.Expression:
        block, weights = self._blocks(coef.shape[1])
        if not weights.any():
            return cp.Constant(0.0)
        used = np.flatnonzero(weights)
        if self.blocks is None:
            return weights[used] @ cp.norm(coef[:, used], self.norm, axis=0)
        return sum(weights[g] * cp.norm(cp.vec(coef[:, block == g], "F"), self.norm) for g in used)

    @shortcut
    def terms(self, shape: tuple[int, ...]) -> Terms:
        (order, start, weights), (arms, d) = self.sorted_blocks(shape[1]), shape
        entries = sparse.eye_array(arms * d, format="csr")[
            np.add.outer(order, d * np.arange(arms)).ravel()
        ]
        kind = Kind.L2 if self.norm == 2 else Kind.LINF
        return Terms.of(shape, kind, entries, weights, arms * np.diff(start))

    @shortcut
    def sizes(self, coef: Floats) -> Floats:
        block, weights = self._blocks(coef.shape[1])
        if self.norm == 2:
            return np.sqrt(np.bincount(block, np.einsum("ak,ak->k", coef, coef)))
        largest = np.zeros(len(weights))
        np.maximum.at(largest, block, np.abs(coef).max(axis=0))
        return largest

    @shortcut
    def reweighted(self, factors: Floats) -> Self:
        factors = factors if self.blocks is None else factors[self.blocks]
        return self._with(self.column_weights(len(factors)) * factors)

    @shortcut
    def value(self, coef: Floats) -> float:
        return float(self._blocks(coef.shape[1])[1] @ self.sizes(coef))

    @shortcut
    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return self.column_weights(shape[1]) == 0

    @shortcut
    def is_norm(self, shape: tuple[int, ...]) -> bool:
        return True

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        if self.norm == 2:
            return Kernel(l2_group_prox, self.sorted_blocks(shape[1]), None, polish=group_descent)
        return Kernel(linf_group_prox, self.sorted_blocks(shape[1]), None)

    def sorted_blocks(self, columns: int) -> Blocks:
        """The columns, block by block."""
        block, weights = self._blocks(columns)
        start = np.append(0, np.bincount(block).cumsum())
        return Blocks(np.argsort(block, kind="stable"), start, weights)

    def _blocks(self, columns: int) -> tuple[Ints, Floats]:
        """Each column's block and each block's weight."""
        weights = self.column_weights(columns)
        if self.blocks is None:
            return np.arange(columns), weights
        if len(self.blocks) != columns:
            raise InputError(f"blocks has {len(self.blocks)} labels for {columns} columns.")
        by_block = np.zeros(self.blocks.max() + 1)
        by_block[self.blocks] = weights
        if (by_block[self.blocks] != weights).any():
            raise InputError("The columns of one block must have the same weight.")
        return self.blocks, by_block

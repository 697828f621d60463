"""The group lasso, which keeps or drops a covariate for all arms at once."""

from typing import Any, Self

import cvxpy as cp
import numpy as np

from fusionitr.arrays import Bools, Floats, Ints
from fusionitr.compiling import compiled
from fusionitr.errors import InputError
from fusionitr.penalties.base import Kernel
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
        block, weights = self._terms(coef.shape[1])
        if not weights.any():
            return cp.Constant(0.0)
        used = np.flatnonzero(weights)
        if self.blocks is None:
            return weights[used] @ cp.norm(coef[:, used], self.norm, axis=0)
        return sum(weights[g] * cp.norm(cp.vec(coef[:, block == g], "F"), self.norm) for g in used)

    def sizes(self, coef: Floats) -> Floats:
        block, weights = self._terms(coef.shape[1])
        if self.norm == 2:
            return np.sqrt(np.bincount(block, np.einsum("ak,ak->k", coef, coef)))
        largest = np.zeros(len(weights))
        np.maximum.at(largest, block, np.abs(coef).max(axis=0))
        return largest

    def reweighted(self, factors: Floats) -> Self:
        factors = factors if self.blocks is None else factors[self.blocks]
        return self._with(self.column_weights(len(factors)) * factors)

    def value(self, coef: Floats) -> float:
        return float(self._terms(coef.shape[1])[1] @ self.sizes(coef))

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return self.column_weights(shape[1]) == 0

    def kernel(self, shape: tuple[int, ...]) -> Kernel:
        block, weights = self._terms(shape[1])
        order = np.argsort(block, kind="stable")
        parameters = np.array([order, block[order], weights[block[order]]], dtype=float)
        prox = l2_group_prox if self.norm == 2 else linf_group_prox
        return Kernel(prox, parameters, np.zeros((1, 1, 1)))

    def _terms(self, columns: int) -> tuple[Ints, Floats]:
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

    def __repr__(self) -> str:
        return f"{type(self).__name__}(norm={self.norm!r})"


# The kernels' parameters are three rows: the columns sorted by block, their block, their weight.


@compiled
def l2_group_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, memory: Floats, out: Floats
) -> None:
    """Shrink each block: ``x = m v t / (m t + threshold)``, where ``t`` is the norm of ``x``."""
    mass, values = np.empty(point.size), np.empty(point.size)
    first = 0
    while first < point.shape[1]:
        stop, size = _gather(point, metric, parameters, first, values, mass)
        threshold = lam * parameters[2, first]
        if threshold > 0:
            norm = _shrunken_norm(values, mass, size, threshold)
            for i in range(size):
                values[i] *= mass[i] * norm / (mass[i] * norm + threshold)
        _scatter(values, parameters, first, stop, out)
        first = stop


@compiled
def linf_group_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, memory: Floats, out: Floats
) -> None:
    """Clip each block at the level ``t`` where ``sum(m * max(|v| - t, 0)) = threshold``."""
    mass, values = np.empty(point.size), np.empty(point.size)
    first = 0
    while first < point.shape[1]:
        stop, size = _gather(point, metric, parameters, first, values, mass)
        level = _clipping_level(values, mass, size, lam * parameters[2, first])
        for i in range(size):
            values[i] = min(max(values[i], -level), level)
        _scatter(values, parameters, first, stop, out)
        first = stop


@compiled
def _shrunken_norm(values: Floats, mass: Floats, size: int, threshold: float) -> float:
    """Solve ``|m v / (m t + threshold)| = 1`` for ``t``, or return 0 if there is no root.

    The reciprocal of the left side is concave in ``t``, so Newton's method rises to the root.
    """
    pull = 0.0
    for i in range(size):
        pull += (mass[i] * values[i]) ** 2
    if pull <= threshold**2:
        return 0.0
    norm = 0.0
    for _ in range(100):
        squares = slope = 0.0
        for i in range(size):
            share = mass[i] / (mass[i] * norm + threshold)
            squares += (share * values[i]) ** 2
            slope += (share * values[i]) ** 2 * share
        step = squares * (np.sqrt(squares) - 1) / slope
        norm += step
        if step <= 1e-8 * norm:  # convergence is quadratic, so the error is now 1e-16
            break
    return max(norm, 0.0)


@compiled
def _clipping_level(values: Floats, mass: Floats, size: int, threshold: float) -> float:
    """Newton's method on a convex, piecewise linear equation, which ends in finitely many steps."""
    level = 0.0
    while True:
        water = width = 0.0
        for i in range(size):
            if abs(values[i]) > level:
                water += mass[i] * abs(values[i])
                width += mass[i]
        if width == 0 or not (water - threshold) / width > level:
            return level
        level = (water - threshold) / width


@compiled
def _gather(
    point: Floats, metric: Floats, parameters: Floats, first: int, values: Floats, mass: Floats
) -> tuple[int, int]:
    """Copy out the block that starts at ``first``; return where it stops and its size."""
    stop, size = first, 0
    while stop < point.shape[1] and parameters[1, stop] == parameters[1, first]:
        k = int(parameters[0, stop])
        for a in range(len(point)):
            values[size + a], mass[size + a] = point[a, k], metric[a, k]
        stop, size = stop + 1, size + len(point)
    return stop, size


@compiled
def _scatter(values: Floats, parameters: Floats, first: int, stop: int, out: Floats) -> None:
    for i in range(first, stop):
        k = int(parameters[0, i])
        for a in range(len(out)):
            out[a, k] = values[(i - first) * len(out) + a] + 0.0  # turns -0.0 into 0.0

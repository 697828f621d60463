"""What the fusion penalties share: a weighted sum, over pairs of arms, of a distance."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.limits import check_entries
from fusionitr.kernels.projections import Kind
from fusionitr.penalties.definition import shortcut
from fusionitr.penalties.terms import Terms
from fusionitr.penalties.weights import Weighted


class PairPenalty(Weighted):
    """``P(B) = sum over l < t of weights[l, t] * distance(B[l] - B[t])``.

    A subclass gives the distance three ways: in cvxpy, as a ``kind`` of term, and in NumPy.
    """

    kind: ClassVar[Kind]

    def __init__(self, weights: Any = None) -> None:
        labels = weights.index if isinstance(weights, pd.DataFrame) else None
        if labels is not None:
            if set(labels) != set(weights.columns):
                raise InputError("A table of fusion weights needs the same labels on both axes.")
            weights = weights[labels]
        self._store(weights, labels)
        if (w := self.weights) is not None:
            if w.ndim != 2 or w.shape != w.T.shape or (abs(w - w.T) > 1e-10 * w).any():
                raise InputError("Fusion weights must be a symmetric (arms, arms) matrix.")
            self.weights = (w + w.T) / 2

    def distance(self, differences: cp.Expression) -> cp.Expression:
        """The size of each row."""
        raise NotImplementedError

    def distances(self, coef: Floats) -> Floats:
        """The (M, M) distances between the rows."""
        raise NotImplementedError

    def expression(self, coef: cp.Expression) -> cp.Expression:
        first, second, weights = self.edges(coef.shape[0])
        if not len(weights):
            return cp.Constant(0.0)
        return weights @ self.distance(coef[first] - coef[second])

    def pair_weights(self, arms: int) -> Floats:
        """The (M, M) weights. The diagonal is never used."""
        return self._weights((arms, arms), "arms")

    def edges(self, arms: int) -> tuple[Ints, Ints, Floats]:
        """The pairs ``l < t`` that have a positive weight, and their weights."""
        weights = self.pair_weights(arms)
        first, second = np.nonzero(np.triu(weights, 1))
        return first, second, weights[first, second]

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        return self._matched(treatments, "arms")

    @shortcut
    def terms(self, shape: tuple[int, ...]) -> Terms:
        (first, second, weights), (arms, d) = self.edges(shape[0]), shape
        order = np.argsort(second - first, kind="stable")  # which makes the longest strips
        first, second, weights, rows = first[order], second[order], weights[order], len(order) * d
        check_entries(2 * rows, f"The differences of {len(weights):,} pairs in {d:,} columns")
        entries = np.column_stack([first, second])[:, None] * d + np.arange(d)[:, None]
        parts = np.tile([1.0, -1.0], rows), entries.ravel(), 2 * np.arange(rows + 1)
        return Terms.of(shape, self.kind, sparse.csr_array(parts, (rows, arms * d)), weights)

    @shortcut
    def value(self, coef: Floats) -> float:
        return float(np.vdot(self.pair_weights(len(coef)), self.distances(coef))) / 2

    @shortcut
    def sizes(self, coef: Floats) -> Floats:
        return self.distances(coef)

    @shortcut
    def reweighted(self, factors: Floats) -> Self:
        return self._with(self.pair_weights(len(factors)) * factors)

    @shortcut
    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return np.ones(shape[1], dtype=bool)

    @shortcut
    def is_norm(self, shape: tuple[int, ...]) -> bool:
        return self.kind != Kind.SQUARE

    @shortcut
    def fuses_rows(self, shape: tuple[int, ...]) -> bool:
        return self.kind != Kind.SQUARE

    def __repr__(self) -> str:
        shown = "" if self.weights is None else f"weights on {len(self.weights)} arms"
        return f"{type(self).__name__}({shown})"

"""From training rows to the standardised table whose moments every later step works on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial
from fusionitr.losses import arm_moments
from fusionitr.scaf.curvature import Term
from fusionitr.scaf.ridge import Moments


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a trial, without a copy of them.

    ``order`` lists them in a random order that does not depend on the order they came in. The
    other arrays have an entry for every row of the trial: the weight in the loss, the propensity,
    and a regressor's out-of-fold prediction.
    """

    trial: Trial
    order: Ints
    weight: Floats
    propensity: Floats
    learned: Floats | None = None

    @cached_property
    def index(self) -> Ints:
        return np.sort(self.order)

    def parts(self, extra: int = 2) -> Iterator[Ints]:
        """The rows' positions, for about a million numbers at a time with ``extra`` columns."""
        for part in chunks(len(self.index), self.trial.X.shape[1] + extra, 1_000_000):
            yield self.index[part]


def intercept_name(trial: Trial) -> str:
    return "(intercept)" if "intercept" in trial.encoder.columns else "intercept"


@dataclass(frozen=True, eq=False)
class Design:
    """The table ``[1, standardised columns, curved terms, a regressor's prediction, outcome]``.

    ``centre`` and ``scale`` cover every encoded column and, last, the outcome. A constant column
    has infinite scale and is never among ``columns``.
    """

    centre: Floats
    scale: Floats
    blocks: Ints
    columns: Ints
    terms: tuple[Term, ...] = ()
    regressor: Any = None

    @classmethod
    def fit(cls, rows: Rows) -> "Design":
        """Learn the means and standard deviations."""
        X, y, first = rows.trial.X, rows.trial.y, rows.order[0]
        origin = np.append(X[first], y[first])  # from here a constant column is exactly 0
        sums, squares = np.zeros((2, len(origin)))
        for part in rows.parts():
            moved = np.column_stack([X[part], y[part]]) - origin
            sums += rows.weight[part] @ moved
            squares += rows.weight[part] @ np.square(moved, out=moved)
        total = rows.weight[rows.index].sum()
        scale = np.sqrt(np.maximum(squares / total - (sums / total) ** 2, 0))
        scale[scale <= 1e-15 * np.abs(origin)] = np.inf
        scale[-1] = scale[-1] if np.isfinite(scale[-1]) else 1.0
        columns = np.flatnonzero(np.isfinite(scale[:-1]))
        return cls(origin + sums / total, scale, rows.trial.encoder.blocks, columns)

    def table(self, X: Floats, y: Floats | None = None, learned: Floats | None = None) -> Floats:
        """The table of these rows; without ``y``, its last column is 0."""
        p = len(self.columns)
        table = np.empty((len(X), p + len(self.terms) + (self.regressor is not None) + 2))
        used = X if p == X.shape[1] else X[:, self.columns]
        table[:, 0] = 1.0
        table[:, 1 : 1 + p] = (used - self.centre[self.columns]) / self.scale[self.columns]
        for j, term in enumerate(self.terms, 1 + p):
            table[:, j] = term(table)
        if self.regressor is not None:
            table[:, -2] = np.ravel(self.regressor.predict(X)) if learned is None else learned
        table[:, -1] = 0.0 if y is None else (y - self.centre[-1]) / self.scale[-1]
        return table

    def table_of(self, rows: Rows, part: Ints) -> Floats:
        learned = None if rows.learned is None else rows.learned[part]
        return self.table(rows.trial.X[part], rows.trial.y[part], learned)

    def moments(self, rows: Rows, weight: Floats | None = None) -> Moments:
        """One pass over the rows."""
        trial, weight = rows.trial, rows.weight if weight is None else weight
        sums: Any = sum(
            arm_moments(self.table_of(rows, part), trial.arm[part], trial.n_arms, weight[part])
            for part in rows.parts()
        )
        seen, blocks = np.unique(self.blocks[self.columns], return_inverse=True)
        unseen = len(np.unique(self.blocks[np.isfinite(self.scale[:-1])])) - len(seen)
        return Moments(sums, np.append(0, 1 + blocks), unseen)

    def names(self, trial: Trial, x: Ints) -> list[str]:
        """The names of these columns of the table."""
        columns = trial.encoder.columns
        return [intercept_name(trial), *(columns[j] for j in self.columns[x[1:] - 1])]

    def in_user_units(self, x: Ints, coef: Floats) -> Floats:
        """The (M, 1 + p) coefficients of the raw columns, from those of the table's ``x``."""
        columns = self.columns[x[1:] - 1]
        raw = np.zeros((len(coef), len(self.centre)))
        raw[:, 1 + columns] = coef[:, 1:] / self.scale[columns]
        raw[:, 0] = coef[:, 0] - (raw[:, 1:] * self.centre[:-1]).sum(axis=1)
        return raw * self.scale[-1]

    def without_repeats(self, moments: Moments) -> "Design | None":
        """The design less any columns that repeat an earlier one, up to units and rounding."""
        own = slice(1, 1 + len(self.columns))
        repeats = np.triu(np.abs(moments.total[own, own]) > (1 - 1e-9) * moments.n, 1).any(axis=0)
        return replace(self, columns=self.columns[~repeats]) if repeats.any() else None

    def keeping(self, blocks: Ints) -> "Design":
        """The design on these covariates alone."""
        varies = np.isfinite(self.scale[:-1])
        return replace(self, columns=np.flatnonzero(varies & np.isin(self.blocks, blocks)))

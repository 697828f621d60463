"""The curves and products that may join the table, each with its prior odds."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.terms import Factor, Term

PRIOR_ODDS, ANOTHER = 0.1, 1.0
"""That some term of a kind (square, step, window, hinge, product) is needed, and that another is
once one has proved a modifier. The kind's candidates share them."""

_MOST_MULTIPLIED = 30  # covariates, the most influential first
_FINER = np.linspace(-0.7, 0.7, 29)  # knots around one of the grid, in units of its spacing


class Candidates:
    """Terms in some ``columns`` of the rows ``X``.

    A numeric covariate has its square, and steps, windows and hinges with knots at up to nine
    quantiles. Products are of two covariates, or of a covariate and one of the ``present`` curves.
    Modifiers of the ``seen`` kinds have been found already.
    """

    def __init__(
        self, X: Floats, weight: Floats, columns: Ints, present: tuple[Term, ...], seen: list[str]
    ) -> None:
        self.X, self.share = np.asfortranarray(X), weight / weight.sum()
        x = self.X[:, columns]
        ranges = np.column_stack([self.share @ x, x.min(axis=0), x.max(axis=0)])
        lines = [
            Factor(j, "line", *own)
            for j, own in zip(columns.tolist(), ranges.tolist(), strict=True)
        ]
        numeric = np.flatnonzero(((x > ranges[:, 1]) & (x < ranges[:, 2])).any(axis=0))
        count = int(np.clip(150 // max(len(numeric), 1), 3, 9))
        self.spacing, self.present = 1 / (count + 1), present

        # Each candidate is a kind, its covariate's column, and two factors; the first factor is 1.
        self.factors: list[Factor | None] = [None]
        self.pairs: list[tuple[int, int]] = []
        kinds: list[str] = []
        columns_of: list[int] = []

        def add(kind: str, column: int, pairs: list[tuple[int, int]]) -> None:
            self.pairs.extend(pairs)
            columns_of.extend([column] * len(pairs))
            kinds.extend([kind] * len(pairs))

        for line in (lines[k] for k in numeric):
            knots = self._quantiles(line.column, np.arange(1, count + 1) / (count + 1))
            steps, ends = self._add(line, "step", knots), self._add(line, "until", knots)
            hinges = self._add(line, "below", knots[: count // 2])
            hinges += self._add(line, "above", knots[count // 2 :])
            add("square", line.column, [(self._add(line, "square", [line.knot])[0], 0)])
            add("step", line.column, [(k, 0) for k in steps])
            add("hinge", line.column, [(k, 0) for k in hinges])
            spans = [(i, j) for i, j in combinations(range(count), 2) if j > i + 1]
            add("window", line.column, [(steps[i], ends[j]) for i, j in spans])
        curves = [term.factors[0] for term in present if len(term.factors) == 1][:5]
        multiplied = lines[:_MOST_MULTIPLIED] + curves
        both = {k: f.column for k, f in enumerate(multiplied, len(self.factors))}
        self.factors += multiplied
        add("product", -1, [(i, j) for i, j in combinations(both, 2) if both[i] != both[j]])
        self.kind, self.column = np.array(kinds, dtype=str), np.array(columns_of)
        _, place, sizes = np.unique(self.kind, return_inverse=True, return_counts=True)
        self.log_odds = np.log(
            np.where(np.isin(self.kind, seen), ANOTHER, PRIOR_ODDS) / sizes[place]
        )

    def values(self, chosen: Ints | slice = slice(None)) -> Floats:
        """Candidates by rows."""
        first, second = np.array(self.pairs, dtype=np.intp).reshape(-1, 2)[chosen].T
        return np.asarray(self._factors[first] * self._factors[second])

    def other_shapes(self, column: int) -> Ints:
        """The curves of a column, but for the kinds that it has already."""
        held = [term.kind for term in self.present if {*term.columns} == {column}]
        return np.flatnonzero((self.column == column) & ~np.isin(self.kind, held))

    def term(self, index: int) -> Term:
        return Term(tuple(f for k in self.pairs[index] if (f := self.factors[k]) is not None))

    def moved(self, term: Term, position: int) -> list[Term]:
        """The term with the knot of one factor at each finer quantile nearby, in order."""
        factor, factors = term.factors[position], list(term.factors)
        if factor.shape in ("line", "square"):
            return [term]
        shares = self.share @ (self.X[:, factor.column] <= factor.knot) + self.spacing * _FINER
        found = []
        for knot in sorted({factor.knot, *self._quantiles(factor.column, shares.clip(0.02, 0.98))}):
            factors[position] = replace(factor, knot=knot)
            found.append(Term(tuple(factors)))
        return found

    @cached_property
    def _factors(self) -> Floats:
        return np.array([np.ones(len(self.X)) if f is None else f(self.X) for f in self.factors])

    def _add(self, line: Factor, shape: str, knots: list[float]) -> list[int]:
        self.factors += [Factor(line.column, shape, knot, line.low, line.high) for knot in knots]
        return list(range(len(self.factors) - len(knots), len(self.factors)))

    def _quantiles(self, column: int, shares: Floats) -> list[float]:
        """The shares are kept clear of ties in the cumulative weight."""
        order = np.argsort(self.X[:, column])
        place = np.searchsorted(np.cumsum(self.share[order]), shares + 1e-7)
        return list(self.X[order[place], column].tolist())

"""Curves and products that the residuals call for, in the main effect or in the arms' effects.

The candidates are each numeric covariate's square, its steps and hinges at quantiles, and products
of two covariates or of a chosen curve and a covariate. They are chosen one at a time, by posterior
odds, and each is judged apart from the columns that are already there.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.special import logsumexp

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.terms import Factor, Term, shaped
from fusionitr.inputs.trial import Trial
from fusionitr.scaf.table import Table

MOST_TERMS = 40
PRIOR_ODDS = 0.1
"""That one of a kind (square, step, hinge or product) is needed. Its candidates share this."""

_MOST_CURVED, _MOST_MULTIPLIED = 100, 30  # covariates, the most influential first
_ENTRIES = 3_000_000  # rows times candidates that are searched
_VARIANCES = np.array([0.02, 0.1, 0.5])  # of a term's effect over the noise's, equally likely


def find_terms(
    table: Table,
    residual: Floats,
    weight: Floats,
    influence: Floats,
    group: Ints | None,
    in_main: bool,
) -> dict[Term, float]:
    """New terms, each with the log prior odds that it is a modifier.

    Parameters
    ----------
    residual, weight : (n,) arrays
        The weights are the precisions of the rows.
    influence : (q,) array
        The size of each column's coefficients.
    group : (M,) array or None
        The arms' likely groups. With None, no term is sought for the arms' effects.
    in_main : bool
        Whether terms are sought for the main effect.
    """
    trial, covariates = table.trial, len(table.block) - len(table.terms)
    alone = np.flatnonzero(np.bincount(table.block)[table.block[:covariates]] == 1)[1:]
    chosen = alone[np.argsort(-influence[alone], kind="stable")][:_MOST_CURVED]
    room = min(MOST_TERMS, int(trial.weight.sum() / 10)) - len(table.terms)
    if not len(chosen) or room <= 0:
        return {}
    columns = np.searchsorted(
        trial.encoder.blocks, [table.covariates[b][0] for b in table.block[chosen]]
    )
    rows = table.sample(_ENTRIES // (10 * len(columns) + 400))
    X, root = trial.X[rows], np.sqrt(weight[rows])
    present = table.dense(rows, np.r_[0, chosen, covariates : len(table.block)])
    search = _Search(trial.take(rows), root, root * residual[rows], present, group, in_main)
    candidates = _Candidates(X, trial.weight[rows], columns, table.terms)
    values, found = search.new_part(candidates.values), dict[Term, float]()
    while len(values) and len(found) < room:
        odds = search.evidence(values).max(axis=0) + candidates.log_odds
        if odds[best := int(odds.round(6).argmax())] < 0:
            break
        nearby = list(candidates.near(best))
        options = search.new_part(np.array([term(X) for term in nearby]))
        nearest = int(search.evidence(options).max(axis=0).round(6).argmax())
        found[nearby[nearest]] = candidates.log_odds[best]
        search.take(options[nearest], values)
    return found


class _Candidates:
    """Every candidate's values on some rows, a row of ``values`` each, and its prior log odds."""

    def __init__(self, X: Floats, weight: Floats, columns: Ints, terms: tuple[Term, ...]) -> None:
        self.X, self.weight, x = X, weight, np.ascontiguousarray(X[:, columns].T)
        mean, low, high = np.average(x, axis=1, weights=weight), x.min(axis=1), x.max(axis=1)
        lines = [
            Factor(int(j), "line", *map(float, own))
            for j, *own in zip(columns, mean, low, high, strict=True)
        ]
        numeric = np.flatnonzero(((x > low[:, None]) & (x < high[:, None])).any(axis=1))
        count = int(np.clip(150 // max(len(numeric), 1), 3, 9))
        self.gap = 1 / (count + 1)
        shares = self.gap * np.arange(1, count + 1)
        knots = self._quantiles(x[numeric], shares)

        single = [(k, "square", mean[k]) for k in numeric]
        parts, kinds = [shaped("square", x[numeric] - mean[numeric, None])], [len(numeric)]
        for share, own in zip(shares, knots, strict=True):
            for shape in ("step", "above" if share >= 0.5 else "below"):
                single += [(k, shape, knot) for k, knot in zip(numeric, own, strict=True)]
                parts.append(shaped(shape, x[numeric] - own[:, None]))
                kinds.append(count * len(numeric))
        sizes = np.repeat(kinds, len(numeric))

        curves = [term.factors[0] for term in terms if len(term.factors) == 1]
        self.factors = [*lines[:_MOST_MULTIPLIED], *curves[:5]]
        self.pairs = [
            (i, j)
            for (i, first), (j, second) in combinations(enumerate(self.factors), 2)
            if first.column != second.column
        ]
        both, (i, j) = (
            np.array([f(X) for f in self.factors]),
            np.reshape(self.pairs, (-1, 2)).T.astype(int),
        )
        self.lines, self.single = lines, single
        self.values = np.concatenate([*parts, both[i] * both[j]])
        self.log_odds = np.log(PRIOR_ODDS / np.append(sizes, np.full(len(i), len(i))))

    def near(self, index: int) -> Iterator[Term]:
        """A candidate and, if it has a kink or a step, the same at finer knots around its own."""
        if index >= len(self.single):
            yield Term(tuple(self.factors[k] for k in self.pairs[index - len(self.single)]))
            return
        k, shape, knot = self.single[index]
        line, knots = self.lines[k], np.array([knot])
        if shape != "square":
            x = self.X[:, line.column]
            shares = np.average(x <= knot, weights=self.weight) + self.gap * np.linspace(
                -0.7, 0.7, 57
            )
            knots = np.unique(np.append(self._quantiles(x[None], shares.clip(0.02, 0.98)), knot))
        for knot in knots.tolist():
            yield Term((replace(line, shape=shape, knot=knot),))

    def _quantiles(self, x: Floats, shares: Floats) -> Floats:
        """Shares by covariates. The shares are kept clear of ties in the cumulative weight."""
        order = np.argsort(x, axis=1)
        below = np.cumsum(self.weight[order], axis=1) / self.weight.sum()
        place = (below < shares[:, None, None] + 1e-7).sum(axis=2)
        return np.take_along_axis(x, np.take_along_axis(order, place.T, axis=1), axis=1).T


class _Search:
    """Forward selection on rows that are scaled to have noise of variance 1."""

    def __init__(
        self,
        trial: Trial,
        root: Floats,
        residual: Floats,
        present: Floats,
        group: Ints | None,
        in_main: bool,
    ) -> None:
        arm, self.frequency = trial.arm, trial.weight
        self.root, self.basis = root, orth(present * root[:, None], 1e-8).T
        self.residual = residual - (self.basis @ residual) @ self.basis
        self.arms = sparse.eye_array(arm.max() + 1, format="csc")[:, arm].tocsr()
        arms = np.arange(arm.max() + 1)
        partitions = [0 * arms] * in_main + ([] if group is None else [arms, group[arms]])
        self.partitions = [np.unique(labels)[:, None] == labels for labels in partitions]

    def new_part(self, values: Floats) -> Floats:
        """Candidates, less what the present columns explain, in units of their own spread."""
        values = values * self.root
        values -= np.outer(values @ self.root / (self.root @ self.root), self.root)
        size = np.sqrt(np.einsum("ci,ci->c", values, values) / len(self.root))
        values -= (values @ self.basis.T) @ self.basis
        values /= np.where(size > 0, size, np.inf)[:, None]
        return values

    def evidence(self, values: Floats) -> Floats:
        """The log Bayes factor of each candidate, with a slope for each part of each partition.

        A part's score is discounted if its own residuals show it to be noisier than assumed.
        """
        squares = values.T**2
        score, precision = (self.arms * self.residual) @ values.T, self.arms @ squares
        noise = (self.arms * (self.residual**2 / self.frequency)) @ squares
        found = []
        for parts in self.partitions:
            s, p, v = parts @ score, parts @ precision, _VARIANCES[:, None, None]
            discount = p / np.maximum(np.maximum(parts @ noise, p), 1e-300)
            each = (s * s * discount * v / (1 + p * v) - np.log1p(p * v)).sum(axis=1) / 2
            found.append(logsumexp(each, axis=0) - np.log(len(v)))
        return np.array(found)

    def take(self, chosen: Floats, values: Floats) -> None:
        """Take a chosen candidate out of the residual, and out of the other candidates."""
        parts = self.partitions[int(self.evidence(chosen[None]).argmax())] @ self.arms
        slopes = parts @ (chosen * self.residual) / (parts @ chosen**2 + 1 / _VARIANCES[-1])
        unit = chosen / np.linalg.norm(chosen)
        self.residual = self.residual - chosen * (slopes @ parts)
        self.basis = np.vstack([self.basis, unit])
        values -= np.outer(values @ unit, unit)

"""Curved terms for the main effect, chosen by forward selection as in Friedman's MARS.

A term is a product of up to three factors, each a standardised covariate, its square, a hinge or
a step. Covariates are first cut off at their range in the training rows, so no term extrapolates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.losses import arm_moments
from fusionitr.scaf.ridge import Moments, Posterior, Prior, posterior

MOST_TERMS = 40
_ROUNDS = 8
_SHORTLIST = 30
_KNOTS = np.arange(1, 10) / 10 + 1e-7  # quantiles, kept clear of ties in the cumulative weight


class Factor(NamedTuple):
    """A function of one column of the table."""

    column: int
    shape: str  # "line", "square", "hinge" or "step"
    knot: float
    low: float
    high: float

    def __call__(self, table: Floats) -> Floats:
        return _shaped(np.clip(table[:, self.column], self.low, self.high), self.shape, self.knot)


@dataclass(frozen=True)
class Term:
    """A product of factors, standardised."""

    factors: tuple[Factor, ...]
    centre: float = 0.0
    scale: float = 1.0

    def __call__(self, table: Floats) -> Floats:
        product = self.factors[0](table)
        for factor in self.factors[1:]:
            product = product * factor(table)
        return (product - self.centre) / self.scale


def _shaped(z: Floats, shape: str, knot: Floats | float) -> Floats:
    if shape == "hinge":  # it points away from the middle, so that products of hinges are corners
        return np.maximum((z - knot) * np.where(np.asarray(knot) < 0, -1, 1), 0)
    if shape == "step":
        return (z > knot + 1e-7).astype(float)
    return z * z if shape == "square" else z


class _Dictionary:
    """Every factor of the covariates, with its values on these rows; the lines come first."""

    def __init__(self, z: Floats, weight: Floats) -> None:
        self.weight, self.p = weight / weight.sum(), z.shape[1]
        self.low, self.high = z.min(axis=0), z.max(axis=0)
        bends = np.flatnonzero(((z > self.low) & (z < self.high)).any(axis=0))
        order = np.argsort(z[:, bends], axis=0)
        below = (np.cumsum(self.weight[order], axis=0) < _KNOTS[:, None, None]).sum(axis=1)
        knots = z[np.take_along_axis(order, below, axis=0), bends]
        self.shapes = ["line"] * self.p + ["square"] * len(bends)
        self.shapes += ["hinge"] * knots.size + ["step"] * knots.size
        self.columns = np.concatenate([np.arange(self.p), np.tile(bends, 1 + 2 * len(knots))])
        self.knots = np.concatenate([np.zeros(self.p + len(bends)), knots.ravel(), knots.ravel()])
        bent = z[:, None, bends]
        kinked = [_shaped(bent, shape, knots).reshape(len(z), -1) for shape in ("hinge", "step")]
        self.values = np.concatenate([z, z[:, bends] ** 2, *kinked], axis=1)
        self.squares = self.values**2
        # What a factor adds to its covariate's own line.
        lines = z - self.weight @ z
        variance = np.maximum(self.weight @ lines**2, 1e-12)[self.columns]
        covariance = np.einsum(
            "ik,ik->k", (lines * self.weight[:, None])[:, self.columns], self.values
        )
        self.novelty = self.weight @ self.squares - (self.weight @ self.values) ** 2
        self.novelty -= covariance**2 / variance

    def factor(self, k: int) -> Factor:
        j = int(self.columns[k])
        return Factor(1 + j, self.shapes[k], float(self.knots[k]), self.low[j], self.high[j])

    def shortlist(
        self, residual: Floats, table: Floats, terms: list[Term]
    ) -> tuple[list[tuple[Factor, ...]], float, int]:
        """The products most correlated with the residual, the best's gain, and how many were tried.

        They are single factors, pairs of lines, and any factor times a part of a chosen term.
        """
        parents = [t.factors for t in terms if len(t.factors) < 3]
        parents += [(f,) for t in terms for f in t.factors]
        parents += [(self.factor(f.column - 1),) for t in terms for f in t.factors]
        parents = list(dict.fromkeys(parents))
        lines = [(self.factor(k),) for k in range(self.p)]
        scores = [_ratio((self.weight * residual) @ self.values, self.novelty)[None]]
        scores.append(np.triu(self._scores(self.values[:, : self.p], residual, self.p), 1))
        if parents:
            values = np.column_stack([Term(factors)(table) for factors in parents])
            scores.append(self._scores(values, residual, len(self.columns)))
        found: dict[tuple[Factor, ...], None] = {}
        families: list[Sequence[tuple[Factor, ...]]] = [[()], lines, parents]
        for score, heads in zip(scores, families, strict=False):
            best = np.argsort(-score, axis=None)[:_SHORTLIST]
            for i, k in zip(*np.unravel_index(best, score.shape), strict=True):
                if score[i, k] > 0.2 * score.max():
                    found[tuple(sorted((*heads[i], self.factor(k))))] = None
        gain = max(float(score.max()) for score in scores)
        return list(found), gain, sum(int(np.count_nonzero(score)) for score in scores)

    def _scores(self, parents: Floats, residual: Floats, count: int) -> Floats:
        weighted = (parents * self.weight[:, None]).T
        values = self.values[:, :count]
        variance = (weighted * parents.T) @ self.squares[:, :count] - (weighted @ values) ** 2
        return _ratio((weighted * residual) @ values, variance)


def _ratio(covariance: Floats, variance: Floats) -> Floats:
    return np.where(variance > 1e-6, covariance**2 / np.maximum(variance, 1e-6), 0.0)


def rows_for_curvature(p: int) -> int:
    """Terms are chosen on at most this many rows, and then fitted on all."""
    return max(100_000 // max(p, 1), 1500)


def find_terms(
    table: Floats, arm: Ints, weight: Floats, p: int, given: Posterior, terms: list[Term]
) -> list[Term]:
    """New terms in the table's ``p`` covariates that explain the residual beyond chance.

    The table already holds ``terms``. Each is judged with the arms' effects fitted beside it.
    """
    if p == 0:
        return []
    dictionary, labels, n = _Dictionary(table[:, 1 : 1 + p], weight), given.fit.labels, weight.sum()
    residual, noise = given.fit.residuals(table, arm), given.noise
    prior, found = given.prior, list[Term]()
    for _ in range(_ROUNDS):
        residual -= np.average(residual, weights=weight)
        products, gain, tried = dictionary.shortlist(residual, table, terms + found)
        threshold = 2 * np.log(tried + 1) + 4
        room = min(MOST_TERMS, int(n / 10)) - len(terms) - len(found)
        if room <= 0 or n * gain < 0.5 * threshold * noise:
            break
        raw = np.column_stack([Term(factors)(table) for factors in products])
        centre = np.average(raw, axis=0, weights=weight)
        scale = np.sqrt(np.average((raw - centre) ** 2, axis=0, weights=weight))
        wider = np.column_stack([table[:, :-1], (raw - centre) / scale, table[:, -1]])
        sums = arm_moments(wider, arm, len(labels), weight)
        width, blocks = len(prior.main), np.arange(1)
        main = np.append(prior.main, np.ones(len(products)))
        reduced = posterior(
            Moments(sums, blocks), labels, Prior(prior.x, prior.centre, main)
        ).reduced
        costs = threshold + 2 * np.array([len(factors) - 1 for factors in products])
        chosen = _forward(reduced, prior.main, n, costs)[:room]
        if not chosen:
            break
        found += [Term(products[k], centre[k], scale[k]) for k in chosen]
        kept = np.array([*range(width), *(width + k for k in chosen), -1])
        prior = Prior(prior.x, prior.centre, np.append(prior.main, np.full(len(chosen), 1 / noise)))
        refit = posterior(Moments(sums[:, kept][:, :, kept], blocks), labels, prior)
        table, noise = wider[:, kept], refit.noise
        residual = refit.fit.residuals(table, arm)
    return found


def _forward(reduced: Floats, variances: Floats, n: float, costs: Floats) -> list[int]:
    """Add the column that most exceeds its cost in deviance, until none does."""
    q = len(variances)
    ridged = reduced[:q, :q] + np.diag(1 / variances)
    left = reduced[q:, q:] - reduced[q:, :q] @ np.linalg.solve(ridged, reduced[:q, q:])
    chosen: list[int] = []
    while left[-1, -1] > 1e-8 * n:
        spread = left.diagonal()[:-1]
        falls = np.where(spread > 1e-3 * n, left[-1, :-1] ** 2 / np.maximum(spread, 1e-3 * n), 0)
        # Rounding settles ties between columns that span the same space in favour of the first.
        excess = np.round(-n * np.log(np.maximum(1 - falls / left[-1, -1], 1e-12)) - costs, 5)
        if excess.max() <= 0:
            break
        chosen.append(k := int(excess.argmax()))
        left = left - np.outer(left[k], left[k]) / left[k, k]
    return chosen

"""Scores of the candidates on held-out rows. Each fold learns everything again without them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.sparse import csr_array

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.scaf.candidates import propose
from fusionitr.scaf.design import Design, Rows
from fusionitr.scaf.fusion import fuse
from fusionitr.scaf.pilot import fit_pilot
from fusionitr.scaf.ridge import Fit
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.subjects import shared_errors


@dataclass(frozen=True, eq=False)
class Scores:
    """Each candidate's mean score, and the covariance of these means."""

    mean: Floats
    covariance: Floats

    @property
    def rounding(self) -> float:
        """A gap between squared errors that is too small to mean anything."""
        return float(1e-7 * self.mean.max() + 1e-300)

    def error_beside(self, other: int) -> Floats:
        """The standard error of each candidate's difference from ``other``."""
        own = self.covariance.diagonal()
        return np.sqrt(np.maximum(own + own[other] - 2 * self.covariance[other], 0))


def cross_validate(
    rows: Rows, folds: Ints, settings: Settings, lams: Floats, rng: np.random.Generator
) -> Scores:
    """Held-out squared errors, or normalised IPW values. A subject counts once in a covariance."""
    seeds = rng.integers(2**63, size=folds.max() + 1)
    tasks = (
        delayed(_fold)(rows, folds[rows.order] == k, settings, lams, seed)
        for k, seed in enumerate(seeds)
    )
    results = Parallel(settings.n_jobs)(tasks)
    sums, products = (sum(result[k] for result in results) for k in range(2))
    scores, weights = np.split(sums, 2)
    weights = np.where(weights > 0, weights, np.nan)
    mean = scores / weights
    slope = np.hstack([np.diag(1 / weights), np.diag(-mean / weights)])  # of a ratio of sums
    slope = np.nan_to_num(slope)
    return Scores(mean + (settings.criterion == "value") * _level(rows), slope @ products @ slope.T)


def _fold(
    rows: Rows, held_out: Any, settings: Settings, lams: Floats, seed: int
) -> tuple[Floats, Floats]:
    """The sums, and the sums of products, of the units' weighted scores and of their weights."""
    train, test = (replace(rows, order=rows.order[part]) for part in (~held_out, held_out))
    pilot = fit_pilot(train, settings, np.random.default_rng(seed))
    fusion = fuse(pilot, rows.trial, settings, lams)
    fits = [candidate.fit for candidate in propose(fusion, settings)]
    trial, count, subjects = rows.trial, len(fits), 0.0
    sums, products = np.zeros(2 * count), np.zeros((2 * count, 2 * count))
    for part in test.parts(3 * count + trial.n_arms):
        if settings.criterion == "value":
            terms = _values(pilot.design, fits, rows, part, settings.smaller_is_better)
        else:
            terms = _errors(pilot.design, fits, rows, part)
        if trial.subject is None:
            terms = terms[:, : 2 * count]
            sums = sums + terms.sum(axis=0)
            products = products + terms.T @ (terms / trial.weight[part, None])
        else:
            cells = (np.ones(len(part)), (trial.subject[part], np.arange(len(part))))
            subjects = subjects + csr_array(cells, (trial.subject.max() + 1, len(part))) @ terms
    if trial.subject is None:
        return sums, products
    terms = np.asarray(subjects)[np.unique(trial.subject[test.index])]
    if settings.criterion == "auto":
        squares, size, total = np.split(terms, 3, axis=1)
        squares -= shared_errors(size, total, squares)
    terms = terms[:, : 2 * count]
    return terms.sum(axis=0), terms.T @ terms


def _errors(design: Design, fits: list[Fit], rows: Rows, part: Ints) -> Floats:
    """Side by side, the weight times each fit's residual to the powers 2, 0 and 1."""
    table, arm, weight = design.table_of(rows, part), rows.trial.arm[part], rows.weight[part, None]
    residuals = np.column_stack([fit.residuals(table, arm) for fit in fits]) * design.scale[-1]
    weighted = weight * residuals
    return np.hstack([weighted * residuals, np.broadcast_to(weight, residuals.shape), weighted])


def _values(design: Design, fits: list[Fit], rows: Rows, part: Ints, smaller: bool) -> Floats:
    """The paper's criterion, averaged over the rule's draw of an arm from the best group."""
    trial, table = rows.trial, design.table_of(rows, part)
    arm, sizes = trial.arm[part], trial.arm_sizes
    weights = np.empty((len(part), len(fits)))
    for k, fit in enumerate(fits):
        first = np.unique(fit.labels, return_index=True)[1]
        best = (table[:, fit.x] @ fit.coef[first].T * (-1 if smaller else 1)).argmax(axis=1)
        weights[:, k] = (
            (fit.labels[arm] == best) * sizes[arm] / np.bincount(fit.labels, sizes)[best]
        )
    weights *= (trial.weight[part] / rows.propensity[part])[:, None]
    return np.hstack([weights * (trial.y[part, None] - _level(rows)), weights])


def _level(rows: Rows) -> float:
    """An outcome to measure from, so that a large mean costs no digits."""
    return float(rows.trial.y[rows.order[0]])

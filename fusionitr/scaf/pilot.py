"""Steps 2 and 3 of Algorithm 1: the main effect, the modifiers, and a fit with nothing fused."""

from dataclasses import dataclass, replace

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.folds import make_folds
from fusionitr.inputs.learners import fit_weighted, seeded
from fusionitr.scaf.curvature import find_terms, rows_for_curvature
from fusionitr.scaf.design import Design, Rows
from fusionitr.scaf.noise import equalised
from fusionitr.scaf.ridge import Fit, Moments, Prior, least_squares, posterior
from fusionitr.scaf.screening import screen
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.shrinkage import Shrunken, first_prior, shrink
from fusionitr.scaf.subjects import correlation, discounted, repeats
from fusionitr.scaf.wide import most_columns, working_set

_ROUNDS = 2  # of revising the working set, and of revising the main effect
_PLAUSIBLE = 0.25  # the unfused fit keeps, well shrunken, a covariate this likely to be a modifier


@dataclass(frozen=True, eq=False)
class Pilot:
    """What is known before any arms are fused.

    ``x`` are the modifiers' columns, and ``coef`` the first estimate on them, from which the
    adaptive weights come.
    """

    design: Design
    moments: Moments
    unfused: Shrunken
    x: Ints
    coef: Floats

    def on(self, prior: Prior) -> "Pilot":
        """The pilot on other modifiers."""
        if np.array_equal(prior.x, self.x):
            return self
        arms = np.arange(self.moments.n_arms)
        fit = posterior(self.moments, arms, replace(prior, deviation=None)).fit
        return replace(self, x=prior.x, coef=fit.coef)


def fit_pilot(rows: Rows, settings: Settings, rng: np.random.Generator) -> Pilot:
    """Fit the unfused model. A subject's repeats of an arm first count once, then as they merit."""
    if settings.shrink and (cell := repeats(rows)) is not None:
        first = _refined(discounted(rows, cell, 1.0), settings, rng)
        rows = discounted(
            rows, cell, correlation(rows, cell, first.design, first.unfused.posterior)
        )
    return _refined(rows, settings, rng)


def _refined(rows: Rows, settings: Settings, rng: np.random.Generator) -> Pilot:
    """Fit, and again whenever the residuals improve the table."""
    design = Design.fit(rows)
    size = most_columns(rows.weight[rows.index].sum())
    if settings.screening and len(design.columns) > size:
        pilot = _fit_table(rows, working_set(rows, design, None, size), settings)
        for _ in range(_ROUNDS):
            design = working_set(rows, pilot.design, pilot.unfused.posterior.fit, size)
            pilot = _fit_table(rows, design, settings)
    else:
        pilot = _fit_table(rows, design, settings)
    for _ in range(_ROUNDS):
        if not settings.named_main:
            rows, design = _with_regressor(rows, pilot, settings, rng)
        elif settings.main_effect == "auto" and (curved := _with_terms(rows, pilot)):
            design = curved
        else:
            break
        pilot = _fit_table(rows, design, settings)
    unfused = pilot.unfused.posterior
    if settings.shrink and (moments := equalised(rows, pilot.design, pilot.moments, unfused)):
        pilot = _shrunken(pilot.design, moments, unfused.prior, settings)
    return pilot


def _fit_table(rows: Rows, design: Design, settings: Settings) -> Pilot:
    moments, arms = design.moments(rows), np.arange(rows.trial.n_arms)
    if distinct := design.without_repeats(moments):
        design, moments = distinct, distinct.moments(rows)
    if not settings.joint:
        # Weighted by 1 / propensity, every arm counts alike, and effects that sum to 0 cancel.
        weighted = design.moments(rows, rows.trial.weight / rows.propensity)
        first = least_squares(weighted, 0 * arms, arms[:1])
        moments = moments.less(first.main + first.coef[0, 0] * (np.arange(moments.width) == 0))
    x = np.arange(len(moments.blocks))
    coef = None
    if settings.screening and len(x) > 1:
        x, coef = screen(moments, settings)
    pilot = _shrunken(design, moments, first_prior(moments, x), settings)
    return pilot if coef is None or settings.shrink else replace(pilot, coef=coef)


def _shrunken(design: Design, moments: Moments, start: Prior, settings: Settings) -> Pilot:
    keep = _PLAUSIBLE if settings.screening and settings.shrink else None
    unfused = shrink(moments, np.arange(moments.n_arms), start, keep=keep)
    prior, fit = unfused.posterior.prior, unfused.posterior.fit
    sure = np.isin(prior.x, unfused.sure)
    return Pilot(design, moments, unfused, prior.x[sure], fit.coef[:, sure])


def _with_terms(rows: Rows, pilot: Pilot) -> Design | None:
    """The design with more curved terms, if the residuals call for any."""
    design, p = pilot.design, len(pilot.design.columns)
    part = rows.order[: rows_for_curvature(p)]
    table, terms = design.table_of(rows, part), list(design.terms)
    given = pilot.unfused.posterior
    found = find_terms(table, rows.trial.arm[part], rows.weight[part], p, given, terms)
    return replace(design, terms=(*terms, *found)) if found else None


def _with_regressor(
    rows: Rows, pilot: Pilot, settings: Settings, rng: np.random.Generator
) -> tuple[Rows, Design]:
    """Fit the user's regressor to the outcome less the arms' effects.

    Its prediction becomes a column of the main effect. Training rows get out-of-fold predictions,
    because a flexible learner's own residuals would have lost part of the arms' effects.
    """
    trial = rows.trial.take(rows.order)
    fit, weight = pilot.unfused.posterior.fit, rows.weight[rows.order]
    table = pilot.design.table_of(rows, rows.order)
    if settings.joint:
        centred = fit.coef - np.average(fit.coef, axis=0, weights=trial.arm_sizes)
        target = Fit(fit.labels, fit.x, centred, 0 * fit.main).residuals(table, trial.arm)
    else:
        target, weight = table[:, -1], trial.weight / rows.propensity[rows.order]
        weight /= np.average(weight / trial.weight, weights=trial.weight)
    target = target.round(9)  # so that the units of y cannot settle a tree's ties
    folds, learned = make_folds(trial, 4, rng), np.zeros(len(rows.trial))
    for fold in range(folds.max() + 1):
        train = folds != fold
        model = seeded(settings.main_effect, rng)
        fit_weighted(model, trial.X[train], target[train], weight[train])
        learned[rows.order[~train]] = np.ravel(model.predict(trial.X[~train]))
    model = fit_weighted(seeded(settings.main_effect, rng), trial.X, target, weight)
    return replace(rows, learned=learned), replace(pilot.design, regressor=model)

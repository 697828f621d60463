"""The whole method, from checked rows to a chosen fit and the tree that it is a cut of."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd

from fusionitr.errors import InputError, SolverError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.folds import make_folds, shuffled_rows
from fusionitr.inputs.trial import Trial
from fusionitr.propensity import Propensities, balancing_weights, estimate_propensity
from fusionitr.scaf.balance import weights_matter
from fusionitr.scaf.candidates import Candidate, fixed_cut, propose
from fusionitr.scaf.choice import Choice, bic, least
from fusionitr.scaf.design import Rows
from fusionitr.scaf.fusion import Fusion, fuse
from fusionitr.scaf.holdout import cross_validate
from fusionitr.scaf.pilot import Pilot, fit_pilot
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.subjects import clustered, main_effect
from fusionitr.solvers import Solution


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen fit, and how it was reached."""

    chosen: Candidate
    main: Floats  # of the chosen fit, for new patients
    fusion: Fusion
    tuning: pd.DataFrame
    propensities: Propensities
    balanced: bool


def run(
    trial: Trial, settings: Settings, rng: np.random.Generator
) -> tuple[Selection, Fusion, Fusion, Solution]:
    """The chosen fit, the path from before the search, the path that holds it, and its solution."""
    selection = select(trial, settings, rng)
    if placed := _place(selection, trial, settings):
        return selection, *placed
    if not settings.searches:
        raise SolverError("No fusion path holds the chosen groups.")
    return run(trial, replace(settings, search=False), rng)


def select(trial: Trial, settings: Settings, rng: np.random.Generator) -> Selection:
    """Fit every candidate to all rows, score them, and keep one."""
    if (total := trial.weight.sum()) < min(trial.n_arms + 1, len(trial)):
        raise InputError(
            f"sample_weight counts rows, but sums to {total:.3g} for {trial.n_arms} arms. Rescale "
            "it to sum to the number of patients."
        )
    own_folds = 5 if isinstance(settings.cv, Integral) else settings.cv
    propensities = estimate_propensity(trial, settings.propensity_model, own_folds, rng)
    rows = Rows(trial, shuffled_rows(trial, rng), trial.weight, propensities.received)
    rows, pilot = _balanced_pilot(rows, settings, rng)
    fusion = fuse(pilot, trial, settings)
    if settings.fixed:
        candidates, score, error, best = [fixed_cut(fusion, settings)], *np.full((2, 1), np.nan), 0
    else:
        candidates = propose(fusion, settings)
        score, error, best = _tune(rows, fusion, candidates, settings, rng)
    tuning = pd.DataFrame(
        {
            "fit": [candidate.kind.value for candidate in candidates],
            "lam": [candidate.lam for candidate in candidates],
            "n_groups": [candidate.fit.n_groups for candidate in candidates],
            "score": score,
            "se": error,
            "chosen": np.arange(len(candidates)) == best,
        }
    )
    chosen, main = candidates[best], candidates[best].fit.main
    if clustered(trial) and settings.shrink and settings.named_main:
        main = main_effect(rows, pilot.design, chosen.fit, make_folds(trial, settings.cv, rng))
    return Selection(chosen, main, fusion, tuning, propensities, rows.weight is not trial.weight)


def _place(
    selection: Selection, trial: Trial, settings: Settings
) -> tuple[Fusion, Fusion, Solution] | None:
    """The path on the chosen modifiers, a path that holds the chosen groups, and the solution.

    The two paths are one unless the search left the first. The weights of the second come from the
    searched groups, so it is no evidence for them. None if no weights put those groups on a path,
    as when the covariates alone fit every row.
    """
    chosen, first = selection.chosen, selection.fusion
    if chosen.prior is None or not np.isnan(chosen.lam):
        return first, first, next(s for s in first.grid if s.lam == chosen.lam)
    if (pilot := first.pilot.on(chosen.prior)) is not first.pilot:
        first = fuse(pilot, trial, settings)
    if first.holds(labels := chosen.fit.labels):
        return first, first, first.solution_with(labels)
    for cap in settings.cap * 10.0 ** np.arange(8):
        second = fuse(pilot, trial, replace(settings, cap=cap), first=chosen.fit.coef)
        if second.holds(labels):
            return first, second, second.solution_with(labels)
    return None


def _balanced_pilot(rows: Rows, settings: Settings, rng: np.random.Generator) -> tuple[Rows, Pilot]:
    trial = rows.trial
    weight = balancing_weights(trial, rows.propensity)
    confounded = settings.balance and not np.allclose(weight, trial.weight)
    if not confounded or settings.balance == "auto":
        pilot = fit_pilot(rows, settings, rng)
        if not (confounded and weights_matter(rows, pilot)):
            return rows, pilot
    rows = replace(rows, weight=weight)
    return rows, fit_pilot(rows, settings, rng)


def _tune(
    rows: Rows,
    fusion: Fusion,
    candidates: list[Candidate],
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, int]:
    """Each candidate's score, the standard error of its gap to the best, and the best."""
    splitting = [solution.lam for solution in fusion.grid if not fusion.lasts(solution)]
    allowed = ~np.isin([candidate.lam for candidate in candidates], splitting)
    if settings.criterion == "bic":
        score = bic(fusion.pilot.moments, candidates)
        return score, np.full(len(score), np.nan), least(score, candidates, allowed)
    folds = make_folds(rows.trial, settings.cv, rng)
    scores = cross_validate(rows, folds, settings, fusion.grid.lams, rng)
    if settings.criterion == "auto":
        best = Choice(
            candidates, allowed, scores, rows, fusion.pilot, settings.smaller_is_better
        ).best()
    else:
        gains = settings.criterion == "value" and not settings.smaller_is_better
        best = least(-scores.mean if gains else scores.mean, candidates, allowed)
    return scores.mean, scores.error_beside(best), best

"""Solve the path on all rows, choose its lambda, and read the groups off its tree."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.folds import make_folds
from fusionitr.scaf.averaging.pilot import Pilot
from fusionitr.scaf.fit import Fit, Hierarchy
from fusionitr.scaf.path.steps import Design, Steps
from fusionitr.scaf.path.tuning import bic, cross_validate
from fusionitr.scaf.settings import Settings
from fusionitr.solvers import Solution


def follow_path(
    pilot: Pilot, propensity: Floats, settings: Settings, rng: np.random.Generator
) -> Fit:
    """The convex solution at the chosen lambda or, with ``refit``, the refit of its groups."""
    design = Design.of(pilot, propensity, settings.screening)
    steps = Steps(design, slice(None), settings)
    grid = steps.path()
    fuses = grid.task.penalty.fuses_rows(grid.loss.shape)
    hierarchy = Hierarchy(grid) if fuses else Hierarchy(grid, None)
    tuning = pd.DataFrame({"lam": grid.lams, "n_groups": [len(s.groups) for s in grid]})
    if settings.n_groups is not None:
        hierarchy, criterion = hierarchy.with_cut(settings.n_groups), "fixed number of groups"
        solution = hierarchy.solution_with(labels := hierarchy.cut(settings.n_groups))
    elif settings.lam is not None:
        solution, criterion = grid[list(grid.lams).index(settings.lam)], "fixed lambda"
        labels = hierarchy.cut_at(solution.lam)
    else:
        tuning["score"], tuning["se"], solution, criterion = _tuned(steps, hierarchy, rng)
        labels = hierarchy.cut_at(solution.lam)
        if settings.criterion == "auto" and fuses:
            labels = _coarser(steps, hierarchy, labels)
    tuning = tuning.reindex(columns=["lam", "n_groups", "score", "se"])
    tuning["chosen"] = grid.lams == solution.lam

    final = steps.refit(solution, labels) if settings.refit else solution
    (main, effect), q = steps.coefficients(final), len(design.table.block)
    fitted = design.columns @ main + design.table.predictor(effect[:q])
    main[0] += np.average(design.columns[:, q:] @ main[q:], weights=design.weight)
    parts = (hierarchy, labels, solution, tuning, criterion)
    learned = float(main[q]) if pilot.offset.any() else 0.0
    return Fit(design.table, main[:q], effect[:q], fitted, *parts, learned=learned)


def _tuned(
    steps: Steps, hierarchy: Hierarchy, rng: np.random.Generator
) -> tuple[Floats, Floats, Solution, str]:
    """Each lambda's score and the standard error of its gap to the best; the best; a name."""
    design, settings, grid = steps.design, steps.settings, hierarchy.grid
    if settings.criterion == "bic":
        fits = [steps.refit(s, s.labels) if settings.refit else s for s in grid]
        score = bic(design, fits, grid)
        return score, np.nan * score, grid[_least(score, hierarchy)], "BIC"
    folds = make_folds(design.outcome.trial, settings.cv, rng)
    score, parts = cross_validate(design, settings, folds, grid)
    gains = settings.criterion == "value" and not settings.smaller_is_better
    best = _least(-score if gains else score, hierarchy)
    name = "held-out IPW value" if settings.criterion == "value" else "held-out loss"
    return score, np.linalg.norm(parts - parts[:, [best]], axis=0), grid[best], name


def _least(score: Floats, hierarchy: Hierarchy) -> int:
    """The largest lambda with the least score, of those whose groups never split further on."""
    lasting = [np.array_equal(s.labels, hierarchy.cut_at(s.lam)) for s in hierarchy.grid]
    score = np.where(lasting & np.isfinite(score), score, np.inf)
    slack = 1e-7 * np.ptp(score[np.isfinite(score)]) if np.isfinite(score).any() else 0.0
    return int(np.argmax(score <= score.min() + slack))


def _coarser(steps: Steps, hierarchy: Hierarchy, labels: Ints) -> Ints:
    """Of this cut and those above it, the one whose refit has the best BIC.

    The lambda that predicts best fuses too little, since fusing more also shrinks more. A cut
    pays for being one of many by its prior under a Chinese restaurant process.
    """
    moments, x = steps.moments, steps.screened[0]

    def cost(cut: Ints) -> float:
        error, sizes = moments.refit(cut, x)[1], np.bincount(cut)
        deviance = moments.n * np.log(error)
        if not steps.design.outcome.has_dispersion:
            deviance = moments.total * error
        return float(deviance + len(sizes) * len(x) * np.log(moments.n) - 2 * gammaln(sizes).sum())

    return min((cut for cut in hierarchy.tree.levels[::-1] if cut.max() <= labels.max()), key=cost)

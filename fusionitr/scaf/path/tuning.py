"""Scores of the path's lambdas: on held-out rows, or by BIC."""

from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.parallel import parallel_map
from fusionitr.losses import Huber, LeastSquares
from fusionitr.propensity.scale import on_scale
from fusionitr.scaf.path.steps import Design, Steps
from fusionitr.scaf.settings import Settings
from fusionitr.solvers import Path, Solution
from fusionitr.solvers.complexity import degrees_of_freedom

_FOLD_TOL = 1e-4  # of the augmented Lagrangian, whose last digits are dear and change no score


def cross_validate(
    design: Design, settings: Settings, folds: Ints, grid: Path
) -> tuple[Floats, Floats]:
    """Each lambda's held-out loss or normalised IPW value, and each fold's part in its error.

    A fold finds its own modifiers and weights. One that has no fit, as when it holds every event,
    is left out.
    """
    outcome = design.outcome
    y = on_scale(outcome.trial, outcome.horizon)[0].y if settings.criterion == "value" else None
    options = {"lams": grid.lams} | ({"tol": _FOLD_TOL} if grid[0].solver == "lagrangian" else {})
    tasks = [(design, settings, folds == k, options, y) for k in range(folds.max() + 1)]
    results = list(parallel_map(_fold, tasks, settings.n_jobs))
    if not (found := [result for result in results if not isinstance(result, InputError)]):
        raise InputError(f"No fold of the rows can be fitted. {results[0]}")
    sums, weights = np.transpose(found, (1, 0, 2))
    total = np.where(weights.sum(axis=0) > 0, weights.sum(axis=0), np.nan)
    mean = sums.sum(axis=0) / total
    parts = (sums - mean * weights) / total * np.sqrt(len(found) / max(len(found) - 1, 1))
    return mean + (0.0 if y is None else y[0]), parts


def bic(design: Design, solutions: list[Solution], grid: Path) -> Floats:
    """Twice the negative log-likelihood, plus ``log n`` for each degree of freedom."""
    n, loss = design.weight.sum(), grid.loss
    values = np.array([loss.value(s.coef, s.shared_coef) for s in solutions])
    if not design.outcome.has_link:  # the noise's scale is profiled out
        power = 2 if isinstance(loss, LeastSquares | Huber) else 1
        values = np.log(np.maximum(values, 1e-8 * values.max() + 1e-300)) / power
    return 2 * n * values + np.log(n) * np.array([degrees_of_freedom(s) for s in solutions])


def _fold(
    design: Design, settings: Settings, held_out: Bools, options: dict[str, Any], y: Floats | None
) -> Floats | InputError:
    """For each lambda, the held-out rows' sum of weighted scores and their sum of weights."""
    steps, trial = Steps(design, ~held_out, settings), design.outcome.trial
    try:
        solutions = list(path := steps.path(**options))
        if settings.refit:
            by_groups = {s.labels.tobytes(): s for s in path}
            refits = {key: steps.refit(s, s.labels) for key, s in by_groups.items()}
            solutions = [refits[s.labels.tobytes()] for s in path]
        if y is not None:
            return np.transpose([_value(steps, s, held_out, y - y[0]) for s in solutions])
        loss = design.outcome.on(np.ones((held_out.sum(), 1)), None, held_out, design.weight)
    except InputError as error:
        return error
    if isinstance(loss, Huber) and isinstance(path.loss, Huber):
        loss.delta = path.loss.delta
    own, weight = (np.arange(held_out.sum()), trial.arm[held_out]), design.weight[held_out].sum()
    values = np.array([loss.evaluate(steps.predictors(s, held_out)[own]) for s in solutions])
    if type(loss) is LeastSquares:  # the mean squared error, in the outcome's units
        values *= 2 * design.outcome.scale**2
    return np.array([weight * values, np.full(len(values), weight)])


def _value(steps: Steps, solution: Solution, rows: Bools, y: Floats) -> tuple[float, float]:
    """The paper's criterion, averaged over the rule's draw from the best group by propensity."""
    design, labels, trial = steps.design, solution.labels, steps.design.outcome.trial
    sign = design.outcome.direction * (-1 if steps.settings.smaller_is_better else 1)
    best = labels[(sign * steps.predictors(solution, rows)).argmax(axis=1)]
    odds = trial.arm_sizes if trial.propensity_table is None else trial.propensity_table[rows]
    odds = odds * (labels == best[:, None])
    drawn = odds[np.arange(len(best)), trial.arm[rows]] / np.maximum(odds.sum(axis=1), 1e-300)
    weight = drawn * (trial.weight / design.propensity)[rows]
    return float(weight @ y[rows]), float(weight.sum())

"""The value of a fixed rule, and the cross-fitted value of the default estimator."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold

from fusionitr import SCAF, cross_fitted_value, rule_value
from fusionitr.datasets import Sample, make_scenario
from validation.benchmarks.cases import Case

FOLDS = 5


def cases(quick: bool) -> Iterator[Case]:
    for n in (600,) if quick else (600, 100_000):
        data, size = make_scenario(3, n, random_state=0), f"n = {n:,}, 20 arms, 10 covariates"
        advice = data.world.best(data.X)
        peers = {"scikit-learn, by hand": partial(by_hand, data, advice)}
        yield Case(
            "doubly robust value and gain", size, partial(ours, data, advice), peers, agreeing
        )
        learned = partial(cross_fitted_value, SCAF(), *_columns(data), random_state=0)
        yield Case("cross-fitted value of SCAF()", size, learned)


def ours(data: Sample, advice: np.ndarray) -> tuple[float, float, float]:
    found = rule_value(advice, *_columns(data), cv=FOLDS, random_state=0)
    return found.value.estimate, found.value.standard_error, found.gain.estimate


def by_hand(data: Sample, advice: np.ndarray) -> tuple[float, float, float]:
    """The least that a user would write: a ridge regression in each arm, with no tuning."""
    X, arm, n = data.X.to_numpy(), data.treatment - 1, len(data.y)
    folds, scores = list(StratifiedKFold(FOLDS).split(X, arm)), np.empty((n, arm.max() + 1))
    for train, test in folds:
        seen = [train[arm[train] == a] for a in range(scores.shape[1])]
        models = [Ridge().fit(X[rows], data.y[rows]) for rows in seen]
        scores[test] = X[test] @ np.array([model.coef_ for model in models]).T
        scores[test] += [model.intercept_ for model in models]
    scores[np.arange(n), arm] += (data.y - scores[np.arange(n), arm]) / data.propensity
    rule, totals = scores[np.arange(n), advice - 1], scores.sum(axis=0)
    single = sum(scores[test, (totals - scores[test].sum(0)).argmax()].sum() for _, test in folds)
    return rule.mean(), rule.std(ddof=1) / np.sqrt(n), rule.mean() - single / n


def agreeing(results: dict[str, Any]) -> set[str]:
    """Those within three of their standard errors of scenario 3's best value."""
    return {name for name, (value, error, _) in results.items() if abs(value - 10.81) < 3 * error}


def _columns(data: Sample) -> tuple[Any, ...]:
    return data.X, data.y, data.treatment, data.propensity

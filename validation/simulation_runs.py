"""One run of the paper's simulation study, for each method."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import fusionitr
from fusionitr.datasets import Sample, make_scenario
from fusionitr.evaluation import AngleBasedRule, LassoRule, RandomForestRule

_BASELINES = {"lasso": LassoRule, "angle-based": AngleBasedRule, "random forest": RandomForestRule}


def learner(method: str, **settings: Any) -> Any:
    """The unfitted model of this name."""
    if method in _BASELINES:
        return _BASELINES[method](**settings)
    if method == "default":
        return fusionitr.SCAF(**settings)
    screening = {"published": True, "published, no group lasso": False}[method]
    return fusionitr.SCAF.as_published(screening=screening, **settings)


def oracle(data: Sample) -> Callable[[pd.DataFrame], np.ndarray]:
    """Least squares, told the groups and the modifiers, with a main effect of every covariate."""

    def modifiers(X: pd.DataFrame) -> np.ndarray:
        return np.column_stack([np.ones(len(X)), X[data.modifiers]])

    members = [np.isin(data.treatment, group)[:, None] * modifiers(data.X) for group in data.groups]
    design = np.column_stack([*members, data.X.drop(columns=data.modifiers)])
    coef = np.linalg.lstsq(design, data.y)[0][: sum(block.shape[1] for block in members)]
    arms = np.array([group[0] for group in data.groups])
    return lambda X: arms[(modifiers(X) @ coef.reshape(len(arms), -1).T).argmax(axis=1)]


def recovers(groups: list[list[int]], data: Sample) -> bool:
    """Whether these are the true groups of the arms that the sample holds."""
    truth = {frozenset(np.intersect1d(group, data.treatment).tolist()) for group in data.groups}
    return {frozenset(group) for group in groups} == truth - {frozenset()}


def run(method: str, scenario: int, n: int, seed: int) -> dict[str, Any]:
    """Fit to one sample, and score on new patients that every method of this seed shares."""
    data = make_scenario(scenario, n, seed)
    if method == "oracle":
        model: Any = oracle(data)
    else:
        model = learner(method, random_state=seed)
        model.fit(data.X, data.y, data.treatment, propensity=data.propensity)
    patients = 1_000 if method == "random forest" else 10_000  # slow, and its regret is large
    score = data.world.score(model, patients, random_state=2**40 + seed)
    return {
        **{"scenario": scenario, "n": n, "method": method, "seed": seed},
        "regret": score.regret,
        "misclassification": score.misclassification,
        "recovery": float(recovers(model.groups_, data)) if hasattr(model, "groups_") else np.nan,
    }

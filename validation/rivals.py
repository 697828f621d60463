"""The estimators that the studies compare, and the oracles that know part of the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import gammaln
from sklearn.metrics import silhouette_score

from fusionitr import SCAF, solve
from fusionitr.datasets import Sample
from fusionitr.evaluation import AngleBasedRule, LassoRule, RandomForestRule, RidgeRule
from fusionitr.kernels.gibbs_model import LogNormal
from fusionitr.losses import Cox, LeastSquares, Logistic, Poisson
from fusionitr.penalties import RidgeFusion
from fusionitr.scaf.averaging import prior

Advice = Callable[[pd.DataFrame], np.ndarray]


def refit(data: Sample, groups: list[list[int]], features: Callable[[Any], Any]) -> Advice:
    """The likelihood's maximum with one effect a group, and a main effect of every covariate."""
    group = {arm: k for k, arms in enumerate(groups) for arm in arms}
    given, family, extra = data.arguments, LeastSquares, {}
    if "event" in given:
        family, extra = Cox, {"event": given["event"]}
    elif "exposure" in given:
        family, extra = Poisson, {"offset": np.log(given["exposure"])}
    elif len(np.unique(data.y)) == 2:
        family = Logistic
    own = features(data.X)
    shared, labels = np.column_stack([own, data.X]), [group[arm] for arm in data.treatment]
    loss = family(own, data.y, labels, shared, treatments=range(len(groups)), **extra)
    coef = solve(loss, RidgeFusion(), 1e-7).coef * (-1 if family is Cox else 1)
    first = np.array([arms[0] for arms in groups])
    return lambda X: first[(features(X) @ coef.T).argmax(axis=1)]


def oracle(data: Sample) -> Advice:
    """Told the groups, and the covariates or curves that change the effects."""
    used = np.append(True, np.ptp(data.world.effect_coef[:, 1:], axis=0) > 0)
    return refit(data, data.groups, lambda X: data.world.features(X)[:, used])


def recovers(groups: list[list[int]], data: Sample) -> bool:
    """Whether these are the true groups of the arms that the sample holds."""
    truth = {frozenset(np.intersect1d(group, data.treatment).tolist()) for group in data.groups}
    return {frozenset(group) for group in groups} == truth - {frozenset()}


@dataclass(frozen=True)
class Clustered:
    groups_: list[list[int]]
    predict: Advice


def cluster_then_refit(data: Sample) -> Clustered:
    """Ward's clustering of the arms' ridge effects, cut by silhouette, and then least squares."""
    ridge = RidgeRule(random_state=0).fit(**data.arguments)
    outcomes, arms = ridge.predict_outcome(data.X).T, np.array(ridge.treatments_)
    effects = outcomes - outcomes.mean(axis=0)
    cuts = [fcluster(linkage(effects, "ward"), k, "maxclust") for k in range(2, len(arms))]
    best = max(cuts, key=lambda cut: silhouette_score(effects, cut) if cut.max() > 1 else -1)
    groups = [arms[best == k].tolist() for k in np.unique(best)]
    return Clustered(groups, refit(data, groups, lambda X: np.column_stack([np.ones(len(X)), X])))


@dataclass(frozen=True)
class Limit:
    """The averaging model, told the size of the effects and how many groups and modifiers."""

    effect: float

    def __call__(self, data: Sample) -> SCAF:
        share, groups, evenness = (
            100 * len(data.modifiers) / data.X.shape[1],
            len(data.groups),
            50.0,
        )

        def equal_shares(arms: int) -> np.ndarray:
            """More clusters are all but barred: the chain starts among them, and must get out."""
            used = np.arange(arms + 1)
            ways = np.log(np.maximum(groups - used + 1, 1e-12)).cumsum()
            return ways - used * gammaln(evenness)

        told = {"partition_weights": equal_shares, "EVENNESS": evenness, "STRAYS": (1e-3, 1e3)}
        told |= {"MODIFIER_LEVEL": LogNormal(1.0, 2 * np.log(self.effect), 0.01)}
        told |= {"MODIFIER_SD": 0.01, "INTERCEPT": LogNormal(1.0, 0.0, 0.01)}
        told |= dict.fromkeys(["LEVELS", "FRACTION"], LogNormal(0.0, 0.0, 1.0))
        with mock.patch.multiple(prior, SHARE=(share, 100 - share), **told):
            return SCAF(effects="linear", random_state=0).fit(**data.arguments)


ESTIMATORS: dict[str, Any] = {
    "default": SCAF(),
    "published": SCAF.as_published(),
    "published, no group lasso": SCAF.as_published(screening=False),
    "ridge": RidgeRule(),
    "cluster, then refit": cluster_then_refit,
    "lasso": LassoRule(),
    "angle-based": AngleBasedRule(),
    "random forest": RandomForestRule(),
    "oracle": oracle,
}

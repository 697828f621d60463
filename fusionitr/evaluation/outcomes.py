"""Cross-fitted outcome models, which the doubly robust value corrects by weighting."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.folds import shuffled_rows
from fusionitr.inputs.learners import fit_model, offers
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.confounders import confounding_features
from fusionitr.propensity.ridge import cross_validated_ridge

OutcomeModel = Callable[[Floats], Floats]
"""From (n, p) encoded covariates to the (n, M) expected outcomes under each arm."""

_FEWEST_ROWS = 10  # for an arm to have a model of its own
_MOST_CLASSES = 20


def cross_fit_outcomes(
    trial: Trial, folds: Ints, model: Any, rng: np.random.Generator
) -> list[OutcomeModel]:
    """Return for each fold a model fitted to the other folds. ``None`` stands for the ridge."""
    if model is None:
        known = trial.propensity is not None  # then no term that is left out can bias the value
        features = Features.fit(trial) if known else confounding_features(trial, splines=True)
        return list(cross_validated_ridge(trial, features, folds)[:-1])
    if not offers(model, "predict"):
        raise InputError(f"An outcome model needs predict, which {model!r} lacks.")
    if _classifies(model) and len(np.unique(trial.y)) > _MOST_CLASSES:
        raise InputError(
            f"The outcome model {model!r} is a classifier, but the outcome has more than "
            f"{_MOST_CLASSES} values. Give a regressor."
        )
    if _classifies(model) and not offers(model, "predict_proba"):
        raise InputError(f"As an outcome model, the classifier {model!r} needs predict_proba.")
    order = shuffled_rows(trial, rng)
    return [
        _by_arm(trial.take(order[folds[order] != fold]), model, rng)
        for fold in range(folds.max() + 1)
    ]


def _classifies(model: Any) -> bool:
    if isinstance(model, BaseEstimator):
        return bool(is_classifier(model))
    return offers(model, "predict_proba")


def _by_arm(train: Trial, model: Any, rng: np.random.Generator) -> OutcomeModel:
    """One model for each arm. Arms with too few rows share one that is fitted to all rows."""

    def fit(part: Trial) -> Callable[[Floats], Floats]:
        if not _classifies(model):
            return fit_model(model, part, part.y, rng).predict
        values, classes = np.unique(part.y, return_inverse=True)
        if len(values) == 1:  # as in an arm with no events
            return lambda X: np.full(len(X), values[0])
        fitted = fit_model(model, part, classes, rng)
        return lambda X: fitted.predict_proba(X) @ values

    thin = train.arm_sizes < _FEWEST_ROWS
    pooled: Any = fit(train) if thin.any() else None
    means = [pooled if thin[a] else fit(train.take(train.arm == a)) for a in range(train.n_arms)]
    return lambda X: np.column_stack([mean(X) for mean in means])

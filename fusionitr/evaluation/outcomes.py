"""Cross-fitted outcome models, which the doubly robust value corrects by weighting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.folds import shuffled_rows
from fusionitr.inputs.learners import fit_weighted, seeded
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.confounders import confounding_features
from fusionitr.propensity.ridge import cross_validated_ridge

OutcomeModel = Callable[[Floats], Floats]
"""From (n, p) encoded covariates to the (n, M) expected outcomes under each arm."""

_FEWEST_ROWS = 10  # for an arm to have a regressor of its own


def cross_fit_outcomes(
    trial: Trial, folds: Ints, regressor: Any, rng: np.random.Generator
) -> list[OutcomeModel]:
    """Return for each fold a model fitted to the other folds."""
    if regressor is None:
        known = trial.propensity is not None  # then no term that is left out can bias the value
        features = Features.fit(trial) if known else confounding_features(trial, splines=True)
        return list(cross_validated_ridge(trial, features, folds)[:-1])
    if not hasattr(regressor, "predict"):
        raise InputError(f"An outcome model needs predict, which {regressor!r} lacks.")
    order = shuffled_rows(trial, rng)
    return [
        _by_arm(trial.take(order[folds[order] != fold]), regressor, rng)
        for fold in range(folds.max() + 1)
    ]


def _by_arm(train: Trial, regressor: Any, rng: np.random.Generator) -> OutcomeModel:
    """One regressor for each arm. Arms with too few rows share one that is fitted to all rows."""

    def fit(part: Trial) -> Any:
        return fit_weighted(seeded(regressor, rng), part.X, part.y, part.weight)

    thin = train.arm_sizes < _FEWEST_ROWS
    pooled: Any = fit(train) if thin.any() else None
    models = [pooled if thin[a] else fit(train.take(train.arm == a)) for a in range(train.n_arms)]
    return lambda X: np.column_stack([model.predict(X) for model in models])

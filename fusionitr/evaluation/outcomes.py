"""Cross-fitted outcome models, which the doubly robust value corrects by weighting."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusionitr.arrays import Floats, Ints
from fusionitr.errors import InputError
from fusionitr.inputs.folds import shuffled_rows
from fusionitr.inputs.trial import Trial
from fusionitr.learners import fit_weighted, seeded
from fusionitr.limits import check_entries
from fusionitr.propensity import Features

OutcomeModel = Callable[[Floats], Floats]
"""From (n, p) encoded covariates to the (n, M) expected outcomes under each arm."""

_PENALTIES = 10.0 ** np.arange(-1, 7.1, 0.5)
_FEWEST_ROWS = 10  # for an arm to have a regressor of its own


def cross_fit_outcomes(
    trial: Trial, folds: Ints, regressor: Any, rng: np.random.Generator
) -> list[OutcomeModel]:
    """Return for each fold a model fitted to the other folds."""
    if regressor is None:
        return _ridge_models(trial, folds)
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


def _ridge_models(trial: Trial, folds: Ints) -> list[OutcomeModel]:
    """A ridge regression on the covariates and their squares, then a linear one within each arm.

    The second fits the residuals of the first. Each has one penalty, which minimises the squared
    error over all folds.
    """
    features, p, n_folds = Features.fit(trial), trial.X.shape[1], folds.max() + 1
    check_entries(n_folds * trial.n_arms * (1 + p) * len(_PENALTIES), "The outcome models")
    mean = np.average(trial.y, weights=trial.weight)

    def fit(blocks: list[Ints], width: int | None, offsets: Floats | None) -> Floats:
        paths, errors = [], np.zeros(len(_PENALTIES))
        for rows in blocks:
            Z, y, weight = features(trial.X[rows]), trial.y[rows] - mean, trial.weight[rows]
            for fold in range(n_folds):
                target = y if offsets is None else y - _linear(offsets[fold], Z)
                held = folds[rows] == fold
                paths.append(_ridge_path(Z[~held, :width], target[~held], weight[~held]))
                errors += weight[held] @ (target[held, None] - _linear(paths[-1], Z[held])) ** 2
        best = np.array([path[:, errors.argmin()] for path in paths])
        return best.reshape(len(blocks), n_folds, -1).transpose(1, 2, 0)

    def predict(main: Floats, arms: Floats, X: Floats) -> Floats:
        Z = features(X)
        return np.asarray(mean + _linear(main, Z) + _linear(arms, Z))

    main = fit([np.arange(len(trial))], None, None)
    by_arm = np.split(np.argsort(trial.arm), np.cumsum(np.bincount(trial.arm))[:-1])
    arms = fit(by_arm, p, main[:, :, 0])
    return [partial(predict, *coefs) for coefs in zip(main, arms, strict=True)]


def _linear(coef: Floats, Z: Floats) -> Floats:
    """An intercept, and slopes on the first columns."""
    return np.asarray(coef[0] + Z[:, : len(coef) - 1] @ coef[1:])


def _ridge_path(Z: Floats, y: Floats, weight: Floats) -> Floats:
    """The (1 + p, penalties) coefficients. ``Z`` is overwritten.

    One imaginary row of zeros joins the means, so that an arm without rows predicts zero.
    """
    centre, level = weight @ Z / (weight.sum() + 1), weight @ y / (weight.sum() + 1)
    root = np.sqrt(weight)
    Z -= centre
    Z *= root[:, None]
    wide = len(Z) < Z.shape[1]
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    target = root * (y - level) if wide else (root * (y - level)) @ Z
    solved = vectors @ ((target @ vectors)[:, None] / (values[:, None] + _PENALTIES))
    slopes = Z.T @ solved if wide else solved
    return np.vstack([level - centre @ slopes, slopes])

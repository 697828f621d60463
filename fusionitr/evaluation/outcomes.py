"""Cross-fitted outcome models, which the doubly robust value corrects by weighting."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.folds import shuffled_rows
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.learners import chunks, fit_weighted, seeded
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial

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
    """A ridge regression on the features, then a linear one on the covariates within each arm.

    The second fits the residuals of the first. Each has one penalty, which minimises the squared
    error over all folds.
    """
    features, p, n_folds = Features.fit(trial), trial.X.shape[1], folds.max() + 1
    if trial.propensity is None:  # with known ones, no product can bias the value
        features = features.with_products(trial)
    check_entries(n_folds * trial.n_arms * (1 + p) * len(_PENALTIES), "The outcome models")
    mean = np.average(trial.y, weights=trial.weight)

    def table(rows: Ints) -> Floats:
        columns = [np.ones(len(rows)), features(trial.X.take(rows, 0)), trial.y[rows] - mean]
        block = np.column_stack(columns)
        block *= np.sqrt(trial.weight[rows, None])
        return block

    def fit(blocks: list[tuple[Floats, Ints]], width: int, offsets: Floats) -> Floats:
        """The (folds, width, blocks) coefficients of each block's outcome less the offsets."""
        paths, errors = [], np.zeros(len(_PENALTIES))
        for block, block_folds in blocks:
            for fold, offset in enumerate(offsets):
                target, held = block[:, -1] - block[:, :-1] @ offset, block_folds == fold
                paths.append(_ridge_path(block[~held, :width], target[~held]))
                errors += np.sum((target[held, None] - block[held, :width] @ paths[-1]) ** 2, 0)
        best = np.array([path[:, errors.argmin()] for path in paths])
        return best.reshape(len(blocks), n_folds, width).transpose(1, 2, 0)

    def predict(main: Floats, arms: Floats, X: Floats) -> Floats:
        coef = np.repeat(main, arms.shape[1], axis=1)
        coef[: 1 + p] += arms
        outcomes = features(X) @ coef[1:]
        outcomes += mean + coef[0]
        return np.asarray(outcomes)

    by_arm = [_compressed(table, rows, folds) for rows in rows_by_arm(trial.arm, trial.n_arms)]
    pooled = np.vstack([block for block, _ in by_arm]), np.hstack([own for _, own in by_arm])
    width = pooled[0].shape[1] - 1
    main = fit([pooled], width, np.zeros((n_folds, width)))
    arms = fit(by_arm, 1 + p, main[:, :, 0])
    return [partial(predict, *coefs) for coefs in zip(main, arms, strict=True)]


def _compressed(table: Callable[[Ints], Floats], rows: Ints, folds: Ints) -> tuple[Floats, Ints]:
    """A short table, and its rows' folds, with each fold's Gram matrix that of ``table(rows)``."""
    width, own = table(rows[:0]).shape[1], folds[rows]
    if len(rows) <= 2 * width * (own.max() + 1):
        return table(rows), own
    roots = []
    for fold in range(own.max() + 1):
        held, gram = rows[own == fold], np.zeros((width, width))
        for part in chunks(len(held), width):
            block = table(held[part])
            gram += block.T @ block
        values, vectors = np.linalg.eigh(gram)
        roots.append((vectors * np.sqrt(np.maximum(values, 0))).T)
    return np.vstack(roots), np.arange(len(roots)).repeat(width)


def _ridge_path(design: Floats, y: Floats) -> Floats:
    """The (columns, penalties) coefficients. The first column is the intercept's.

    It has a penalty of one row's worth, so that an arm without rows predicts zero.
    """
    one, Z = design[:, 0], design[:, 1:]
    centre, level = one @ Z / (one @ one + 1), one @ y / (one @ one + 1)
    Z, y = Z - np.outer(one, centre), y - one * level
    wide = len(Z) < Z.shape[1]
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    rotated = (y if wide else y @ Z) @ vectors
    solved = vectors @ (rotated[:, None] / (values[:, None] + _PENALTIES))
    slopes = Z.T @ solved if wide else solved
    return np.vstack([level - centre @ slopes, slopes])

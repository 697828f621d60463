"""The cross-validated ridge regression behind the default models of outcome and of censoring.

With ``f`` the features of a row and ``z`` the first few of them, it fits

    y = (1, f) @ main + (1, z) @ effects[arm]

The two parts take turns to fit each other's residuals (backfitting). Each has a penalty on its
slopes and another on its intercepts, which minimise the squared error over all held-out folds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial

# A penalty of k is worth k rows of a standardised feature.
_ON_SLOPES = 10.0 ** np.arange(-1, 7.1, 0.5)
_ON_INTERCEPTS = np.array([0.1, 3, 10, 30, 100, 1000])
_SWEEPS = 2


@dataclass(frozen=True)
class Ridge:
    """One fit. ``penalty`` is that on the arms' slopes."""

    features: Callable[[Floats], Floats]
    main: Floats
    effects: Floats
    penalty: float

    def __call__(self, X: Floats) -> Floats:
        """The (n, M) fitted values under every arm."""
        coef = self._by_arm()
        fitted = self.features(X) @ coef[:, 1:].T
        fitted += coef[:, 0]
        return np.asarray(fitted)

    def under(self, X: Floats, arm: Ints) -> Floats:
        """Each row's fitted value under one arm."""
        coef = self._by_arm()
        fitted = coef[arm, 0]
        for rows in chunks(len(X), coef.shape[1]):
            fitted[rows] += np.vecdot(self.features(X[rows]), coef[arm[rows], 1:])
        return fitted

    def _by_arm(self) -> Floats:
        coef = np.tile(self.main, (len(self.effects), 1))
        coef[:, : self.effects.shape[1]] += self.effects
        return coef


def cross_validated_ridge(
    trial: Trial, features: Callable[[Floats], Floats], folds: Ints
) -> list[Ridge]:
    """The fits without each fold, and last the fit to all rows.

    ``features`` maps ``trial.X`` to columns of which the first p are the standardised covariates.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> x, arm = np.linspace(-1, 1, 600), np.arange(600) % 2
    >>> trial = as_trial(x[:, None], 3 + x * arm, arm)
    >>> *_, ridge = cross_validated_ridge(trial, lambda X: X, np.arange(600) % 5)
    >>> ridge(np.array([[1.0]])).round(2)
    array([[3., 4.]])
    """
    n_fits, own = folds.max() + 2, 1 + trial.X.shape[1]
    mean = np.average(trial.y, weights=trial.weight) if np.ptp(trial.y) else trial.y[0]

    def table(rows: Ints) -> Floats:
        columns = [np.ones(len(rows)), features(trial.X.take(rows, 0)), trial.y[rows] - mean]
        block = np.column_stack(columns)
        block *= np.sqrt(trial.weight[rows, None])
        return block

    blocks = [_compressed(table, rows, folds) for rows in rows_by_arm(trial.arm, trial.n_arms)]
    check_entries(sum(n_fits * min(len(b), own) ** 2 for b, _ in blocks), "The ridge regressions")
    stacked, stacked_folds = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    design, y = stacked[:, :-1], stacked[:, -1]
    ends = np.cumsum([len(block) for block, _ in blocks])[:-1]
    pooled = _Block(design, stacked_folds, n_fits)
    arms = [_Block(block[:, :own], block_folds, n_fits) for block, block_folds in blocks]

    by_arms = np.zeros((n_fits, len(y)))
    for _ in range(_SWEEPS):
        (main,), _ = _tuned([pooled], [y - by_arms])
        effects, penalty = _tuned(arms, np.split(y - main @ design.T, ends, axis=1))
        by_arms = np.hstack([c @ b[:, :own].T for c, (b, _) in zip(effects, blocks, strict=True)])
    main[:, 0] += mean
    return [Ridge(features, main[k], effects[:, k], penalty) for k in range(n_fits)]


def held_out(fits: list[Ridge], trial: Trial, folds: Ints) -> Floats:
    """Each row's fitted value under its own arm, from the fit without its fold."""
    fitted = np.empty(len(trial))
    for fold, fit in enumerate(fits):
        rows = folds == fold
        fitted[rows] = fit.under(trial.X[rows], trial.arm[rows])
    return fitted


def _compressed(table: Callable[[Ints], Floats], rows: Ints, folds: Ints) -> tuple[Floats, Ints]:
    """A short table, and its rows' folds, with each fold's Gram matrix that of ``table(rows)``."""
    width, own = table(rows[:0]).shape[1], folds[rows]
    if len(rows) <= 2 * width * (own.max(initial=0) + 1):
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


class _Block:
    """Rows with coefficients of their own, ready for any target and any penalties.

    The first column of the design is the intercept's. Fit k leaves out the rows of fold k. Its
    slopes are found in the eigenvectors of its Gram matrix, where a penalty only rescales them.
    """

    def __init__(self, design: Floats, folds: Ints, n_fits: int) -> None:
        self.one, self.Z, self.span = design[:, 0], design[:, 1:], None
        if len(self.Z) < self.Z.shape[1]:  # the slopes lie in the span of the rows
            self.span, triangle = np.linalg.qr(self.Z.T)
            self.Z = triangle.T
        self.held = folds == np.arange(n_fits)[:, None]
        grams = np.array([(part := self.Z[rows]).T @ part for rows in self.held])
        values, self.vectors = np.linalg.eigh(grams.sum(axis=0) - grams)
        self.shrink = 1 / (values[..., None] + _ON_SLOPES)
        self.of_one = self._regress(np.tile(self.one, (n_fits, 1)))

    def path(self, target: Floats) -> tuple[Floats, Floats, Floats]:
        """Fit a (fits, rows) target under every pair of penalties.

        An intercept c takes c times the regression of its column from that of the target, which
        is returned with the intercepts and the held-out squared errors.
        """
        slopes, total, residual = self._regress(target)
        _, size, unit = self.of_one
        intercepts = total[..., None] / (size[..., None] + _ON_INTERCEPTS)
        cross, square = (self.held @ (unit * other) for other in (residual, unit))
        errors = (intercepts * (intercepts * square[..., None] - 2 * cross[..., None])).sum(axis=0)
        return slopes, intercepts, errors + (residual**2).sum(axis=0)[:, None]

    def coefficients(self, slopes: Floats, intercepts: Floats, best: tuple[Any, ...]) -> Floats:
        """The (fits, columns) coefficients at one pair of penalties of a path."""
        intercept = intercepts[:, *best, None]
        slopes = slopes[..., best[0]] - intercept * self.of_one[0][..., best[0]]
        return np.hstack([intercept, slopes if self.span is None else slopes @ self.span.T])

    def _regress(self, target: Floats) -> tuple[Floats, Floats, Floats]:
        """For each penalty: slopes without an intercept, their residuals' total, held-out ones."""
        seen, unseen = target * ~self.held, self.one * ~self.held
        slopes = self.vectors @ (self.shrink * (self.vectors.mT @ (seen @ self.Z)[..., None]))
        total = (seen @ self.one)[:, None] - ((unseen @ self.Z)[:, None] @ slopes)[:, 0]
        residual = np.empty((len(self.Z), len(_ON_SLOPES)))
        for rows, own, path in zip(self.held[:-1], target, slopes, strict=False):
            residual[rows] = own[rows, None] - self.Z[rows] @ path
        return slopes, total, residual


def _tuned(blocks: list[_Block], targets: list[Floats]) -> tuple[Floats, float]:
    """The (blocks, fits, columns) coefficients at the best common penalties, and the slopes'."""
    paths = [block.path(target) for block, target in zip(blocks, targets, strict=True)]
    errors = np.sum([errors for _, _, errors in paths], axis=0)
    best = np.unravel_index(errors.argmin(), errors.shape)
    coef = [b.coefficients(*path[:2], best) for b, path in zip(blocks, paths, strict=True)]
    return np.array(coef), float(_ON_SLOPES[best[0]])

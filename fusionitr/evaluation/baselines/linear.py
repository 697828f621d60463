"""What the linear baselines share: their form, the search for lambda, and a tuned lasso."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import lasso_path

from fusionitr.evaluation.baselines.base import Baseline
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.bases import Features

GRID = np.geomspace(1, 1e-4, 41)
"""The penalties tried, as shares of the smallest that leaves nothing."""

_PATIENCE = 4


class LinearBaseline(Baseline):
    """A baseline whose outcome is ``z @ (main + effects[arm])``, with z standardised.

    Attributes
    ----------
    main_ : (1 + p,) array
    effects_ : (M, 1 + p) array
        Intercepts and slopes on the standardised covariates.
    lam_ : float
        The penalty that was chosen.
    """

    main_: Floats
    effects_: Floats
    _features: Features

    def _standardised(self, X: Floats) -> Floats:
        Z = (X - self._features.mean) * self._features.inverse_scale
        return np.column_stack([np.ones(len(X)), Z])

    def _outcomes(self, X: Floats) -> Floats:
        Z = self._standardised(X)
        distinct, twin = np.unique(self.effects_, axis=0, return_inverse=True)  # ties stay exact
        return np.asarray((Z @ (self.main_ + distinct).T)[:, twin])


def lowest(errors: Iterable[float]) -> int:
    """The position of the least error. The search ends a few steps past the best so far."""
    seen: list[float] = []
    for error in errors:
        seen.append(error)
        if len(seen) > max(int(np.argmin(seen)) + _PATIENCE, 2 * _PATIENCE):
            break
    return int(np.argmin(seen))


def tuned_lasso(design: Any, y: Floats, weight: Floats, folds: Ints) -> tuple[Floats, float]:
    """The intercept and slopes, and the penalty, of a cross-validated lasso."""
    mean, weight = np.average(y, weights=weight), weight / weight.mean()
    lams = GRID * np.abs(design.T @ (weight * (y - mean))).max(initial=0) / len(y)
    if np.ptp(y) == 0 or lams[0] == 0:
        return np.append(mean, np.zeros(design.shape[1])), 0.0

    def path(rows: Any, lams: Floats) -> Iterator[Floats]:
        part, weights = sparse.csc_matrix(design[rows]), weight[rows] / weight[rows].mean()
        centre, level = weights @ part / len(weights), np.average(y[rows], weights=weights)
        # As in LassoCV, a sparse table is centred through X_offset and so stays sparse.
        options = {"X_offset": centre, "X_scale": 1.0, "precompute": False, "check_input": False}
        options |= {"tol": 1e-3, "max_iter": 20_000}
        options["sample_weight"] = weights if np.ptp(weights) else None
        coef, centred = np.zeros(part.shape[1]), y[rows] - level
        for lam in lams:
            with config_context(skip_parameter_validation=True):
                coef = lasso_path(part, centred, alphas=[lam], coef_init=coef, **options)[1][:, 0]
            yield np.append(level - centre @ coef, coef)

    def error(fits: tuple[Floats, ...]) -> float:
        coef = np.column_stack(fits)
        fitted = (coef[0] + design @ coef[1:])[np.arange(len(y)), folds]
        return float(weight @ (y - fitted) ** 2)

    paths = [path(folds != fold, lams) for fold in range(folds.max() + 1)]
    best = lowest(map(error, zip(*paths, strict=True)))
    *_, coef = path(slice(None), lams[: best + 1])
    return coef, float(lams[best])

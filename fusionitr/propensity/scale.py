"""Every kind of outcome as one number a row, on the scale on which values are reported."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.bases import Features
from fusionitr.inputs.folds import make_folds
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.outcomes import default_horizon
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.censoring import kaplan_meier, restricted_outcome
from fusionitr.propensity.ridge import cross_validated_ridge, held_out

_SHORT = 0.25  # of the mean exposure


@dataclass(frozen=True)
class Scale:
    """The kind of outcome, the range of its mean, and about how far one event moves a row."""

    kind: str = "continuous"
    low: float = -np.inf
    high: float = np.inf
    unit: float = 0.0

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def horizon(self) -> float | None:
        return self.high if self.kind == "censored" else None

    def __str__(self) -> str:
        if self.kind == "censored":
            return f"mean survival times up to {self.high:g}"
        if self.kind == "count":
            return "rates for a unit of exposure"
        return "probabilities" if (self.low, self.high) == (0, 1) else "mean outcomes"

    def clip(self, values: Floats) -> Floats:
        return values if self.kind == "continuous" else np.clip(values, self.low, self.high)


def on_scale(trial: Trial, horizon: Any = None, augment: bool = True) -> tuple[Trial, Scale]:
    """The trial with a plain ``y`` whose mean is the mean, the rate or the restricted survival.

    ``horizon`` and ``augment`` are as in :func:`~.censoring.restricted_outcome`.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> counts = as_trial(np.eye(4), [2, 0, 3, 1], list("abab"), exposure=[1, 1, 2, 2])
    >>> rates, scale = on_scale(counts)
    >>> rates.y, scale.low
    (array([2. , 0. , 1.5, 0.5]), 0.0)
    """
    if trial.event is not None:
        horizon = default_horizon(trial) if horizon is None else horizon
        if not (isinstance(horizon, Real) and 0 < float(horizon) < np.inf):
            raise InputError(f"horizon must be a time above 0, but is {horizon!r}.")
        horizon = float(horizon)
        y = restricted_outcome(trial, horizon, augment)
        return replace(trial, y=y, event=None), Scale("censored", 0.0, horizon, horizon / 2)
    if horizon is not None:
        raise InputError("A horizon serves censored times, but event is not given.")
    if trial.exposure is not None:
        usual = float(np.average(trial.exposure, weights=trial.weight))
        y = _rates(trial, trial.exposure, usual)
        return replace(trial, y=y, exposure=None), Scale("count", 0.0, np.inf, 1 / usual)
    if trial.kind == "binary":
        low, high = float(trial.y.min()), float(trial.y.max())
        return trial, Scale("binary", low, high, high - low)
    return trial, Scale()


def unfollowed_shares(trial: Trial, horizon: float | None) -> Floats:
    """For each arm, the share of the horizon that its survivors spent after follow-up ended."""
    shares = np.zeros(trial.n_arms)
    if trial.event is not None and horizon is not None:
        for arm, rows in enumerate(rows_by_arm(trial.arm, trial.n_arms)):
            curve = kaplan_meier(trial.y[rows], trial.event[rows], trial.weight[rows])
            shares[arm] = curve.survival[-1] * max(1 - curve.times[-1] / horizon, 0)
    return shares


def _rates(trial: Trial, exposure: Floats, usual: float) -> Floats:
    """Counts over exposures. A short exposure is made up to length at the modelled rate.

    Otherwise one event on a patient's only day would outweigh the rest of the trial.
    """
    added = np.maximum(_SHORT * usual - exposure, 0)
    crude = replace(trial, y=trial.y / exposure, weight=trial.weight * exposure / usual)
    if not added.any():
        return crude.y
    folds = make_folds(trial, 5, 0)
    modelled = held_out(cross_validated_ridge(crude, Features.fit(trial), folds)[:-1], trial, folds)
    return np.asarray((trial.y + added * np.maximum(modelled, 0)) / (exposure + added))

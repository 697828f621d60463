"""Propensities, known or estimated."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.folds import as_generator, make_folds, shuffled_rows
from fusionitr.inputs.learners import FittedModel, chunks, fit_model, offers
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.balancing import balancing_weights
from fusionitr.propensity.confounders import confounding_features
from fusionitr.propensity.imbalance import LEVEL, Anova
from fusionitr.propensity.known import check_propensities
from fusionitr.propensity.logistic import ArmModel

FLOOR = 0.05
"""An estimate is raised to this share of 1/M, or of its arm's own share if that is smaller."""

_TRAINING_ENTRIES = 4_000_000  # rows times arms on which one logistic regression is trained


@dataclass(frozen=True, eq=False)
class Propensities:
    """The probability of the arm that each row received.

    Attributes
    ----------
    received : (n,) array
    source : str
        ``"known"``, ``"arm shares"``, ``"logistic regression"`` or the classifier's name.
    floor : float
        ``0.05 / M`` for a fitted model. Known propensities and shares are never clipped.
    n_clipped : int
        The rows that were raised to the floor.
    effective_sample_size : float
        The sum over arms of ``(sum w / p)^2 / sum(w / p^2)``; the total weight if the arms saw
        like patients.
    """

    received: Floats = field(repr=False)
    source: str
    floor: float
    n_clipped: int
    effective_sample_size: float

    def __str__(self) -> str:
        clipped = f", {self.n_clipped:,} rows raised to {self.floor:.2g}" if self.floor else ""
        return f"{self.source}{clipped}; effective sample size {self.effective_sample_size:,.0f}"


def estimate_propensity(
    trial: Trial, classifier: Any = None, cv: Any = 5, random_state: Any = None
) -> Propensities:
    """Return the trial's own propensities if it has them, and otherwise cross-fitted estimates.

    Its own are first checked, arm by arm, against who was treated.

    Parameters
    ----------
    classifier : scikit-learn classifier, optional
        It is fitted to the covariates and the arm codes. The default uses the arms'
        shares, unless the covariates differ between arms (at the 1% level) and a multinomial
        logistic regression on them, their squares and the steps, curves and products that differ
        between arms predicts held-out arms better.
    cv
        As in :func:`~fusionitr.inputs.folds.make_folds`.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> from fusionitr.inputs.trial import as_trial
    >>> data = make_scenario(1, 400, random_state=0)
    >>> print(estimate_propensity(as_trial(data.X, data.y, data.treatment), random_state=0))
    arm shares; effective sample size 400
    """
    if trial.propensity is not None:
        check_propensities(trial, trial.propensity)
        return _described(trial, trial.propensity, "known")
    if classifier is not None and not offers(classifier, "predict_proba"):
        raise InputError(f"A propensity model needs predict_proba, which {classifier!r} lacks.")
    share = (trial.arm_sizes / trial.weight.sum())[trial.arm]
    features = confounding_features(trial) if classifier is None else None
    if features is not None and Anova.of(trial, features).p_value > LEVEL:
        return _described(trial, share, "arm shares")
    rng = as_generator(random_state)
    estimate = _cross_fit(trial, classifier, features, make_folds(trial, cv, rng), rng)
    floor = FLOOR * np.minimum(share, 1 / trial.n_arms)
    received = np.maximum(estimate, floor)
    if classifier is None and trial.weight @ np.log(received / share) <= 0:
        return _described(trial, share, "arm shares")
    source = "logistic regression" if classifier is None else type(classifier).__name__
    clipped = int(np.count_nonzero(estimate < floor))
    return _described(trial, received, source, FLOOR / trial.n_arms, clipped)


def fold_propensity(
    trial: Trial, classifier: Any, folds: Ints, rng: np.random.Generator
) -> Propensities:
    """:func:`estimate_propensity` on folds that are already made for the trial's rows."""
    as_given = np.zeros(trial.n_given, dtype=np.intp)
    as_given[trial.rows] = folds
    return estimate_propensity(trial, classifier, as_given, rng)


def _described(
    trial: Trial, received: Floats, source: str, floor: float = 0.0, clipped: int = 0
) -> Propensities:
    size = float(balancing_weights(trial, received).sum())
    return Propensities(received, source, floor, clipped, size)


def _cross_fit(
    trial: Trial, classifier: Any, features: Features | None, folds: Ints, rng: np.random.Generator
) -> Floats:
    """Held-out probabilities of the received arm.

    A model supplies the ratio of an arm's probability to its share of the training rows. The
    shares themselves come from all rows, so that an arm absent from training keeps its share.
    """
    shares = trial.arm_sizes / trial.weight.sum()
    order = shuffled_rows(trial, rng)
    most = len(trial) if classifier is not None else _TRAINING_ENTRIES // min(trial.n_arms, 100)
    received = shares[trial.arm]
    for fold in range(folds.max() + 1):
        train = trial.take(order[folds[order] != fold][:most])
        seen = np.flatnonzero(train.arm_sizes)
        if len(seen) < 2:
            continue
        if features is not None:
            model: ArmModel | FittedModel = ArmModel(train, features)
        else:
            model = fit_model(classifier, train, train.arm, rng)
        correction = shares[seen] * train.weight.sum() / train.arm_sizes[seen]
        held_out = np.flatnonzero(folds == fold)
        for part in chunks(len(held_out), trial.n_arms + trial.X.shape[1]):
            rows = held_out[part]
            table = np.tile(shares, (len(rows), 1))
            table[:, seen] = model.predict_proba(trial.X[rows]) * correction
            received[rows] = table[np.arange(len(rows)), trial.arm[rows]] / table.sum(axis=1)
    return received

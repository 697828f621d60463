"""Censored times: the Kaplan-Meier curve, and an outcome that censoring does not bias."""

from dataclasses import dataclass, replace

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.folds import make_folds
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.confounders import confounding_features
from fusionitr.propensity.ridge import cross_validated_ridge, held_out

_GRID = 40  # times at which the expected survival of a censored patient is updated
_NEWTON_STEPS = 3
_LEAST_GAIN = 2.0  # in held-out log-likelihood, for a hazard to depend on the covariates


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """The chance of surviving past each distinct time, and the patients followed up to it."""

    times: Floats
    survival: Floats
    at_risk: Floats

    def mean(self, horizon: float) -> float:
        """The area under the curve up to the horizon. Past the last time, the curve is level."""
        edges = np.minimum(np.concatenate([[0], self.times, [horizon]]), horizon)
        return float(np.append(1, self.survival) @ np.diff(edges))


def kaplan_meier(time: Floats, event: Bools, weight: Floats | None = None) -> SurvivalCurve:
    """The product-limit estimate. A time that is censored at an event's is still at risk of it.

    Examples
    --------
    >>> curve = kaplan_meier(np.array([1.0, 2, 3, 4]), np.array([True, False, True, False]))
    >>> curve.survival, curve.mean(4)
    (array([0.75 , 0.75 , 0.375, 0.375]), 2.875)
    """
    weight = np.ones(len(time)) if weight is None else weight
    sets = _RiskSets.of(time, event, np.zeros(len(time), dtype=bool), weight)
    return SurvivalCurve(sets.times, sets.survival(np.ones(len(time))), sets.at_risk(1.0))


def restricted_outcome(trial: Trial, horizon: float, augment: bool = True) -> Floats:
    """One number a row, whose mean given covariates and arm is that of ``min(T, horizon)``.

    It is the doubly robust transformation of Rubin and van der Laan (2007). With ``Y`` the time
    seen up to the horizon, ``W(t)`` one over the chance of being followed until ``t``, and
    ``Q(t)`` the mean of ``min(T, horizon)`` for a patient who is alive at ``t``, it is

        W(Y) * (Y if that is complete, else Q(Y))  -  integral of Q dW over [0, Y)

    and is unbiased if either ``W`` or ``Q`` is right. Each comes from a Cox model with a baseline
    hazard for each arm. Without ``augment``, ``Q`` ignores the covariates. If ``W`` does too, each
    arm's mean is the area under its Kaplan-Meier curve. Single numbers may exceed the horizon.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> time, event = [1, 2, 3, 4] * 2, [1, 0, 1, 0] * 2
    >>> trial = as_trial(np.ones((8, 1)), time, list("aaaabbbb"), event=event)
    >>> float(restricted_outcome(trial, 4)[:4].mean().round(6))
    2.875
    """
    assert trial.event is not None
    time, early = np.minimum(trial.y, horizon), trial.y < horizon
    died, lost = early & trial.event, early & ~trial.event
    if not lost.any():
        return time
    arms = [rows for rows in rows_by_arm(trial.arm, trial.n_arms) if len(rows)]
    weight, nobody = trial.weight, np.zeros(len(trial), dtype=bool)
    deaths = [_RiskSets.of(time[r], died[r], nobody[r], weight[r]) for r in arms]
    losses = [_RiskSets.of(time[r], lost[r], ~lost[r], weight[r]) for r in arms]
    # The terms that tell lost patients from the others are those that censoring may depend on.
    features = confounding_features(replace(trial, arm=lost.astype(np.intp), treatments=[0, 1]))
    folds = make_folds(trial, 5, 0)
    loss_risk = _relative_risk(trial, features, folds, arms, losses)
    risk = _relative_risk(trial, features, folds, arms, deaths) if augment else np.ones(len(trial))
    outcome = np.empty(len(trial))
    for rows, death, loss in zip(arms, deaths, losses, strict=True):
        outcome[rows] = _transformed(death, risk[rows], loss, loss_risk[rows], horizon)
    return outcome


@dataclass(frozen=True)
class _RiskSets:
    """One arm's rows by distinct time, for one way of ending: the event, or censoring.

    A row that is ``gone`` left just before its own time, as an event precedes a tied censoring.
    """

    times: Floats
    position: Ints
    ended: Bools
    gone: Bools
    weight: Floats

    @classmethod
    def of(cls, time: Floats, ended: Bools, gone: Bools, weight: Floats) -> "_RiskSets":
        return cls(*np.unique(time, return_inverse=True), ended, gone, weight)

    def at_risk(self, risk: Floats | float) -> Floats:
        """The total weighted risk at each time."""
        last = np.bincount(self.position + 1 - self.gone, self.weight * risk, len(self.times) + 1)
        return np.cumsum(last[:0:-1], dtype=float)[::-1]

    def hazard(self, risk: Floats | float) -> Floats:
        """Breslow's estimate of the baseline hazard at each time."""
        ended = np.bincount(self.position, self.weight * self.ended)
        return np.divide(ended, self.at_risk(risk), out=np.zeros(len(ended)), where=ended > 0)

    def survival(self, risk: Floats) -> Floats:
        """The baseline survival past each time; Kaplan and Meier's if all risks are 1."""
        crude = self.hazard(1.0)
        power = np.divide(self.hazard(risk), crude, out=np.zeros(len(crude)), where=crude > 0)
        return np.cumprod(np.maximum(1 - crude, 0) ** power)

    def expected(self, risk: Floats) -> Floats:
        """Each row's cumulative hazard over the time that it was at risk."""
        return risk * np.append(0, np.cumsum(self.hazard(risk)))[self.position + 1 - self.gone]


def _relative_risk(
    trial: Trial, features: Features, folds: Ints, arms: list[Ints], sets: list[_RiskSets]
) -> Floats:
    """Each row's held-out hazard ratio, under a ridge Cox model with slopes that vary by arm.

    Given the baseline hazards, the likelihood is Poisson, and a Newton step is a weighted ridge.
    """
    score, expected, ended = np.zeros((3, len(trial)))
    for rows, own in zip(arms, sets, strict=True):
        ended[rows] = own.ended
    for step in range(_NEWTON_STEPS):
        for rows, own in zip(arms, sets, strict=True):
            expected[rows] = np.maximum(own.expected(np.exp(score[rows])), 1e-12)
        working = replace(trial, y=score + ended / expected - 1, weight=trial.weight * expected)
        *fits, whole = cross_validated_ridge(working, features, folds)
        unseen = np.clip(held_out(fits, trial, folds), score - 2, score + 2)
        if step == 0 and working.weight @ (unseen * (working.y - unseen / 2)) < _LEAST_GAIN:
            return np.ones(len(trial))
        score = np.clip(whole.under(trial.X, trial.arm), score - 2, score + 2)
    return np.exp(unseen)


def _transformed(
    death: _RiskSets, risk: Floats, loss: _RiskSets, loss_risk: Floats, horizon: float
) -> Floats:
    """The transformation in one arm. ``Q`` is a step function, so the integral is a sum."""
    times, n = death.times, len(risk)
    starts = np.unique(np.linspace(0, len(times) - 1, _GRID).round().astype(np.intp))
    edges, hazard = np.append(times[starts], horizon), np.cumsum(death.hazard(risk))
    halfway = hazard[np.searchsorted(times, (edges[:-1] + edges[1:]) / 2, "right") - 1]
    followed = np.append(1, loss.survival(loss_risk))  # up to each time, but not past it
    least = min(death.weight.min(), 1) / death.weight.sum()
    outcome = np.empty(n)
    for part in chunks(n, len(starts)):
        position, power = death.position[part], loss_risk[part, None]
        alive, midway = (
            np.exp(-np.minimum(risk[part, None] * h, 600)) for h in (hazard[starts], halfway)
        )
        area = np.cumsum((midway * np.diff(edges))[:, ::-1], axis=1)[:, ::-1]
        Q = edges[:-1] + area / alive
        reached = followed[np.minimum(position[:, None], np.append(starts, len(times)))]
        W = 1 / np.maximum(reached**power, least)
        own = Q[np.arange(len(Q)), np.searchsorted(starts, position, "right") - 1]
        last = np.where(loss.ended[part], own, times[position])
        outcome[part] = W[:, -1] * last - np.einsum("ik,ik->i", Q, np.diff(W))
    return outcome

"""The three estimators of a rule's value, with standard errors from their influence functions.

With ``r = P(rule gives the arm received) / propensity``, ``m`` an outcome model and means taken
under the row weights, they are

    "ipw"          mean(r y)
    "normalised"   mean(r y) / mean(r)
    "dr"           mean(m(x, rule) + r (y - m(x, arm received)))
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from fusionitr.evaluation.results import Estimate
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.scale import Scale

_FEWEST, _FEW = 1.5, 10  # effective subjects: for any interval, and for a variance of their own


@dataclass(frozen=True)
class Linearised:
    """An estimate whose error is, to first order, the mean of ``influence`` over the rows.

    ``noise`` is the part of the influence that comes from the outcomes of the rule's followers.
    """

    estimate: float
    influence: Floats
    noise: Floats
    ratio: Floats

    def __sub__(self, other: "Linearised") -> "Linearised":
        return Linearised(
            self.estimate - other.estimate,
            self.influence - other.influence,
            self.noise - other.noise,
            np.abs(self.ratio - other.ratio),
        )


def linearise(
    trial: Trial, method: str, ratio: Floats, modelled: Floats, residual: Floats, shares: bool
) -> Linearised:
    """Estimate a value from ``r``, ``m(x, rule)`` and ``y - m(x, arm received)``.

    The weighting methods have ``m = 0``. ``shares`` says that the propensities are the arms'
    observed shares, which removes the variance due to the arms' sizes.
    """
    weight = trial.weight / trial.weight.sum()
    if not ratio.any():
        return Linearised(np.nan, ratio, ratio, ratio)
    if method == "normalised":
        estimate = (weight @ (ratio * residual)) / (weight @ ratio)
        weighted = ratio * (residual - estimate) / (weight @ ratio)
        # The estimate leans towards the few rows that made it, so their residuals are too small.
        size = effective_size(trial, ratio)
        weighted *= np.sqrt(size / max(size - 1, 1))
    else:
        weighted = ratio * residual
        estimate = weight @ (modelled + weighted)
    if shares:
        weighted -= (np.bincount(trial.arm, trial.weight * weighted) / trial.arm_sizes)[trial.arm]
    influence = modelled + weighted
    noise = ratio * (residual - (weight @ (ratio * residual)) / (weight @ ratio))
    return Linearised(float(estimate), influence - weight @ influence, noise, ratio)


def effective_size(trial: Trial, ratio: Floats) -> float:
    """Kish's ``(sum r)^2 / sum(r^2)`` over the subjects."""
    squares = _sum_of_squares(trial, ratio)
    return float((trial.weight @ ratio) ** 2 / squares) if squares else 0.0


def summarise(
    trial: Trial, found: Linearised, level: float, what: str, extra: Floats | None = None
) -> Estimate:
    """Add the standard error and a t interval, with the effective size less 1 degrees of freedom.

    ``what`` names what the rows with a positive ratio followed, for the reason. The variance of
    the mean of ``extra`` is added.
    """
    if np.isnan(found.estimate):
        return Estimate(level=level, reason=f"no row received {what}")
    if not (found.ratio.any() or found.influence.any()):  # a rule less itself
        return Estimate(found.estimate, 0.0, found.estimate, found.estimate, level)
    size = effective_size(trial, found.ratio)
    if size < _FEWEST:
        reason = "it rests on an effective sample of one subject at most"
        return Estimate(found.estimate, level=level, reason=reason)
    total = trial.weight.sum()
    subjects = total if trial.subject is None else trial.subject.max() + 1
    squares = sum(_sum_of_squares(trial, v) for v in (found.influence, extra) if v is not None)
    variance = squares / total**2 * subjects / (subjects - 1)
    error = float(np.sqrt(variance))
    margin = error * float(stdtrit(size - 1, (1 + level) / 2))
    return Estimate(found.estimate, error, found.estimate - margin, found.estimate + margin, level)


def within_range(found: Estimate, scale: Scale, size: float) -> Estimate:
    """For an outcome with bounds, the estimate inside them and a score interval.

    The interval holds the means ``p`` with ``(estimate - p)^2 <= t^2 phi p (1 - p / range)``,
    measured from the lower bound. That is Wilson's for a probability, and Poisson's for a rate.
    ``phi`` reproduces the standard error, with one event added among the ``size`` effective
    patients, so that a rule whose followers had no events still has an interval.

    >>> interval = within_range(Estimate(0.1, 0.03, 0.0412, 0.1588), Scale("binary", 0, 1, 1), 100)
    >>> round(interval.lower, 3), round(interval.upper, 3)
    (0.055, 0.175)
    """
    if scale.kind == "continuous" or not found.defined:
        return found
    estimate = min(max(found.estimate, scale.low), scale.high)
    if found.reason:
        return replace(found, estimate=estimate)
    p, width, event = estimate - scale.low, scale.width, scale.unit / size
    phi = (found.standard_error**2 + event**2) / (p * (1 - p / width) + event)
    k = phi * float(stdtrit(size - 1, (1 + found.level) / 2)) ** 2
    margin = np.sqrt(k * p * (1 - p / width) + k**2 / 4)
    ends = scale.low + (p + k / 2 + np.array([-margin, margin])) / (1 + k / width)
    lower, upper = np.clip(ends, [scale.low, estimate], [estimate, scale.high]).tolist()
    return replace(found, estimate=estimate, lower=lower, upper=upper)


def summarise_gain(
    trial: Trial,
    better: Linearised,
    worse: Linearised,
    apart: float,
    level: float,
    scale: Scale,
    extra: Floats | None = None,
) -> Estimate:
    """The paired difference of two rules that disagree on the share ``apart`` of the patients.

    If few of those followed either rule, their own spread says little, so the standard error is at
    least what the noise of all followers implies. For an outcome with bounds, the interval allows
    for one more event among them.
    """
    paired = better - worse
    gain, size = summarise(trial, paired, level, "", extra), effective_size(trial, paired.ratio)
    followers = min(effective_size(trial, found.ratio) for found in (better, worse))
    if apart == 0 or followers < _FEWEST:
        return gain
    error = gain.standard_error
    if size < _FEW:
        noise = sum(_sum_of_squares(trial, found.noise) for found in (better, worse))
        error, size = np.fmax(error, np.sqrt(apart * noise) / trial.weight.sum()), followers
    event = scale.unit / followers * min(np.sqrt(apart * followers), 1)
    margin, width = np.hypot(error, event) * stdtrit(size - 1, (1 + level) / 2), scale.width
    estimate, lower, upper = np.clip(
        gain.estimate + np.array([0, -margin, margin]), -width, width
    ).tolist()
    return Estimate(estimate, float(error), lower, upper, level)


def _sum_of_squares(trial: Trial, values: Floats) -> float:
    """Of the subjects' totals. Without subjects, a row of weight w is w independent patients."""
    if trial.subject is None:
        return float(trial.weight @ values**2)
    return float(np.sum(np.bincount(trial.subject, trial.weight * values) ** 2))

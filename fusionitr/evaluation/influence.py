"""Standard errors and intervals of a rule's value, from its influence function."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from fusionitr.evaluation.results import Estimate
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.estimators import Linearised, effective_size, sum_of_powers
from fusionitr.propensity.scale import Scale

_FEWEST, _FEW = 1.5, 10  # effective subjects: for any interval, and for a variance of their own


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
    squares = sum(sum_of_powers(trial, v) for v in (found.influence, extra) if v is not None)
    variance = squares / total**2 * subjects / (subjects - 1)
    error = float(np.sqrt(variance))
    margin = error * float(stdtrit(size - 1, (1 + level) / 2))
    return Estimate(found.estimate, error, found.estimate - margin, found.estimate + margin, level)


def summarise_value(
    trial: Trial,
    found: Linearised,
    level: float,
    what: str,
    scale: Scale,
    extra: Floats | None = None,
) -> Estimate:
    """As :func:`summarise`, with an interval that suits the outcome's scale.

    A rate has no upper bound to tie its variance to its mean, and a few large counts may settle
    that variance. So its degrees of freedom are at most Satterthwaite's.
    """
    size = effective_size(trial, found.ratio)
    freedom = size - 1
    if scale.kind == "count" and (fourths := sum_of_powers(trial, found.influence, 4)) > 0:
        freedom = min(freedom, 2 * sum_of_powers(trial, found.influence) ** 2 / fourths)
    return _within_range(summarise(trial, found, level, what, extra), scale, size, freedom)


def _within_range(found: Estimate, scale: Scale, size: float, freedom: float) -> Estimate:
    """For an outcome with bounds, the estimate inside them and a score interval.

    The interval holds the means ``p`` with ``(estimate - p)^2 <= t^2 phi p (1 - p / range)``,
    measured from the lower bound. That is Wilson's for a probability, and Poisson's for a rate.
    ``phi`` reproduces the standard error, with one event added among the ``size`` effective
    patients, so that a rule whose followers had no events still has an interval.

    >>> interval = _within_range(Estimate(0.1, 0.03), Scale("binary", 0, 1, 1), 100, 99)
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
    k = phi * float(stdtrit(freedom, (1 + found.level) / 2)) ** 2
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
        noise = sum(sum_of_powers(trial, found.noise) for found in (better, worse))
        error, size = np.fmax(error, np.sqrt(apart * noise) / trial.weight.sum()), followers
    event = scale.unit / followers * min(np.sqrt(apart * followers), 1)
    margin, width = np.hypot(error, event) * stdtrit(size - 1, (1 + level) / 2), scale.width
    estimate, lower, upper = np.clip(
        gain.estimate + np.array([0, -margin, margin]), -width, width
    ).tolist()
    return Estimate(estimate, float(error), lower, upper, level)

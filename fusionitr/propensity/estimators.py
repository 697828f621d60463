"""The three estimators of a rule's value, with their influence functions.

With ``r = P(rule gives the arm received) / propensity``, ``m`` an outcome model and means taken
under the row weights, they are

    "ipw"          mean(r y)
    "normalised"   mean(r y) / mean(r)
    "dr"           mean(m(x, rule) + r (y - m(x, arm received)))
"""

from dataclasses import dataclass

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.trial import Trial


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
    squares = sum_of_powers(trial, ratio)
    return float((trial.weight @ ratio) ** 2 / squares) if squares else 0.0


def sum_of_powers(trial: Trial, values: Floats, power: int = 2) -> float:
    """Of the subjects' totals. Without subjects, a row of weight w is w independent patients."""
    if trial.subject is None:
        return float(trial.weight @ values**power)
    return float(np.sum(np.bincount(trial.subject, trial.weight * values) ** power))

"""Outcomes that are not a mean plus noise: responses, counts and censored times.

Each turns a world's linear predictor ``eta`` into true means, and into the columns that a trial
would record. A larger ``eta`` always gives a larger mean.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import expit, gamma, gammainc

from fusionitr.inputs.arrays import Floats, Ints


class Outcome(Protocol):
    """What a :class:`World` needs of its outcome. ``arm`` holds positions, from 0."""

    def mean(self, eta: Floats, arm: Ints) -> Floats:
        """The expected outcome, on the scale on which rules are valued."""

    def draw(self, rng: np.random.Generator, eta: Floats, arm: Ints) -> dict[str, Any]:
        """``y`` and, where there is one, ``event`` or ``exposure``."""


@dataclass(frozen=True)
class Binary:
    """A response, with log odds ``eta``. Its mean is a probability.

    >>> Binary().mean(np.log([3.0]), np.array([0]))
    array([0.75])
    """

    def mean(self, eta: Floats, arm: Ints) -> Floats:
        return np.asarray(expit(eta))

    def draw(self, rng: np.random.Generator, eta: Floats, arm: Ints) -> dict[str, Any]:
        return {"y": (rng.random(len(eta)) < self.mean(eta, arm)).astype(float)}


@dataclass(frozen=True)
class Counts:
    """A count with expectation ``mu = exposure * exp(eta)``. Its mean is the rate, ``exp(eta)``.

    Attributes
    ----------
    dispersion : float
        The variance is ``mu + dispersion * mu**2``: Poisson at 0, negative binomial above.
    exposure : pair of floats
        Each patient's exposure is uniform between these.
    """

    dispersion: float = 0.0
    exposure: tuple[float, float] = (0.5, 2.0)

    def mean(self, eta: Floats, arm: Ints) -> Floats:
        return np.exp(eta)

    def draw(self, rng: np.random.Generator, eta: Floats, arm: Ints) -> dict[str, Any]:
        exposure = rng.uniform(*self.exposure, len(eta))
        expected = exposure * self.mean(eta, arm)
        if self.dispersion:
            expected = rng.gamma(1 / self.dispersion, self.dispersion * expected)
        return {"y": rng.poisson(expected).astype(float), "exposure": exposure}


@dataclass(frozen=True, eq=False)
class Survival:
    """A censored Weibull time: ``S(t) = exp(-exp(-eta) * t**shape)``.

    Its mean is the mean survival up to the horizon, the integral of ``S`` from 0.

    Attributes
    ----------
    horizon : float
    shape : float or (M,) array
        With one shape, hazards are proportional and ``-eta`` is the log hazard ratio. With one
        for each arm, they cross.
    dropout : float or (M,) array
        The rate at which patients are lost, overall or in each arm.
    follow_up : float
        The time at which everyone still alive is censored.

    Examples
    --------
    >>> Survival(horizon=1.0).mean(np.array([0.0]), np.array([0])).round(3)  # 1 - 1/e
    array([0.632])
    """

    horizon: float
    shape: float | Floats = 1.0
    dropout: float | Floats = 0.0
    follow_up: float = np.inf

    def mean(self, eta: Floats, arm: Ints) -> Floats:
        shape = _of_arm(self.shape, arm)
        reached = gammainc(1 / shape, np.exp(-eta) * self.horizon**shape)
        return np.asarray(np.exp(eta / shape) * gamma(1 + 1 / shape) * reached)

    def draw(self, rng: np.random.Generator, eta: Floats, arm: Ints) -> dict[str, Any]:
        death, loss = rng.standard_exponential((2, len(eta)))
        time = (np.exp(eta) * death) ** (1 / _of_arm(self.shape, arm))
        with np.errstate(divide="ignore"):
            end = np.minimum(loss / _of_arm(self.dropout, arm), self.follow_up)
        return {"y": np.minimum(time, end), "event": time <= end}


def _of_arm(values: float | Floats, arm: Ints) -> Floats:
    return np.asarray(np.asarray(values)[arm] if np.ndim(values) else values)

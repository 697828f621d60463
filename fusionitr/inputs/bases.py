"""What the default models of the propensity, the outcome and censoring are linear in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial

MOST_SQUARED = 200  # with more columns than this, their squares and products are left out
_LEVELS = ndtr(np.linspace(-2.5, 2.5, 11))


class Ramp(NamedTuple):
    """A term that rises from -1 to 1 as a column goes from ``low`` to ``high``.

    Between two neighbouring values it is a step. Ramps laid end to end make a linear spline.
    """

    column: int
    low: float
    high: float

    def __call__(self, X: Floats) -> Floats:
        return np.interp(X[:, self.column], (self.low, self.high), (-1.0, 1.0))


@dataclass(frozen=True)
class Features:
    """Standardised covariates, cut off where an outlier would dominate, and terms made of them.

    The columns are the covariates, the ramps, the covariates' squares, and the products of
    ``pairs`` of the first two kinds.
    """

    mean: Floats
    inverse_scale: Floats
    ramps: tuple[Ramp, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()

    @classmethod
    def fit(cls, trial: Trial) -> "Features":
        weight = trial.weight / trial.weight.sum()
        parts = list(chunks(*trial.X.shape))
        # Measured from one row, a constant column has a variance of exactly 0.
        mean = trial.X[0] + sum(weight[rows] @ (trial.X[rows] - trial.X[0]) for rows in parts)
        scale = np.sqrt(sum(weight[rows] @ (trial.X[rows] - mean) ** 2 for rows in parts))
        return cls(mean, np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0))

    def __call__(self, X: Floats) -> Floats:
        terms = self.terms(X)
        if X.shape[1] > MOST_SQUARED:
            return terms
        products = (terms[:, j] * terms[:, k] for j, k in self.pairs)
        return np.column_stack([terms, terms[:, : X.shape[1]] ** 2 - 1, *products])

    def terms(self, X: Floats) -> Floats:
        """The standardised covariates and the ramps."""
        Z = np.clip((X - self.mean) * self.inverse_scale, -4, 4)
        return np.column_stack([Z, *(ramp(X) for ramp in self.ramps)]) if self.ramps else Z


def knots_of(x: Floats, weight: Floats) -> Floats:
    """The extremes of ``x``, and its distinct quantiles at evenly spaced normal scores.

    They crowd where a skewed covariate does, and still reach into its tails.

    >>> knots_of(np.arange(1.0, 101), np.ones(100))
    array([  1.,   3.,   7.,  16.,  31.,  50.,  70.,  85.,  94.,  98., 100.])
    """
    order = np.argsort(x)
    below = np.cumsum(weight[order])
    return np.unique(x[order[[0, *np.searchsorted(below, _LEVELS * below[-1]), -1]]])

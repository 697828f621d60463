"""Tail probabilities and critical values that allow for many comparisons."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fusionitr.inputs.arrays import Floats

_GRID = np.linspace(0, 12, 301)
_FACTOR = np.linspace(-7, 7, 141)
_MOST_LOADING = 0.997  # beyond it, the integrand is too sharp for those steps
_LOGITS = np.linspace(-30, 14, 111)  # of the quantiles at which a chi distribution is sampled


def hotelling_tail(wald: Floats, k: int, df: Floats, dimensions: int) -> Floats:
    """The chance of so large a Wald statistic for k estimates, were it the largest in a space.

    With ``dimensions = k`` this is Hotelling's test, and with more it is Scheffé's (1953), in the
    form that Brown and Forsythe (1974) give for unequal variances.
    """
    left = df - k + 1
    ratio = wald * left / df / dimensions
    return np.where(left > 0, special.fdtrc(dimensions, np.maximum(left, 1e-9), ratio), 1.0)


def hotelling_critical(alpha: float, k: int, df: Floats, dimensions: int) -> Floats:
    """The square root of the Wald statistic whose :func:`hotelling_tail` is ``alpha``."""
    left = df - k + 1
    beta = special.betaincinv(np.maximum(left, 1e-9) / 2, dimensions / 2, alpha)
    with np.errstate(divide="ignore", over="ignore"):
        return np.where((left > 0) & (alpha > 0), np.sqrt(df * (1 / beta - 1)), np.inf)


@dataclass(frozen=True)
class AnyTwoGroups:
    """The largest Wald statistic, for k coefficients, over all pairs of disjoint sets of M arms.

    Its tail is at most Scheffé's, in ``(M - 1) k`` dimensions, and at most Bonferroni's, over
    the ``(3^M - 2^(M+1) + 1) / 2`` pairs. The smaller bound is used. ``share`` is the part of the
    error rate that this family is given.

    Examples
    --------
    >>> [AnyTwoGroups(m, 1).critical(0.05, np.array(1e6)).round(2).item() for m in (2, 3, 10)]
    [1.96, 2.45, 4.11]
    """

    arms: int
    k: int
    share: float = 1.0

    def p_value(self, wald: Floats, df: Floats) -> Floats:
        scheffe = hotelling_tail(wald, self.k, df, (self.arms - 1) * self.k)
        single = np.maximum(hotelling_tail(wald, self.k, df, self.k), np.finfo(float).tiny)
        bonferroni = np.exp(np.minimum(np.log(single) + self._log_pairs, 0))
        return np.asarray(np.minimum(np.minimum(scheffe, bonferroni) / self.share, 1))

    def critical(self, alpha: float, df: Floats) -> Floats:
        """How many standard errors an interval reaches on either side."""
        alpha *= self.share
        scheffe = hotelling_critical(alpha, self.k, df, (self.arms - 1) * self.k)
        single = alpha * np.exp(-self._log_pairs)
        return np.asarray(np.fmin(scheffe, hotelling_critical(single, self.k, df, self.k)))

    @property
    def _log_pairs(self) -> float:
        rest = 3.0**-self.arms - 2 * (2 / 3) ** self.arms
        return float(self.arms * np.log(3) + np.log1p(rest) - np.log(2))


class LargestT:
    """The largest ``|t|`` of several, with correlations ``loadings[i] * loadings[j]``.

    This is Dunnett's (1955) distribution. Given the common factor ``u``, the numerators are
    independent, so for normal statistics

        P(max |z| < x) = E prod_i [Phi((x - l_i u) / r_i) - Phi((-x - l_i u) / r_i)]

    with ``r_i = sqrt(1 - l_i^2)``. That is tabulated, and averaged over the standard error's chi
    distribution.

    Examples
    --------
    >>> LargestT(np.full(3, np.sqrt(0.5))).critical(0.05, np.array([20.0])).round(2)
    array([2.54])
    """

    def __init__(self, loadings: Floats) -> None:
        loadings, density = np.minimum(loadings, _MOST_LOADING), np.exp(-(_FACTOR**2) / 2)
        inside = np.ones((len(_GRID), len(_FACTOR)))
        for loading, count in zip(*np.unique(loadings, return_counts=True), strict=True):
            beyond = special.ndtr((loading * _FACTOR - _GRID[:, None]) / np.sqrt(1 - loading**2))
            inside *= np.maximum(1 - beyond - beyond[:, ::-1], 0) ** count
        tail = (1 - inside) @ density / density.sum()
        self._log_tail = np.log(np.maximum(tail, 2 * special.ndtr(-_GRID)))

    def p_value(self, t: Floats, df: Floats) -> Floats:
        return self._tail(np.abs(t), _chi(df))

    def critical(self, alpha: float, df: Floats) -> Floats:
        """By bisection on the logarithm."""
        chi, (low, high) = _chi(df), np.outer([-10.0, 20.0], np.ones(len(df)))
        for _ in range(30):
            middle = (low + high) / 2
            short = self._tail(np.exp(middle), chi) > alpha
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.asarray(np.exp(high))

    def _tail(self, t: Floats, chi: Floats) -> Floats:
        density = special.expit(_LOGITS) * special.expit(-_LOGITS)
        tails = np.exp(np.interp(t[:, None] * chi, _GRID, self._log_tail))
        return np.asarray(tails @ density / density.sum())


def _chi(df: Floats) -> Floats:
    """For each number of degrees of freedom, quantiles of a standard error over its true value."""
    half = df[:, None] / 2
    return np.asarray(np.sqrt(special.gammaincinv(half, special.expit(_LOGITS)) / half))

"""How large a t statistic must be, at one look or at any number of looks.

Each boundary takes Welch's degrees of freedom ``v`` and the size ``m = 1 / (1 / n1 + 1 / n2)`` of
a comparison between two cells. Its ``p_value`` and ``critical`` are inverse to each other.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

from fusionitr.inputs.arrays import Floats

EFFECT = 0.5
"""The difference, in standard deviations, for which the confidence sequence is tightest."""


class EveryLook:
    """A confidence sequence: the sequential t test with a normal mixture over the effect.

    With ``r = 1 + m * EFFECT**2``, the Bayes factor against no difference is::

        B = ((1 + t**2 / v) / (1 + t**2 / (v * r))) ** ((v + 1) / 2) / sqrt(r)

    For normal outcomes with one unknown variance it is a martingale with mean 1, so by Ville's
    inequality it ever reaches ``1 / alpha`` with chance at most alpha.

    >>> EveryLook().critical(0.05, freedom=np.array([4, 200]), size=np.array([1.5, 50])).round(2)
    array([ inf, 3.08])
    """

    def p_value(self, t: Floats, freedom: Floats, size: Floats) -> Floats:
        """``1 / B``."""
        r, ratio = 1 + size * EFFECT**2, t**2 / freedom
        return np.sqrt(r) * np.exp((freedom + 1) / 2 * (np.log1p(ratio / r) - np.log1p(ratio)))

    def critical(self, alpha: float, freedom: Floats, size: Floats) -> Floats:
        """The t at which ``B = 1 / alpha``; infinite while the outcomes are too few for any."""
        r = 1 + size * EFFECT**2
        gap = -np.expm1(np.log(alpha**2 / r) / (freedom + 1))
        with np.errstate(divide="ignore"):
            return np.sqrt(freedom * gap / np.maximum(1 - gap - 1 / r, 0))


class OneLook:
    """Student's t, for a single analysis at a size that was fixed beforehand."""

    def p_value(self, t: Floats, freedom: Floats, size: Floats) -> Floats:
        return 2 * stdtr(freedom, -np.abs(t))

    def critical(self, alpha: float, freedom: Floats, size: Floats) -> Floats:
        return -stdtrit(freedom, alpha / 2)

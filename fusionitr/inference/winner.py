"""The estimate of an arm that was picked because it came first."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from fusionitr.inputs.arrays import Floats


def after_picking(
    merits: Floats, covariance: Floats, contrast: Floats, reach: float, alpha: float
) -> tuple[float, float, float]:
    """An estimate and an interval for ``contrast @ merits``, given which merit is the largest.

    This is the hybrid method of Andrews, Kitagawa and McCloskey (2019). Given the winner, and the
    part of the merits that is independent of it, the contrast is a normal variable truncated to
    where that winner wins. It is truncated further to within ``reach`` standard errors of its
    mean, which must hold for every possible winner at level ``alpha / 10``: without that, a near
    tie gives an endless interval. The estimate is the mean whose median is the value seen.

    Examples
    --------
    A clear winner keeps its estimate, and a narrow one loses part of it.

    >>> for second in (-9.0, -0.5):
    ...     found = after_picking(np.array([0, second]), np.eye(2), np.array([1, 0]), 3.0, 0.05)
    ...     print(np.round(found, 1) + 0.0)
    [ 0. -2.  2.]
    [-1.1 -3.   1.9]
    """
    best, seen = merits.argmax(), float(contrast @ merits)
    error = float(np.sqrt(contrast @ covariance @ contrast))
    pull = covariance @ contrast / error  # how the merits move with one standard error of it
    lead, gain = merits[best] - merits, pull[best] - pull
    lowest = np.max(-lead[gain > 0] / gain[gain > 0], initial=-np.inf)
    highest = np.min(-lead[gain < 0] / gain[gain < 0], initial=np.inf)

    def excess(shift: float, chance: float) -> float:
        """The chance of a smaller contrast, if its mean is this many errors above that seen."""
        low, high = max(lowest - shift, -reach), min(highest - shift, reach)
        return _between(low, -shift) / _between(low, high) - chance

    def mean_at(chance: float) -> float:
        edge = reach - 1e-6
        if excess(-edge, chance) * excess(edge, chance) >= 0:  # an exact tie
            return seen + error * reach * float(np.sign(excess(0, chance)))
        return seen + error * float(brentq(excess, -edge, edge, args=(chance,)))

    tail = (alpha - alpha / 10) / (1 - alpha / 10) / 2
    return mean_at(0.5), mean_at(1 - tail), mean_at(tail)


def _between(low: float, high: float) -> float:
    return float(ndtr(high) - ndtr(low))

"""Huber's loss, for an outcome with outliers."""

from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.base import Loss
from fusionitr.losses.span import Span

EFFICIENT = 1.345
"""The threshold, in standard deviations, that keeps 95% efficiency under normal errors."""
NORMAL_MAD = 0.6744897501960817


class Huber(Loss):
    """Least squares for residuals ``r = y - eta`` up to ``delta``, and linear beyond::

        (1 / n) sum_i w[i] * (r[i]**2 / 2  if |r[i]| <= delta,  else delta * (|r[i]| - delta / 2))

    The arguments are those of :class:`Loss`, and:

    Parameters
    ----------
    delta : float, optional
        In the units of ``y``. The default is 1.345 standard deviations of the residuals of one
        robust fit for all arms, estimated by their median absolute value.

    Examples
    --------
    >>> Huber(np.ones((2, 1)), [1.0, 10.0], treatment=["a", "b"], delta=2).value([[0.0], [0.0]])
    9.25
    """

    coercive, minimum = True, 0.0

    def __init__(self, *data: Any, delta: Any = None, **named: Any) -> None:
        super().__init__(*data, **named)
        if delta is not None and not (isinstance(delta, Real) and 0 < float(delta) < np.inf):
            raise InputError(f"delta must be a finite number above 0, not {delta!r}.")
        self.delta = self._default_delta() if delta is None else float(delta)

    def expression(self, eta: cp.Expression) -> cp.Expression:
        return self.delta**2 / 2 * self.share @ cp.huber((self.y - eta) / self.delta)

    def evaluate(self, eta: Floats) -> float:
        size = abs(self.y - eta)
        inner = np.minimum(size, self.delta)
        return float(self.share @ (inner * (size - inner / 2)))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        error = eta - self.y
        clipped = error.clip(-self.delta, self.delta)
        return self.share * clipped, self.share * (clipped == error)

    def _default_delta(self) -> float:
        """Alternate between the scale and a step of Huber's regression on winsorised residuals.

        Where most rows can be fitted exactly, the median falls to 0, and the mean stands in.
        """
        span = Span(np.column_stack([self.X, self.shared]), self.share)
        residuals, delta = span.residuals(self.y), np.inf
        mean, size = float(self.share @ abs(residuals)), float(self.share @ abs(self.y))
        for _ in range(100):
            median = np.quantile(abs(residuals), 0.5, weights=self.frequency, method="inverted_cdf")
            delta, last = EFFICIENT * float(median) / NORMAL_MAD, delta
            if delta <= 1e-13 * size:
                break
            if abs(delta - last) <= 1e-3 * delta:
                return delta
            residuals -= span.basis @ span.coordinates(residuals.clip(-delta, delta))
        return EFFICIENT * max(mean, 1e-10 * size) or 1.0

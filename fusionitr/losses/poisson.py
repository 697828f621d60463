"""The Poisson loss, for counts."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import gammaln

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.base import Loss


class Poisson(Loss):
    """The mean negative log-likelihood of counts with means ``mu = exp(eta + offset)``::

        (1 / n) sum_i w[i] * (mu[i] - y[i] * log(mu[i]) + log(y[i]!))

    The arguments are those of :class:`Loss`, and:

    Parameters
    ----------
    offset : (n,) array, optional
        The logarithm of each row's exposure.

    Examples
    --------
    >>> loss = Poisson(np.ones((2, 1)), [0, 1], treatment=["a", "b"], offset=np.log([3, 1]))
    >>> round(loss.value([[0.0], [0.0]]), 4)
    2.0
    """

    def __init__(self, *data: Any, offset: Any = None, **named: Any) -> None:
        super().__init__(*data, **named)
        self.offset = 0 * self.y if offset is None else self.per_row(offset, "offset")
        if negative := np.count_nonzero(self.y < 0):
            raise InputError(
                f"The Poisson loss needs counts, but y is negative in {negative} rows."
            )
        if (largest := abs(self.offset).max()) > 300:
            raise InputError(f"offset is the log of the exposure, but its size is {largest:g}.")
        # The formulas are in log(mu / count), so that large counts cancel before they are summed.
        self._count = np.where(self.y > 0, self.y, 1.0)
        self._shift = self.offset - np.log(self._count)
        self._expected, self._observed = self.share * self._count, self.share * self.y
        self._saturated = float(
            self.share @ (self.y * (1 - np.log(self._count)) + gammaln(self.y + 1))
        )

    def expression(self, eta: cp.Expression) -> cp.Expression:
        ratio = eta + self._shift
        constant = self._saturated - self._observed.sum()
        return self._expected @ cp.exp(ratio) - self._observed @ ratio + constant

    def evaluate(self, eta: Floats) -> float:
        ratio = eta + self._shift
        excess = self._expected * np.exp(ratio) - self._observed * (1 + ratio)
        return float(excess.sum()) + self._saturated

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        expected = self._expected * np.exp(eta + self._shift)
        return expected - self._observed, expected

    @cached_property
    def minimum(self) -> float:
        return self._saturated

    def guess(self) -> Floats:
        return np.log(self.y + ((self.share @ self.y).clip(max=1) / 2 or 0.5)) - self.offset

    @staticmethod
    def inverse_link(eta: Floats) -> Floats:
        """The mean count for a unit of exposure."""
        return np.exp(eta)

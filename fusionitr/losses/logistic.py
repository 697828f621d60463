"""The logistic loss, for an outcome that is 0 or 1."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import expit

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.base import Loss


class Logistic(Loss):
    """The mean negative log-likelihood of logistic regression::

        (1 / n) sum_i w[i] * (log(1 + exp(eta[i])) - y[i] * eta[i])

    The arguments are those of :class:`Loss`. ``y`` is 0 or 1, or the share of successes in as many
    trials as the row's weight.

    Examples
    --------
    >>> loss = Logistic(np.ones((4, 1)), [0, 1, 0, 1], treatment=list("aabb"))
    >>> round(loss.value([[0.0], [0.0]]), 4)
    0.6931
    """

    minimum = 0.0

    def __init__(self, *data: Any, **named: Any) -> None:
        super().__init__(*data, **named)
        if (wrong := (self.y < 0) | (self.y > 1)).any():
            raise InputError(
                f"The logistic loss needs y from 0 to 1, but y is {self.y[wrong][0]:g} in some "
                "rows. Code a success as 1 and a failure as 0."
            )

    def expression(self, eta: cp.Expression) -> cp.Expression:
        return self.share @ cp.logistic(eta) - (self.share * self.y) @ eta

    def evaluate(self, eta: Floats) -> float:
        return float(self.share @ (np.log1p(np.exp(-abs(eta))) + ((eta > 0) - self.y) * eta))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        chance = expit(eta)
        return self.share * (chance - self.y), self.share * chance * (1 - chance)

    def guess(self) -> Floats:
        return 4 * self.y - 2

    @staticmethod
    def inverse_link(eta: Floats) -> Floats:
        """The probability of a success."""
        return expit(eta)

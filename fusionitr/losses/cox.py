"""Cox's partial likelihood, for censored times."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.risk_sets import breslow, by_period
from fusionitr.losses.base import Loss


class Cox(Loss):
    """The negative log partial likelihood, with Breslow's method for ties, divided by n::

        (1 / n) sum_i w[i] * event[i] * (log sum_{j: y[j] >= y[i]} w[j] * exp(eta[j]) - eta[i])

    where ``w`` are the weights as given and ``n`` is their sum. A larger predictor is a higher
    hazard. The arguments are those of :class:`Loss`, with the times as ``y``, and:

    Parameters
    ----------
    event : (n,) array
        1 or True where the time is that of an event, and 0 or False where it is censored.

    Examples
    --------
    >>> loss = Cox(np.ones((2, 1)), [1.0, 2.0], treatment=["a", "b"], event=[True, False])
    >>> round(loss.value([[0.0], [0.0]]), 4)  # log(2) / 2
    0.3466
    """

    ignores_constant = True

    def __init__(self, *data: Any, event: Any = None, **named: Any) -> None:
        super().__init__(*data, **named)
        self.event = _as_events(self, event)
        times, self._total = np.unique(self.y[self.event]), self.frequency.sum()
        self._observed = self.share * self.event
        self._reach = np.searchsorted(times, self.y, side="right")
        self._deaths: Any = np.bincount(self._reach, self._observed)[1:]
        self._sets: Any = (self.share, self._reach, np.argsort(-self._reach), self._deaths)
        self._constant = self._deaths.sum() * np.log(self._total)

    def expression(self, eta: cp.Expression) -> cp.Expression:
        """Breslow's full likelihood, whose minimum over the baseline hazard is the partial one.

        ``log_hazard`` is the log cumulative hazard at each event time. The risk sets themselves
        would take a number of cones that is quadratic in n.
        """
        at_risk, deaths = np.flatnonzero(self._reach), self._deaths
        start = np.log(
            np.cumsum(deaths / np.bincount(self._reach, self.share)[:0:-1].cumsum()[::-1])
        )
        log_hazard = start + cp.Variable(len(deaths))
        value = self.share[at_risk] @ cp.exp(eta[at_risk] + log_hazard[self._reach[at_risk] - 1])
        value -= self._observed @ eta + deaths @ log_hazard
        if len(deaths) > 1:
            value -= deaths[1:] @ cp.log(1 - cp.exp(log_hazard[:-1] - log_hazard[1:]))
        return value + self.minimum - deaths.sum()

    def evaluate(self, eta: Floats) -> float:
        return float(self._breslow(eta)[0] + self._constant - self._observed @ eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """Expected less observed events; and the expected, which lie above the Hessian."""
        expected = self._breslow(eta)[1]
        return expected - self._observed, expected

    def coupling(self, eta: Floats) -> Floats:
        """Each row's expected events in each period, over the root of the period's total.

        With one period for each event time this would give the Hessian itself.
        """
        return by_period(*self._breslow(eta)[1:], self._reach, *self._periods)

    @cached_property
    def minimum(self) -> float:
        return float(self._deaths @ np.log(self._deaths) + self._constant)

    def guess(self) -> Floats:
        return 0 * self.y

    @staticmethod
    def inverse_link(eta: Floats) -> Floats:
        """The hazard, relative to that of a predictor of 0."""
        return np.exp(eta)

    def _breslow(self, eta: Floats) -> tuple[float, Floats, Floats]:
        if np.shape(eta) != self.y.shape:
            raise InputError(f"eta must have shape {self.y.shape}, not {np.shape(eta)}.")
        return breslow(np.ascontiguousarray(eta, dtype=float), *self._sets)

    @cached_property
    def _periods(self) -> tuple[Ints, Any]:
        """Each event time's period, and the periods' factors.

        Risk sets change fastest at the ends, so the periods are even in the log odds of the rank.
        """
        times = len(self._deaths)
        odds = (np.arange(1, times + 1) + times / 30) / np.arange(times, 0, -1)
        period = np.unique(np.floor(2 * np.log(odds)), return_inverse=True)[1]
        return period, np.bincount(period, self._deaths) ** -0.5


def _as_events(loss: Loss, event: Any) -> np.ndarray:
    if event is None:
        raise InputError("Cox needs event=: 1 where the time is that of an event, 0 if censored.")
    codes = loss.per_row(event, "event")
    if (wrong := (codes != 0) & (codes != 1)).any():
        raise InputError(
            f"event must be 1 for an event and 0 if censored, but holds {codes[wrong][0]:g}."
        )
    if not codes.any():
        raise InputError("Every time is censored, so the times say nothing about the arms.")
    return codes == 1

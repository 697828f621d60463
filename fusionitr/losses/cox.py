"""Cox's partial likelihood, for censored times."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.base import Loss

PERIODS = 8
"""The Hessian is that of a baseline hazard which is free in this many periods."""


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
        self._total, times = self.frequency.sum(), np.unique(self.y[self.event])
        self._observed, self._log_frequency = self.share * self.event, np.log(self.frequency)
        # A row is at risk at the first `_reach` event times. In `_order`, the latest come first.
        self._reach = np.searchsorted(times, self.y, side="right")
        self._order = np.argsort(-self._reach, kind="stable")
        self._last_at_risk = np.bincount(self._reach)[:0:-1].cumsum()[::-1] - 1
        self._deaths = np.bincount(self._reach, self.frequency * self.event)[1:]

    def expression(self, eta: cp.Expression) -> cp.Expression:
        """Breslow's full likelihood, whose minimum over the baseline hazard is the partial one.

        ``log_hazard`` is the log cumulative hazard at each event time. The risk sets themselves
        would take a number of cones that is quadratic in n.
        """
        at_risk, deaths = np.flatnonzero(self._reach), self._deaths / self._total
        start = self._log_hazard(0 * self.y)
        log_hazard = start + cp.Variable(len(deaths))
        value = self.share[at_risk] @ cp.exp(eta[at_risk] + log_hazard[self._reach[at_risk] - 1])
        value -= self._observed @ eta + deaths @ log_hazard
        if len(deaths) > 1:
            value -= deaths[1:] @ cp.log(1 - cp.exp(log_hazard[:-1] - log_hazard[1:]))
        return value + self.minimum - deaths.sum()

    def evaluate(self, eta: Floats) -> float:
        return float(self._deaths @ self._log_risk(eta) / self._total - self._observed @ eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """Expected less observed events; and the expected, which lie above the Hessian."""
        expected = self.share * np.exp(eta + np.append(-np.inf, self._log_hazard(eta))[self._reach])
        return expected - self._observed, expected

    def coupling(self, eta: Floats) -> Floats:
        """Each row's expected events in each period, over the root of the period's total.

        With one period for each event time this would give the Hessian itself.
        """
        log_hazard, ends = self._log_hazard(eta), self._period_ends
        reached = np.append(-np.inf, log_hazard)[self._reach]
        expected = self.share * np.exp(eta + np.minimum(log_hazard[ends, None], reached))
        expected[1:] -= expected[:-1].copy()
        deaths = np.diff(self._deaths.cumsum()[ends], prepend=0.0) / self._total
        return expected / np.sqrt(deaths)[:, None]

    @cached_property
    def minimum(self) -> float:
        return float(self._deaths @ np.log(self._deaths) / self._total)

    def guess(self) -> Floats:
        return 0 * self.y

    @staticmethod
    def inverse_link(eta: Floats) -> Floats:
        """The hazard, relative to that of a predictor of 0."""
        return np.exp(eta)

    def _log_risk(self, eta: Floats) -> Floats:
        """``log sum w * exp(eta)`` over each risk set."""
        return np.logaddexp.accumulate((eta + self._log_frequency)[self._order])[self._last_at_risk]

    def _log_hazard(self, eta: Floats) -> Floats:
        """The log of Breslow's cumulative hazard at each event time."""
        return np.logaddexp.accumulate(np.log(self._deaths) - self._log_risk(eta))

    @cached_property
    def _period_ends(self) -> Any:
        return np.unique(
            np.ceil(np.linspace(0, len(self._deaths), PERIODS + 1)[1:]).astype(int) - 1
        )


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

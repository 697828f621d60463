"""From a policy's weights to the next patient. The simulator and the planner both call this."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fusionitr.allocation.shares import lift_weights
from fusionitr.allocation.state import TrialState
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.compiling import compiled

Policy: TypeAlias = Callable[[TrialState], Floats]
"""Gives each cell a weight, as an array that broadcasts to (runs, subpopulations, arms)."""

TIE = 1e-9
"""Needs this close, relative to their size, are equal: rounding must not choose a patient."""


def favour_neediest(
    state: TrialState, subpopulation_need: Floats, arm_need: Floats, floor: float
) -> Floats:
    """Probabilities that choose the neediest open subpopulation, then favour its neediest arm.

    Each of the K arms gets ``floor / K`` and the neediest gets the other ``1 - floor`` as well.
    Ties share equally. The needs have shapes (runs, subpopulations) and (runs, subpopulations,
    arms).
    """
    weights = np.empty_like(state.counts)
    subpopulation_need = np.asfortranarray(subpopulation_need, dtype=float)
    arm_need = np.asfortranarray(arm_need, dtype=float)
    _favour(subpopulation_need, arm_need, state.open, float(floor), weights)
    return weights


def check_startup(budget: int, startup: int, cells: int) -> None:
    """Refuse a budget that cannot pay for the start-up."""
    if budget < startup * cells:
        raise InputError(
            f"A budget of {budget:,} is too small: the minimum is {startup * cells:,}, for "
            f"{startup} start-up patients in each of {cells:,} cells."
        )


class Recruiter:
    """Recruits patients one at a time: ``startup`` to each cell, and then as the policy says.

    ``shares`` are the arms' least probabilities within a subpopulation. ``order`` lists the
    subpopulations and the arms in the order in which a uniform number is laid over them.
    """

    def __init__(
        self,
        policy: Policy,
        state: TrialState,
        startup: int,
        caps: Floats,
        shares: Floats,
        order: tuple[Ints, Ints],
    ) -> None:
        self.policy, self.state, self.startup, self.caps = policy, state, startup, caps
        self.shares, self.order = shares, order
        self._capped, self._started = bool(np.isfinite(caps).any()), False

    def assign(self, uniform: Floats) -> tuple[Ints, Ints]:
        """Draw and count one patient in each run; return the subpopulations and the arms."""
        state = self.state
        if self._capped:
            state.open &= state.counts.sum(axis=2) + 1 <= self.caps
        self._started = self._started or state.counts.min() >= self.startup
        self._weights = self._policy_weights() if self._started else self._starting_weights()
        subpopulation, arm = np.empty(len(uniform), np.intp), np.empty(len(uniform), np.intp)
        if not _draw(self._weights, state.open, *self.order, uniform, subpopulation, arm):
            raise InputError(
                "A policy's weights must be finite, not negative, and positive for some cell of "
                "an open subpopulation."
            )
        state.recruit(subpopulation, arm)
        return subpopulation, arm

    def probabilities(self, runs: int) -> Floats:
        """The chance that each cell had in the last draw, in the first few runs."""
        weights = self._weights[:runs] * self.state.open[:runs, :, None]
        return weights / weights.sum(axis=(1, 2), keepdims=True)

    def _policy_weights(self) -> Floats:
        weights, shape = np.asarray(self.policy(self.state), dtype=float), self.state.counts.shape
        if weights.shape != shape or np.may_share_memory(weights, self.state.counts):
            try:
                weights = np.broadcast_to(weights, shape).copy(order="F")
            except ValueError:
                raise InputError(
                    f"The policy returned shape {weights.shape}, but (runs, subpopulations, arms) "
                    f"is {shape}."
                ) from None
        return self._lifted(weights)

    def _lifted(self, weights: Floats) -> Floats:
        if self.shares.any() and (weights >= 0).all():  # the draw refuses a negative weight
            weights = lift_weights(weights, self.shares)
        return np.asfortranarray(weights)

    def _starting_weights(self) -> Floats:
        """Fill the emptiest cells first.

        A policy's ``floor`` and the least shares hold here too, unless the budget or a cap has no
        patient to spare.
        """
        state, floor = self.state, getattr(self.policy, "floor", 0.0)
        shortfall = np.maximum(self.startup - state.counts, 0)
        lacking = shortfall.sum(axis=2)
        weights = self._lifted(favour_neediest(state, lacking, shortfall, floor))
        tight = lacking.sum(axis=1, keepdims=True) >= (state.budget or np.inf) - state.recruited
        if self._capped:
            tight = tight | (lacking + 1 > self.caps - state.counts.sum(axis=2))
        if tight.any():
            exact = favour_neediest(state, lacking, shortfall, 0.0)
            np.copyto(weights, exact, where=tight[..., None])
        started = (lacking * state.open).max(axis=1) == 0
        if started.any():
            with np.errstate(divide="ignore", invalid="ignore"):  # some cells may be empty
                np.copyto(weights, self._policy_weights(), where=started[:, None, None])
        return weights


@compiled
def _tied(need: float, greatest: float) -> bool:
    return (need == greatest) | (need >= greatest - TIE * abs(greatest))


@compiled
def _favour(
    subpopulation_need: Floats, arm_need: Floats, open: Bools, floor: float, weights: Floats
) -> None:
    runs, subpopulations, arms = weights.shape
    greatest = np.full(runs, -np.inf)
    for i in range(subpopulations):
        for run in range(runs):
            greatest[run] = max(
                greatest[run], subpopulation_need[run, i] if open[run, i] else -np.inf
            )
    top, ties = np.empty(runs), np.empty(runs)
    for i in range(subpopulations):
        top[:], ties[:] = -np.inf, 0.0
        for j in range(arms):
            for run in range(runs):
                top[run] = max(top[run], arm_need[run, i, j])
        for j in range(arms):
            for run in range(runs):
                ties[run] += _tied(arm_need[run, i, j], top[run])
        for j in range(arms):
            for run in range(runs):
                extra = (1 - floor) / ties[run] if _tied(arm_need[run, i, j], top[run]) else 0.0
                chosen = _tied(subpopulation_need[run, i], greatest[run])
                weights[run, i, j] = floor / arms + extra if chosen else 0.0


@compiled
def _draw(
    weights: Floats,
    open: Bools,
    rows: Ints,
    columns: Ints,
    uniform: Floats,
    subpopulation: Ints,
    arm: Ints,
) -> bool:
    """Invert the distribution function of the open cells; return whether the weights are valid."""
    runs, subpopulations, arms = weights.shape
    total, faults = np.zeros(runs), 0
    for i in rows:
        for j in columns:
            for run in range(runs):
                total[run] += weights[run, i, j] * open[run, i]
                faults += weights[run, i, j] < 0
    so_far, passed = np.zeros(runs), np.zeros(runs)
    for i in rows:
        for j in columns:
            for run in range(runs):
                so_far[run] += weights[run, i, j] * open[run, i]
                passed[run] += so_far[run] <= uniform[run] * total[run]
    for run in range(runs):
        faults += not (
            (total[run] < np.inf) & (passed[run] < subpopulations * arms) & (total[run] > 0)
        )
        cell = min(passed[run], subpopulations * arms - 1)
        row = np.floor(cell / arms)
        subpopulation[run], arm[run] = rows[int(row)], columns[int(cell - row * arms)]
    return faults == 0

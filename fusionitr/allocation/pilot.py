"""From an earlier trial to the design of the next, over single arms or fused groups."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.allocation.log import Log, direction
from fusionitr.allocation.oracle import Allocation, oracle_allocation, required_budget
from fusionitr.allocation.simulated import SimulatedTrials
from fusionitr.allocation.simulation import simulate_trial
from fusionitr.allocation.text import group_lines, table_lines
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import refuse_gaps


class Pilot:
    """An earlier trial's outcomes by cell, from which to plan or simulate the next.

    Parameters
    ----------
    subpopulation, treatment, outcome
        One value for each patient.
    groups : a fitted SCAF, its rule, or lists of arms
        Compare these groups in place of the single arms. They are called "group 1" and so on,
        unless given as a dict.
    smaller_is_better
        By default False, or as in the model behind ``groups``.

    Attributes
    ----------
    means, variances : data frames of subpopulations by arms or groups
        A cell in which no two outcomes differ borrows the pooled variance.
    prevalence : series
    summary : data frame
        Each cell's patients, mean and standard deviation.
    groups : dict or None

    Examples
    --------
    >>> pilot = Pilot(8 * ["all"], list("aabbcccc"), [0, 2, 0, 2, 0, 6, 0, 6], [["a", "b"], ["c"]])
    >>> pilot.plan(budget=100).counts.tolist()
    [[25, 75]]
    """

    def __init__(
        self,
        subpopulation: Any,
        treatment: Any,
        outcome: Any,
        groups: Any = None,
        smaller_is_better: bool | None = None,
    ) -> None:
        if not np.size(outcome):
            raise InputError("The earlier trial has no patients.")
        self._log = log = Log.of(subpopulation, treatment, outcome, groups=groups)
        refuse_gaps({"outcome": len(log.outcome) - len(log.known)})
        state, table = log.state(), log.cells.table
        self._state, self._borrowed = state, state.squares[0] == 0
        if self._borrowed.all():
            raise InputError("No two outcomes in a cell differ, so their variance is unknown.")
        self.groups, self.smaller_is_better = log.members, direction(smaller_is_better, groups)
        self.summary: pd.DataFrame = log.summary(state).drop(columns="pending")
        self.means = table(np.where(state.observed[0] > 0, state.means[0], np.nan))
        self.variances = table(np.where(self._borrowed, state.pooled_variance, state.variances[0]))
        self.prevalence = table(state.counts[0]).sum(axis=1) / state.recruited

    def plan(
        self,
        budget: float | None = None,
        *,
        variance: float | None = None,
        half_width: float | None = None,
        minimum: Any = 5,
        **options: Any,
    ) -> Allocation:
        """The whole-number plan for a budget, or the cheapest for a precision.

        ``options`` go to :func:`oracle_allocation` or :func:`required_budget`.
        """
        if sum(goal is not None for goal in (budget, variance, half_width)) != 1:
            raise InputError("Give one of budget, variance and half_width.")
        options = {"integer": True, "minimum": minimum} | options
        if budget is None:
            plan = required_budget(
                self.variances, variance=variance, half_width=half_width, **options
            )
        else:
            if options.get("criterion") in ("worst-error", "most-found"):
                self._require(1, "This criterion")
                options |= {"means": self.means, "smaller_is_better": self.smaller_is_better}
            plan = oracle_allocation(self.variances, budget, **options)
        if borrowed := int(self._borrowed.sum()):
            warnings.warn(
                f"In {borrowed:,} of {self._borrowed.size:,} cells no two outcomes differ, so the "
                "plan uses the pooled variance there.",
                stacklevel=2,
            )
        return plan

    def simulate(self, budget: int, policy: Any = "optimistic", **options: Any) -> SimulatedTrials:
        """:func:`simulate_trial`, with each outcome drawn from the pilot's in the same cell."""
        self._require(2, "Resampling")
        log, sizes = self._log, self._state.observed[0].astype(np.intp)
        pool = log.outcome[np.lexsort((log.outcome, log.arm, log.subpopulation))]
        starts = sizes.cumsum().reshape(sizes.shape) - sizes

        def resample(rng: np.random.Generator, i: Ints, j: Ints) -> Floats:
            return pool[starts[i, j] + (rng.random(len(i)) * sizes[i, j]).astype(np.intp)]

        known = {"prevalence": self.prevalence, "smaller_is_better": self.smaller_is_better}
        variances = self._state.squares[0] / sizes
        return simulate_trial(
            self.means, variances, budget, policy, outcomes=resample, **known | options
        )

    def __repr__(self) -> str:
        title = f"Earlier trial: {self._state.recruited:,} patients"
        return "\n".join([*group_lines(self.groups), *table_lines(title, self.summary)]).strip()

    def _require(self, least: int, job: str) -> None:
        if len(thin := self.summary[self.summary["patients"] < least]):
            where, arm, patients = (thin[name].tolist()[0] for name in thin.columns[:3])
            raise InputError(
                f"{job} needs at least {least} in every cell, but {arm!r} has {patients} patients "
                f"in subpopulation {where!r}."
            )

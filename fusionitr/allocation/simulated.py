"""How simulated trials are judged against the truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.allocation.cells import Cells
from fusionitr.allocation.criteria import variance_of_means
from fusionitr.allocation.oracle import Allocation, oracle_allocation
from fusionitr.allocation.state import TrialState
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats


@dataclass(frozen=True, eq=False)
class Truth:
    """What the simulator knows and the policy does not."""

    cells: Cells
    means: Floats
    variances: Floats
    caps: Floats
    shares: Floats
    margin: float | None
    smaller_is_better: bool

    def same_problem(self, other: "Truth") -> bool:
        """Whether the two have the same means, variances, caps and least shares."""
        names = ("means", "variances", "caps", "shares")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def oracle(self, budget: float, criterion: str = "variance") -> Allocation:
        """The best fixed plan under the same caps and least shares."""
        return oracle_allocation(
            self.cells.table(self.variances),
            budget,
            criterion=criterion,
            means=self.means,
            margin=self.margin,
            smaller_is_better=self.smaller_is_better,
            caps=self.caps,
            least_share=self.shares,
        )

    def judge(self, counts: Floats, state: TrialState) -> dict[str, float]:
        """Each measure's mean over the runs, and its Monte Carlo standard error."""
        losses = variance_of_means(np.asfortranarray(self.variances), counts).sum(axis=2)
        merit = -self.means if self.smaller_is_better else self.means
        shortfall = merit.max(axis=1, keepdims=True) - merit
        is_wrong = (shortfall > 0) & (shortfall >= (self.margin or 0) * (1 - 1e-9))
        estimates = np.where(state.observed > 0, state.means, -np.inf)
        top = estimates.max(axis=2, keepdims=True)
        leads = (estimates >= top - 1e-12 * np.abs(top)).astype(float)
        wrong = np.einsum("rij,ij->ri", leads, is_wrong.astype(float)) / leads.sum(axis=2)
        by_run = {
            "loss": losses[:, losses.mean(axis=0).argmax()],
            "run_loss": losses.max(axis=1),
            "worst_error": wrong[:, wrong.mean(axis=0).argmax()],
            "found": (1 - wrong).sum(axis=1),
        }
        row = {}
        for name, values in by_run.items():
            row[name] = float(values.mean())
            known = len(values) > 1 and np.isfinite(row[name])
            row[f"{name}_se"] = float(values.std(ddof=1) / len(values) ** 0.5) if known else np.nan
        return row


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedTrials:
    """The result of :func:`simulate_trial`.

    Attributes
    ----------
    counts, means, variances : (runs, subpopulations, arms) arrays
        Each run's final counts, sample means and sample variances.
    curve : data frame
        ``loss``, ``run_loss``, ``worst_error`` and ``found`` as the trial grows, each with its
        Monte Carlo standard error (``loss_se`` and so on).
    probabilities : (recorded runs, patients, subpopulations, arms) array
        The chance that each cell had of getting each patient.
    """

    policy: str
    truth: Truth
    counts: np.ndarray
    means: Floats
    variances: Floats
    curve: pd.DataFrame
    probabilities: Floats
    _rows: Floats

    @classmethod
    def of(
        cls,
        policy: str,
        truth: Truth,
        counts: Floats,
        final: TrialState,
        curve: list[dict[str, Any]],
        rows: Floats,
        probabilities: Floats,
    ) -> "SimulatedTrials":
        means = -final.means if truth.smaller_is_better else final.means
        table = pd.DataFrame(curve).set_index("budget")
        counts = counts.astype(np.int64)  # type: ignore[assignment]
        return cls(policy, truth, counts, means, final.variances, table, probabilities, rows)

    @property
    def budget(self) -> int:
        return int(self.curve.index[-1])

    @property
    def loss(self) -> float:
        """``max_i E sum_j variance[i, j] / T[i, j]``, as Deng, Pineau and Murphy define it."""
        return float(self.curve["loss"].iloc[-1])

    @property
    def run_loss(self) -> float:
        """``E max_i sum_j variance[i, j] / T[i, j]``: the worst subpopulation of each run."""
        return float(self.curve["run_loss"].iloc[-1])

    @property
    def worst_error(self) -> float:
        """The largest share of runs in which one subpopulation chose a wrong arm."""
        return float(self.curve["worst_error"].iloc[-1])

    @property
    def found(self) -> float:
        """The mean number of subpopulations that chose their best arm, or one within the margin."""
        return float(self.curve["found"].iloc[-1])

    @cached_property
    def oracle_loss(self) -> float:
        """The loss of the best plan for the true variances."""
        return self.truth.oracle(self.budget).loss

    @property
    def excess_loss(self) -> float:
        """``loss - oracle_loss``."""
        return self.loss - self.oracle_loss

    def log(self, run: int = 0) -> pd.DataFrame:
        """A recorded run as the planner reads it, with the probability of each assignment."""
        if not 0 <= run < len(self._rows):
            raise InputError(f"Run {run} was not recorded; simulate with record={run + 1}.")
        subpopulation, arm = self._rows[run, :, :2].T.astype(np.intp)
        log = self.truth.cells.assignments(subpopulation, arm, self.probabilities[run])
        log.insert(2, "outcome", self._rows[run, :, 2])
        return log

    def __repr__(self) -> str:
        return (
            f"SimulatedTrials({self.policy}, {len(self.counts):,} runs of {self.budget:,} patients:"
            f" loss {self.loss:.4g}, oracle's {self.oracle_loss:.4g})"
        )

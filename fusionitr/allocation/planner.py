"""Running a real trial: from its log so far to the next patients."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.allocation.assignment import Policy, Recruiter, check_startup
from fusionitr.allocation.boundaries import OneLook
from fusionitr.allocation.cells import Cells, positive, whole
from fusionitr.allocation.evidence import Evidence
from fusionitr.allocation.limits import MAX_BATCH, MAX_BATCH_CELLS, check_limit
from fusionitr.allocation.log import Log, direction, refuse_slip
from fusionitr.allocation.policies import as_policy
from fusionitr.allocation.repeats import refuse_repeats
from fusionitr.allocation.shares import least_shares
from fusionitr.allocation.state import TrialState
from fusionitr.allocation.text import group_lines, table_lines
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.positions import positions


@dataclass(frozen=True, eq=False, repr=False)
class Recruitment:
    """The result of :func:`next_recruits`.

    Attributes
    ----------
    recruits : data frame
        Each new patient's subpopulation and treatment, the chance of that subpopulation, and the
        chance of that treatment within it, which is the propensity for later analysis.
    probabilities : (recruits, subpopulations, arms) array
        The chance that each cell had of getting each patient, labelled as in ``cells``.
    best : data frame
        Each subpopulation's leading arm, its difference from the runner-up with an interval,
        whether it is ``settled`` as the best, and the highest level, ``confidence``, at which it
        would be.
    so_far : data frame
        The log's patients, pending outcomes, mean and standard deviation in each cell.
    groups : dict or None
        The arms of each group, if the trial compares groups.
    """

    recruits: pd.DataFrame
    probabilities: Floats
    best: pd.DataFrame
    so_far: pd.DataFrame
    cells: Cells
    groups: dict[Any, list[Any]] | None
    policy: str
    seed: int
    smaller_is_better: bool
    _evidence: Evidence

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The difference between every two arms in each subpopulation, with its interval."""
        return self._evidence.differences(self.cells)

    def __repr__(self) -> str:
        patients, pending = self.so_far[["patients", "pending"]].sum()
        way = "smaller" if self.smaller_is_better else "larger"
        looks = "one look" if isinstance(self._evidence.boundary, OneLook) else "all looks"
        interval = f"{100 * self._evidence.level:g}% intervals, for all arms and {looks}"
        lines = [
            *group_lines(self.groups),
            *table_lines(f"So far: {patients:,} patients, {pending:,} pending", self.so_far),
            *table_lines(f"Best so far ({way} is better; {interval})", self.best),
            *table_lines(f"Recruit next (policy {self.policy}, seed {self.seed})", self.recruits),
        ]
        return "\n".join(lines).strip()


def next_recruits(
    log: pd.DataFrame | None,
    n: int = 1,
    *,
    subpopulation: str = "subpopulation",
    treatment: str = "treatment",
    outcome: str = "outcome",
    identifier: str | None = None,
    subpopulations: Sequence[Any] | None = None,
    treatments: Sequence[Any] | None = None,
    groups: Any = None,
    policy: str | Policy = "optimistic",
    margin: float | None = None,
    prevalence: Any = None,
    available: Sequence[Any] | None = None,
    caps: Any = None,
    least_share: Any = None,
    ratios: Any = None,
    budget: int | None = None,
    startup: int = 5,
    smaller_is_better: bool | None = None,
    level: float = 0.95,
    single_look: bool = False,
    random_state: int | None = None,
) -> Recruitment:
    """Say whom to recruit next and what to give them. The log is not changed.

    Parameters
    ----------
    log : data frame, or None before the first patient
        One row a patient. A missing outcome is pending.
    n
        How many to recruit; 0 gives only the report.
    subpopulation, treatment, outcome
        The names of the log's columns.
    identifier
        The column that identifies patients, and so may not repeat. By default, any with a name
        such as ``id`` or ``record_id``.
    subpopulations, treatments
        All the trial's labels, in any order. By default, those in the log.
    groups : a fitted SCAF, its rule, or lists of arms
        Compare these groups. A patient gets one of the chosen group's arms, each equally likely.
    policy, prevalence, caps, least_share, ratios, startup
        As in :func:`simulate_trial`.
    margin
        The smallest difference that matters. A leader is settled once no arm can beat it by that.
    available
        The subpopulations that can give patients now; all by default.
    budget
        The size of the whole trial, which the recruits may not pass.
    smaller_is_better
        By default False, or as in the model behind ``groups``.
    level, single_look
        With chance ``level``, the intervals of all pairs of arms in all subpopulations hold at
        every look, and no leader is ever wrongly called settled. ``single_look`` gives narrower
        ones, for a trial that is analysed once at a size that was fixed beforehand.
    random_state
        The trial's seed. A patient's draw depends on it and on the patient's number, so one seed
        serves the whole trial. Whoever knows it and the log can foresee the next assignment, so by
        default each call draws a new one, which the result keeps as ``seed``.

    Examples
    --------
    >>> plan = next_recruits(None, 3, subpopulations=["mild", "severe"], treatments=["a", "b"])
    >>> plan.probabilities[0]
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """
    columns = _columns(log, [subpopulation, treatment, outcome], identifier)
    rows = Log.of(*columns, subpopulations, treatments, groups)
    cells, smaller = rows.cells, direction(smaller_is_better, groups)
    if subpopulations is None:
        refuse_slip(cells.subpopulations, rows.subpopulation, "subpopulation")
    if treatments is None and groups is None:
        refuse_slip(cells.treatments, rows.arm, "treatment")
    seed = secrets.randbits(48) if random_state is None else random_state
    n, seed = whole(n, "n", 0), whole(seed, "random_state", 0)
    check_limit(n, MAX_BATCH, "recruits at once")
    check_limit(n * cells.shape[0] * cells.shape[1], MAX_BATCH_CELLS, "recruits times cells")
    margin = None if margin is None else positive(margin, "margin")
    name, policy = as_policy(policy, margin)
    budget = None if budget is None else whole(budget, "budget", 1)

    state, sign = rows.state(smaller, prevalence, budget), -1.0 if smaller else 1.0
    so_far = rows.summary(state, smaller)
    means, level = sign * state.means[0], positive(level, "level", below=1)
    moments = state.observed[0], means, state.squares[0], rows.cubes(means)
    evidence = Evidence.of(*moments, rows.known, level, single_look)
    if available is not None:
        named = [available] if np.ndim(available) == 0 else list(available)
        state.open[:] = False
        state.open[0, positions(named, cells.subpopulations, "available")] = True
    limits = cells.caps(caps), least_shares(cells, least_share, ratios)
    recruiter = Recruiter(policy, state, whole(startup, "startup", 2), *limits, rows.order)
    _check_room(state, recruiter, n)

    chosen, chances = np.empty((2, n), dtype=np.intp), np.empty((n, *cells.shape))
    spare = np.empty(n)
    for t in range(n):
        uniform = _uniforms(seed, state.recruited)
        chosen[:, t] = np.ravel(recruiter.assign(uniform[:1]))
        chances[t], spare[t] = recruiter.probabilities(1)[0], uniform[1]
    recruits = cells.assignments(chosen[0], chosen[1], chances)
    if rows.members is not None:
        members = rows.sorted_members()
        arms = [members[group] for group in recruits["treatment"]]
        recruits.insert(1, "group", recruits["treatment"])
        recruits["treatment"] = [a[int(u * len(a))] for a, u in zip(arms, spare, strict=True)]
        recruits["treatment_probability"] /= np.array([len(a) for a in arms])
    best = evidence.best(cells, sign, margin or 0.0)
    return Recruitment(
        recruits, chances, best, so_far, cells, rows.members, name, seed, smaller, evidence
    )


def check_roles(names: list[str]) -> None:
    """Refuse one column in two of a log's three roles."""
    if len(set(names)) < 3:
        raise InputError("Subpopulation, treatment and outcome must be three different columns.")


def _uniforms(seed: int, patient: int) -> Floats:
    """A patient's two random numbers. NumPy promises to keep PCG64's bits, but not its floats."""
    bits = np.asarray(np.random.PCG64([seed, patient]).random_raw(2))
    return (bits >> 11) * 2.0**-53


def _columns(log: Any, names: list[str], identifier: str | None) -> tuple[Any, Any, Any]:
    if not (log is None or isinstance(log, pd.DataFrame)):
        raise InputError("The log must be a data frame; fusionitr.files.read_table reads a file.")
    if log is None or log.shape == (0, 0):
        return [], [], []
    check_roles(names)
    if absent := [name for name in [*names, identifier] if name not in [*log.columns, None]]:
        raise InputError(f"The log has no column {listed(absent)}; it has {listed(log.columns)}.")
    refuse_repeats(log, names, identifier)
    return log[names[0]], log[names[1]], log[names[2]]


def _check_room(state: TrialState, recruiter: Recruiter, n: int) -> None:
    if not n:
        return
    counts = state.counts[0]
    room = np.maximum(np.floor(recruiter.caps) - counts.sum(axis=1), 0)
    if (left := room[state.open[0]].sum()) < n:
        raise InputError(f"The available subpopulations have room for {left:,.0f} more, not {n:,}.")
    if state.budget is None:
        return
    check_startup(state.budget, recruiter.startup, counts.size)
    if (left := max(state.budget - state.recruited, 0)) < n:
        raise InputError(
            f"The log has {state.recruited:,} patients, so a budget of {state.budget:,} leaves "
            f"room for {left:,} more, not {n:,}."
        )

"""How many patients it takes to find the groups, or to reach a regret."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from fusionitr.errors import InputError
from fusionitr.inference.crossing import Crossing
from fusionitr.inference.settings import check_between
from fusionitr.scaf import SCAF
from fusionitr.study import Study, simulation_study

_ROUNDS = 4  # of simulations on either side of the current answer
_STEPS = 4  # sizes to a doubling, so that runs gather at a few
_SPREAD = 1.25  # how far to either side


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The result of :func:`plan_trial`.

    Attributes
    ----------
    size : int or None
        The rows needed. None if the largest size tried falls short.
    lower, upper : float
        A 95% Monte Carlo interval for it. More ``runs`` narrow it.
    measure, target
        "recovery" and the chance that was asked for, or "regret" and its largest mean.
    study : Study
        Every simulated trial.
    line : Series
        The fitted curve near the answer, by size.
    """

    size: int | None
    lower: float
    upper: float
    measure: str
    target: float
    study: Study
    line: pd.Series

    @property
    def curve(self) -> pd.DataFrame:
        """The power curve: by size, the measure's ``mean``, its ``se`` and the ``runs``."""
        return _curve(self.study.runs, self.measure)

    def __repr__(self) -> str:
        goal = f"a mean regret of {self.target:g}"
        if self.measure == "recovery":
            goal = f"a chance of {100 * self.target:g}% of finding the groups"
        if self.size is None:
            return f"Even {self.curve.index[-1]:,} patients do not give {goal}."
        interval = f"Monte Carlo interval {self.lower:,.0f} to {self.upper:,.0f}"
        return f"{self.size:,} patients give {goal} ({interval})."


def plan_trial(
    world: Any,
    estimator: Any = None,
    *,
    chance: float | None = None,
    regret: float | None = None,
    runs: int = 600,
    smallest: int | None = None,
    largest: int = 50_000,
    random_state: int = 0,
    **options: Any,
) -> Plan:
    """Find by simulation the size of trial that reaches a goal.

    The size is doubled until the goal is met. The runs are then spent on either side of it, and
    the answer is read from a straight line through the nearby results: of the log odds of finding
    the groups, or the log of the regret, on the log of the size.

    Parameters
    ----------
    world : World, or the result of :func:`pilot_world`
    estimator : optional
        As in :func:`simulation_study`. By default the pilot's model, or ``SCAF()``.
    chance : float, optional
        Of finding exactly the true groups. It is 0.8 unless a regret is given.
    regret : float, optional
        The mean regret to reach, on the outcome's scale.
    runs : int
        The simulated trials near the answer. Each doubling takes a thirtieth as many more.
    smallest, largest : int
        The sizes to search between. The smallest is ten rows an arm by default.
    random_state : int
        The first seed.
    **options
        ``n_jobs``, ``folder`` and ``progress``, for :func:`simulation_study`.

    Examples
    --------
    >>> from fusionitr.datasets import World
    >>> def best_mean(data):
    ...     arm = data.to_frame().groupby("treatment")["y"].mean().idxmax()
    ...     return lambda X: [arm] * len(X)
    >>> world = World(np.array([[0.0, 0.0], [0.5, 0.0]]))
    >>> plan_trial(world, best_mean, regret=1e-9, runs=60, largest=40)
    Even 40 patients do not give a mean regret of 1e-09.
    """
    if not hasattr(world, "groups") or not hasattr(world, "score"):
        raise InputError(
            "plan_trial needs a World. For a fitted model or a pilot, use pilot_world."
        )
    measure, target = _goal(chance, regret)
    check_between(runs, "runs")
    smallest = 10 * sum(map(len, world.groups)) if smallest is None else smallest
    check_between(smallest, "smallest", largest + 1)
    if estimator is None:
        usual = SCAF(missing="impute" if getattr(world, "missing", 0) else "raise")
        estimator = clone(getattr(world, "model", usual)).set_params(random_state=None)
    options.setdefault("new_patients", 2000)
    done = pd.DataFrame()

    def simulate(n: float, count: int) -> None:
        nonlocal done
        step = max(round(_STEPS * np.log2(n / smallest)), 0)
        size = min(round(smallest * 2 ** (step / _STEPS)), largest)
        seed = random_state + len(done)
        study = simulation_study(
            {"planned": estimator}, {"world": world}, size, count, random_state=seed, **options
        )
        if study.runs[measure].isna().any():
            raise InputError("This estimator has no groups_, so plan for a regret.")
        done = pd.concat([done, study.runs], ignore_index=True)

    def reached() -> bool:
        last = _curve(done, measure)["mean"].iloc[-1]
        return bool(last >= target if regret is None else last <= target)

    size = float(smallest)
    simulate(size, max(runs // 30, 5))
    while not reached() and size < largest:
        size = min(2 * size, largest)
        simulate(size, max(runs // 30, 5))
    if not reached():
        return Plan(None, largest, np.inf, measure, target, Study(done), pd.Series(dtype=float))
    found = Crossing.find(done, measure, target, size)
    for _ in range(_ROUNDS):
        size = float(np.clip(found.size, smallest, largest))
        for n in (size / _SPREAD, size * _SPREAD):
            simulate(n, max(runs // (2 * _ROUNDS), 2))
        found = Crossing.find(done, measure, target, size)
    size = max(found.size, smallest)
    needed = int(np.ceil(size)) if size <= largest else None
    limits = (size / found.factor, size * found.factor)
    return Plan(needed, *limits, measure, target, Study(done), found.line)


def _goal(chance: float | None, regret: float | None) -> tuple[str, float]:
    """The column of a study that is planned for, and its target."""
    if regret is None:
        chance = 0.8 if chance is None else chance
        check_between(chance, "chance", 1)
        return "recovery", chance
    if chance is not None:
        raise InputError("Give a chance of finding the groups, or a regret; not both.")
    check_between(regret, "regret")
    return "regret", regret


def _curve(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    return runs.groupby("n")[measure].agg(mean="mean", se="sem", runs="size")

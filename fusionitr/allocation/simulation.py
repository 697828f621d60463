"""Many trials at once: the loop is over patients, and each step serves every run."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fusionitr.allocation.assignment import Policy, Recruiter, check_startup
from fusionitr.allocation.cells import Cells, positive, whole
from fusionitr.allocation.limits import (
    MAX_RUN_CELLS,
    MAX_SIMULATED_PATIENTS,
    MAX_SIMULATED_WORK,
    check_limit,
)
from fusionitr.allocation.policies import as_policy
from fusionitr.allocation.shares import least_shares
from fusionitr.allocation.simulated import SimulatedTrials, Truth
from fusionitr.allocation.state import TrialState
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.limits import check_entries
from fusionitr.kernels.compiling import compiled

Outcomes: TypeAlias = Callable[[np.random.Generator, Ints, Ints], Floats]
"""Draws one outcome for each of the given subpopulations and arms."""

CHECKPOINTS = 20


def simulate_trial(
    means: Any,
    variances: Any,
    budget: int,
    policy: str | Policy = "optimistic",
    prevalence: Any = None,
    runs: int = 1000,
    random_state: int | np.random.Generator | None = 0,
    *,
    outcomes: str | Outcomes = "normal",
    batch: int = 1,
    delay: int = 0,
    startup: int = 5,
    caps: Any = None,
    least_share: Any = None,
    ratios: Any = None,
    margin: float | None = None,
    smaller_is_better: bool = False,
    record: int = 0,
) -> SimulatedTrials:
    """Run a trial of ``budget`` patients many times.

    Parameters
    ----------
    means, variances : (subpopulations, arms) arrays or data frames
        The truth. For binary outcomes the means are probabilities, and variances may be None.
    policy
        "optimistic", "areoa", "random", "gafs-max", "worst-error", "most-found", or a function;
        see :mod:`fusionitr.allocation.policies`.
    prevalence
        The subpopulations' shares, which "random" follows; equal by default.
    outcomes
        "normal", "binary", "exponential" (shifted and scaled to the means and variances), or a
        function ``(rng, subpopulation, arm) -> outcomes`` of arrays of positions.
    batch, delay
        The policy looks at the outcomes once in every ``batch`` patients, and then does not know
        those of the last ``delay``.
    startup
        Each cell gets this many patients before the policy takes over.
    caps
        The most patients that each subpopulation can give.
    least_share, ratios : dict by arm, or one number for each
        The least probability of an arm within a subpopulation, as ``{"control": 0.3}``, or the
        fixed ratios of all the arms. They hold under any policy.
    margin
        Choosing an arm that is less than this much worse than the best is not an error.
    record
        Keep every patient's row and assignment probabilities in this many runs.

    Examples
    --------
    >>> result = simulate_trial([[0, 1], [0, 1]], [[100, 900], [25, 25]], budget=200, runs=50)
    >>> result.counts.shape, bool(result.loss > result.oracle_loss)
    ((50, 2, 2), True)
    """
    cells = Cells.of(means, variances)
    means = cells.by_cell(means, "means", -np.inf)
    variances = _variances(cells, means, variances, outcomes)
    margin = None if margin is None else positive(margin, "margin")
    shares = least_shares(cells, least_share, ratios)
    truth = Truth(cells, means, variances, cells.caps(caps), shares, margin, smaller_is_better)
    name, policy = as_policy(policy, margin)
    sd = np.sqrt(variances)
    draw = _checked(outcomes) if callable(outcomes) else _distribution(outcomes, means, sd)

    budget, runs = whole(budget, "budget", 1), whole(runs, "runs", 1)
    batch, delay = whole(batch, "batch", 1), whole(delay, "delay", 0)
    startup, record = whole(startup, "startup", 2), min(whole(record, "record", 0), runs)
    check_limit(budget, MAX_SIMULATED_PATIENTS, "patients in a simulated trial")
    check_limit(runs * means.size, MAX_RUN_CELLS, "runs times cells")
    check_limit(runs * means.size * budget, MAX_SIMULATED_WORK, "runs times cells times patients")
    check_entries(3 * runs * min(batch + delay, budget), "The pending outcomes")
    check_entries(record * budget * (means.size + 4), "The recorded runs")
    _check_budget(truth, budget, startup)

    known = TrialState(runs, cells.shape[1], cells.prevalence(prevalence), budget)
    is_late = batch > 1 or delay > 0
    final = TrialState(runs, cells.shape[1], known.prevalence, budget) if is_late else known
    recruiter = Recruiter(policy, known, startup, truth.caps, shares, cells.order)
    checkpoints = set(np.linspace(startup * means.size, budget, CHECKPOINTS).round().tolist())
    rows, chances = np.empty((record, budget, 3)), np.empty((record, budget, *cells.shape))
    pending: deque[tuple[Ints, Ints, Floats]] = deque()
    seed = np.random.default_rng(random_state).integers(2**63)
    rng, curve = np.random.Generator(np.random.SFC64(seed)), []  # NumPy's fastest generator

    for t in range(budget):
        while t % batch == 0 and len(pending) > delay:
            known.observe(*pending.popleft())
        subpopulation, arm = recruiter.assign(rng.random(runs))
        outcome = draw(rng, subpopulation, arm)
        patient = subpopulation, arm, -outcome if smaller_is_better else outcome
        final.observe(*patient)
        if is_late:
            pending.append(patient)
        if record:
            rows[:, t] = np.column_stack([subpopulation[:record], arm[:record], outcome[:record]])
            chances[:, t] = recruiter.probabilities(record)
        if t + 1 in checkpoints:
            curve.append({"budget": t + 1, **truth.judge(known.counts, final)})
    return SimulatedTrials.of(name, truth, known.counts, final, curve, rows, chances)


def _variances(cells: Cells, means: Floats, variances: Any, outcomes: str | Outcomes) -> Floats:
    if outcomes != "binary":
        if variances is None:
            raise InputError("variances may be None only for binary outcomes.")
        return cells.by_cell(variances, "variances")
    if ((means < 0) | (means > 1)).any():
        raise InputError("The means of binary outcomes must lie between 0 and 1.")
    implied = means * (1 - means)
    if variances is not None and not np.allclose(cells.by_cell(variances, "variances"), implied):
        raise InputError("A binary outcome's variance is mean * (1 - mean); give variances=None.")
    return implied


def _distribution(name: str, means: Floats, sd: Floats) -> Outcomes:
    if name not in ("normal", "binary", "exponential"):
        raise InputError(
            f"outcomes must be 'normal', 'binary', 'exponential' or a function, not {name!r}."
        )

    def draw(rng: np.random.Generator, subpopulation: Ints, arm: Ints) -> Floats:
        n = len(arm)
        if name == "binary":
            return (rng.random(n) < means[subpopulation, arm]).astype(float)
        noise = rng.standard_normal(n) if name == "normal" else rng.standard_exponential(n) - 1
        _place(noise, means, sd, subpopulation, arm)
        return noise

    return draw


@compiled
def _place(noise: Floats, means: Floats, sd: Floats, subpopulation: Ints, arm: Ints) -> None:
    for run in range(len(noise)):
        cell = subpopulation[run], arm[run]
        noise[run] = means[cell] + sd[cell] * noise[run]


def _checked(outcomes: Outcomes) -> Outcomes:
    def draw(rng: np.random.Generator, subpopulation: Ints, arm: Ints) -> Floats:
        outcome = np.array(outcomes(rng, subpopulation, arm), dtype=float)
        if outcome.shape != arm.shape or not np.isfinite(outcome).all():
            raise InputError("outcomes must return one finite number for each patient.")
        return outcome

    return draw


def _check_budget(truth: Truth, budget: int, startup: int) -> None:
    subpopulations, arms = truth.cells.shape
    check_startup(budget, startup, subpopulations * arms)
    if truth.caps.min() < startup * arms:
        raise InputError(f"Each cap must allow the {startup * arms} start-up patients.")
    if budget > (most := np.floor(truth.caps).sum()):
        raise InputError(f"The caps allow a budget of at most {most:,.0f}, not {budget:,}.")

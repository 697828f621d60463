"""The best plan for known variances, and the budget that a precision needs."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fusionitr.allocation.cells import Cells, positive
from fusionitr.allocation.criteria import Criterion
from fusionitr.allocation.filling import Filling, can_fill
from fusionitr.allocation.limits import MAX_BUDGET, check_limit
from fusionitr.allocation.problem import SLACK, Problem
from fusionitr.allocation.rounding import round_to_target, round_within_budget
from fusionitr.allocation.shares import least_shares, lift_counts
from fusionitr.errors import ConvergenceWarning, InputError
from fusionitr.inputs.arrays import Floats

METHODS = ("auto", "closed-form", "program")


@dataclass(frozen=True, eq=False, repr=False)
class Allocation:
    """How many patients each cell gets.

    Attributes
    ----------
    counts : (subpopulations, arms) array
        Totals, those already recruited included. ``additional`` leaves them out.
    loss : float
        The criterion's value, and ``losses`` each subpopulation's.
    budget : float
        What the plan costs; with unit costs, its number of patients.
    converged : bool
        False if the solver stopped short of its tolerance.
    """

    counts: np.ndarray
    additional: np.ndarray
    loss: float
    losses: Floats
    budget: float
    criterion: str
    converged: bool
    cells: Cells
    variances: Floats

    @property
    def table(self) -> pd.DataFrame:
        """The counts, with their labels."""
        return self.cells.table(self.counts)

    def half_width(self, level: float = 0.95) -> float:
        """Half the widest normal interval for a difference between two arms of a subpopulation."""
        log_variance = Criterion.named("difference", self.variances).log_loss(self.counts)
        return float(_quantile(level) * np.exp(log_variance / 2))

    def __repr__(self) -> str:
        head = f"Allocation of {self.budget:,.10g}: {self.criterion} loss {self.loss:.4g}"
        return f"{head}{', not converged' * (not self.converged)}\n{self.table.round(2)}"


def oracle_allocation(
    variances: Any,
    budget: float,
    integer: bool = False,
    *,
    criterion: str = "variance",
    means: Any = None,
    margin: float | None = None,
    smaller_is_better: bool = False,
    recruited: Any = 0,
    minimum: Any = 0,
    caps: Any = None,
    costs: Any = 1,
    least_share: Any = None,
    ratios: Any = None,
    method: str = "auto",
) -> Allocation:
    """Minimise ``max_i sum_j variances[i, j] / T[i, j]`` over counts T that cost the budget.

    Parameters
    ----------
    variances : (subpopulations, arms) array or data frame
        Other tables are matched to a data frame by name.
    budget
        The number of patients, or the total cost; it includes those already recruited.
    integer
        Give whole numbers, at least 1 a cell.
    criterion : "variance", "difference", "worst-error" or "most-found"
        See :mod:`fusionitr.allocation.criteria`. The last two need ``means``.
    means, margin, smaller_is_better
        The expected outcomes, the smallest difference that matters, and which way is better.
    recruited, minimum, costs : a table, one number an arm, or one number
        Patients already in each cell, the fewest that it may end with, and the cost of each.
    caps : one number, or a sequence or dict by subpopulation
        The most patients that a subpopulation can give.
    least_share, ratios : dict by arm, or one number for each
        The least share of every subpopulation's patients that an arm gets, as
        ``{"control": 0.3}``, or the fixed ratios of all the arms.
    method : "auto", "closed-form" or "program"
        "auto" takes the closed form, or its extension to bounds and caps, where that is the
        answer, and the cvxpy program elsewhere.

    Examples
    --------
    >>> plan = oracle_allocation([[100, 900], [25, 25]], budget=170)
    >>> plan.counts.round(6).tolist(), round(plan.loss, 6)
    ([[40.0, 120.0], [5.0, 5.0]], 10.0)
    >>> oracle_allocation([[100, 900], [25, 25]], 170, integer=True, caps={0: 100}).counts.tolist()
    [[25, 75], [35, 35]]
    """
    cells = Cells.of(variances, means)
    if means is not None:
        means = cells.by_cell(means, "means", -np.inf) * (-1 if smaller_is_better else 1)
    judge = Criterion.named(criterion, cells.by_cell(variances, "variances"), means, margin)
    recruited = cells.by_cell(recruited, "recruited")
    shares = least_shares(cells, least_share, ratios)
    problem = _problem(cells, judge, recruited, minimum, caps, costs, shares, integer)
    budget = _checked_budget(problem, budget, integer)

    counts, converged = problem.closed_form() * budget, True
    route = _route(problem, counts, method)
    if route == "filling":
        counts = Filling(problem).within(budget)
    elif route == "program":
        from fusionitr.allocation.program import least_loss

        counts, converged = least_loss(problem, budget)
    if integer:
        counts = round_within_budget(problem, counts, budget)
    return _allocation(cells, problem, criterion, counts, recruited, integer, converged)


def required_budget(
    variances: Any,
    *,
    variance: float | None = None,
    half_width: float | None = None,
    level: float = 0.95,
    integer: bool = True,
    recruited: Any = 0,
    minimum: Any = 0,
    caps: Any = None,
    costs: Any = 1,
    least_share: Any = None,
    ratios: Any = None,
    method: str = "auto",
) -> Allocation:
    """The cheapest plan that reaches a precision; its ``budget`` is the answer.

    Give ``variance``, the most that the ``"variance"`` loss may be, or ``half_width``, the most
    for the normal interval at ``level`` of any difference between two arms of a subpopulation.
    The other parameters are those of :func:`oracle_allocation`.

    Examples
    --------
    >>> required_budget([[100, 900], [25, 25]], variance=10).budget
    170.0
    >>> required_budget([[100, 100]], half_width=2).counts.tolist()
    [[193, 192]]
    """
    if (variance is None) == (half_width is None):
        raise InputError("Give the precision as either variance or half_width.")
    z = _quantile(level)
    if half_width is None:
        criterion, target = "variance", positive(variance, "variance")
    else:
        criterion, target = "difference", (positive(half_width, "half_width") / z) ** 2
    cells = Cells.of(variances)
    judge = Criterion.named(criterion, cells.by_cell(variances, "variances"))
    recruited = cells.by_cell(recruited, "recruited")
    shares = least_shares(cells, least_share, ratios)
    problem = _problem(cells, judge, recruited, minimum, caps, costs, shares, integer)

    def check_reached(counts: Floats, slack: float) -> None:
        losses = np.where(np.isfinite(problem.caps), np.exp(judge.log_losses(counts)), 0.0)
        if (loss := losses.max()) > target * (1 + slack):
            least = f"half-width is {z * loss**0.5:.4g}" if half_width else f"loss is {loss:.4g}"
            raise InputError(
                f"The cap on subpopulation {cells.subpopulations[losses.argmax()]!r} puts this "
                f"precision out of reach: its best {least}."
            )

    unit, converged = problem.closed_form(), True
    with np.errstate(over="ignore", invalid="ignore"):
        counts = unit * np.exp(judge.log_loss(unit) - np.log(max(target, 1e-300)))
    check_limit(counts.sum(), MAX_BUDGET, "patients")
    route = _route(problem, counts, method)
    if route == "filling":
        counts = Filling(problem).at_level(target)
        check_reached(counts, slack=1e-8)
    elif route == "program":
        from fusionitr.allocation.program import at_caps, least_cost

        check_reached(at_caps(problem)[0], slack=1e-8)
        counts, converged = least_cost(problem, target)
    if integer:
        counts = round_to_target(problem, counts, target)
        check_reached(counts, slack=1e-11)
    return _allocation(cells, problem, criterion, counts, recruited, integer, converged)


def _quantile(level: float) -> float:
    return ndtri((1 + positive(level, "level", below=1)) / 2)


def _problem(
    cells: Cells,
    criterion: Criterion,
    recruited: Floats,
    minimum: Any,
    caps: Any,
    costs: Any,
    shares: Floats,
    integer: bool,
) -> Problem:
    lower, caps = np.maximum(recruited, cells.by_cell(minimum, "minimum")), cells.caps(caps)
    if integer:
        if (recruited % 1).any():
            raise InputError("recruited must be whole numbers.")
        lower, caps = np.maximum(np.ceil(lower), 1), np.floor(caps)
    lower = lift_counts(lower, shares)
    if not (costs := cells.by_cell(costs, "costs")).all():
        raise InputError("costs must be above 0.")
    empty = ((lower == 0) & (criterion.variances > 0)).any(axis=1)
    for label, cap, least, more in zip(
        cells.subpopulations, caps, lower.sum(axis=1), empty, strict=True
    ):
        if cap < least or (cap == least and (more or cap == 0)):
            raise InputError(
                f"Subpopulation {label!r} is capped at {cap:g}, but needs "
                f"{'more than' if cap == least else 'at least'} {least:g} patients."
            )
    return Problem(criterion, lower, caps, costs, shares)


def _checked_budget(problem: Problem, budget: float, integer: bool) -> float:
    budget, least = positive(budget, "budget"), problem.cost(problem.lower)
    check_limit(budget / problem.costs.min(), MAX_BUDGET, "patients")
    if integer and (problem.costs == 1).all() and budget % 1:
        raise InputError(f"A whole-number plan cannot have {budget:g} patients.")
    if budget * (1 + SLACK) < least:
        raise InputError(
            f"A budget of {budget:,.10g} is too small: the minimum is {least:,.10g}, for the "
            "patients already recruited and the fewest that each cell must have."
        )
    room = problem.caps - problem.lower.sum(axis=1)
    if budget > (most := least + room @ problem.costs.max(axis=1)) * (1 + SLACK):
        raise InputError(f"The caps allow a budget of at most {most:,.10g}, not {budget:,.10g}.")
    return budget


def _route(problem: Problem, counts: Floats, method: str) -> str:
    """How to solve the problem, given the counts of the closed form."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}; choose from {', '.join(METHODS)}.")
    name, arms = problem.criterion.name, counts.shape[1]
    holds = (name == "variance" or (name == "worst-error" and arms == 2)) and bool(
        (counts >= problem.lower).all()
        and (counts.sum(axis=1) <= problem.caps).all()
        and (problem.shortfall(counts) <= 0).all()
    )
    if method == "closed-form" and not holds:
        raise InputError(
            'The closed form does not cover this criterion or these bounds; use method="program".'
        )
    if method != "auto":
        return method
    return "closed-form" if holds else "filling" if can_fill(problem) else "program"


def _allocation(
    cells: Cells,
    problem: Problem,
    name: str,
    counts: Floats,
    recruited: Floats,
    integer: bool,
    converged: bool,
) -> Allocation:
    if not converged:
        warnings.warn("The allocation program stopped short.", ConvergenceWarning, stacklevel=3)
    kind = np.int64 if integer else float
    return Allocation(
        counts=counts.astype(kind),
        additional=(counts - recruited).astype(kind),
        loss=float(np.exp(problem.criterion.log_loss(counts))),
        losses=np.exp(problem.criterion.log_losses(counts)),
        budget=problem.cost(counts),
        criterion=name,
        converged=converged,
        cells=cells,
        variances=problem.criterion.variances,
    )

"""Whole-number plans from fractional ones.

For ``"variance"`` with equal costs, moving single patients reaches the exact optimum at any size.
Otherwise the problem is a knapsack. We then find the best plan among all whose counts lie in a
box around the fractional ones, which on a small problem holds every plan. Least shares are kept to
within one patient.
"""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from fusionitr.allocation.problem import SLACK, Problem
from fusionitr.allocation.shares import ROUNDING
from fusionitr.inputs.arrays import Floats, Ints

BOX = 20_000
"""The most splits tried in one subpopulation: 70 each way for two arms, 1 each way for nine."""
ALL_BOXES = 2_000_000
FRONTIER = 1_000
"""The most partial plans kept while losses are summed over subpopulations."""


def round_within_budget(problem: Problem, ideal: Floats, budget: float) -> Floats:
    """The best whole counts. What is left of the budget buys no further patient."""
    budget *= 1 + SLACK
    problem, counts = _floors(problem, ideal)
    counts = _filled(problem, counts, ideal, budget)
    if _is_separable(problem):
        return _exchanged(problem, counts)
    options = [_options(problem[i], counts[i], len(counts)) for i in range(len(counts))]
    choose = _least_worst if problem.criterion.is_minimax else _least_sum
    chosen = choose([option[1:] for option in options], budget)
    better = np.array([option[0][k] for option, k in zip(options, chosen, strict=True)])
    better = _filled(problem, better, ideal, budget)
    return min(better, counts, key=problem.criterion.log_loss)


def round_to_target(problem: Problem, ideal: Floats, target: float) -> Floats:
    """The cheapest whole counts with a loss of at most the target; caps may make it larger."""
    criterion, level = problem.criterion, np.log(target) + 1e-12
    problem, counts = _floors(problem, ideal)
    rows = np.arange(len(counts))
    while (short := (criterion.log_losses(counts) > level) & _has_room(problem, counts)).any():
        counts[rows, (_may_grow(problem, counts) * ideal / counts).argmax(axis=1)] += short
    if not _is_separable(problem):
        for i in rows:
            splits, _, losses = _options(problem[i], counts[i], len(counts))
            counts[i] = splits[_first_within(losses, level)]
        return counts
    while True:
        harm = _balance(problem, counts)[1]
        spare = (criterion.variances / counts).sum(axis=1) + harm.min(axis=1) <= np.exp(level)
        if not spare.any():
            return counts
        counts[rows, harm.argmin(axis=1)] -= spare


def _floors(problem: Problem, ideal: Floats) -> tuple[Problem, Floats]:
    """The problem with whole lower bounds, and the ideal counts rounded down."""
    lower = np.floor(problem.lower)
    return replace(problem, lower=lower), np.maximum(np.floor(ideal), lower)


def _is_separable(problem: Problem) -> bool:
    plain = np.ptp(problem.costs) == 0 and not problem.shares.any()
    return problem.criterion.name == "variance" and plain


def _may_grow(problem: Problem, counts: Floats) -> np.ndarray:
    """Any arm may get the next patient, unless that leaves one short of its share."""
    short = problem.shortfall(counts) + problem.shares
    most = short.max(axis=1, keepdims=True)
    return (most <= 0) | (short == most)


def _has_room(problem: Problem, counts: Floats) -> np.ndarray:
    return counts.sum(axis=1) + 1 <= problem.caps


def _filled(problem: Problem, counts: Floats, ideal: Floats, budget: float) -> Floats:
    """Add patients while the budget lasts, in the cells that are furthest below the ideal."""
    while True:
        left = budget - problem.cost(counts)
        possible = _has_room(problem, counts)[:, None] & (problem.costs <= left)
        possible &= _may_grow(problem, counts)
        if not possible.any():
            return counts
        need = np.where(possible, ideal / (counts + 0.5), -1.0)
        counts[np.unravel_index(need.argmax(), need.shape)] += 1


def _balance(problem: Problem, counts: Floats) -> tuple[Floats, Floats]:
    """Give each subpopulation its best split, in place.

    Returns the fall in its loss from one more patient in a cell, and the rise from one fewer.
    """
    variances, rows = problem.criterion.variances, np.arange(len(counts))
    while True:
        gain = variances / (counts * (counts + 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            harm = np.where(counts > problem.lower, variances / (counts * (counts - 1)), np.inf)
        move = gain.max(axis=1) > harm.min(axis=1)
        if not move.any():
            return gain, harm
        counts[rows, gain.argmax(axis=1)] += move
        counts[rows, harm.argmin(axis=1)] -= move


def _exchanged(problem: Problem, counts: Floats) -> Floats:
    """Move patients to the worst subpopulation from any that would still be better than it is.

    When none can give, a lower loss needs one more patient there and no fewer anywhere else.
    """
    while True:
        gain, harm = _balance(problem, counts)
        losses = (problem.criterion.variances / counts).sum(axis=1)
        need = np.where(_has_room(problem, counts), losses, 0.0)
        after = losses + harm.min(axis=1)
        worst, donor = need.argmax(), after.argmin()
        if after[donor] >= need[worst] * (1 - 1e-14):
            return counts
        counts[worst, gain[worst].argmax()] += 1
        counts[donor, harm[donor].argmin()] -= 1


def _options(problem: Problem, centre: Floats, boxes: int) -> tuple[Floats, Floats, Floats]:
    """One subpopulation's efficient splits near the centre, their costs and their log losses."""
    arms = len(centre)
    side = int(min(BOX, ALL_BOXES / boxes) ** (1 / arms))
    if side < 3:
        splits = centre[None]
    else:
        corner = np.maximum(centre - side // 2, problem.lower)
        splits = corner + np.indices(arms * [side]).reshape(arms, -1).T
        short = problem.shortfall(splits).max(axis=1) - max(problem.shortfall(centre).max(), 0)
        splits = splits[(splits.sum(axis=1) <= problem.caps) & (short <= ROUNDING)]
    costs, losses = splits @ problem.costs, problem.criterion.log_losses(splits)
    kept = _efficient(costs, losses)
    return splits[kept], costs[kept], losses[kept]


def _efficient(costs: Floats, losses: Floats) -> Ints:
    """The options that nothing as cheap beats, by rising cost and so by falling loss."""
    order = np.lexsort((losses, costs))
    record = np.minimum.accumulate(losses[order])
    return order[np.r_[True, record[1:] < record[:-1]]]


def _first_within(losses: Floats, level: float) -> int:
    """The cheapest efficient option that reaches the level, or else the best."""
    return min(int(np.count_nonzero(losses > level)), len(losses) - 1)


def _least_worst(options: list[tuple[Floats, Floats]], budget: float) -> list[int]:
    """The lowest level of loss that the budget buys for all, or for all that can reach it."""

    def cheapest(level: float) -> list[int]:
        return [_first_within(loss, level) for _, loss in options]

    def affordable(level: float) -> bool:
        return sum(cost[k] for (cost, _), k in zip(options, cheapest(level), strict=True)) <= budget

    levels = np.unique(np.concatenate([loss for _, loss in options]))
    return cheapest(levels[bisect_left(levels, True, key=affordable)])  # type: ignore[call-overload]


def _least_sum(options: list[tuple[Floats, Floats]], budget: float) -> list[int]:
    """The knapsack's dynamic program, one subpopulation at a time."""
    spare = max(budget - sum(cost[0] for cost, _ in options), 0)
    costs, losses, steps = np.zeros(1), np.full(1, -np.inf), []
    for cost, loss in options:
        own = _thinned(np.flatnonzero(cost - cost[0] <= spare), FRONTIER // 4)
        costs = np.add.outer(costs, cost[own] - cost[0]).ravel()
        losses = np.logaddexp.outer(losses, loss[own]).ravel()
        kept = _efficient(costs, losses)
        kept = _thinned(kept[costs[kept] <= spare], FRONTIER)
        costs, losses = costs[kept], losses[kept]
        steps.append((kept // len(own), own[kept % len(own)]))
    chosen, plan = [], -1
    for earlier, option in reversed(steps):
        chosen.append(int(option[plan]))
        plan = earlier[plan]
    return chosen[::-1]


def _thinned(items: Ints, most: int) -> Ints:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]

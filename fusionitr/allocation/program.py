"""The oracle as a cvxpy program.

    minimise  max_i sum_j variance[i, j] / T[i, j]
    such that sum(cost * T) <= budget,  T >= lower,  sum_j T[i, j] <= cap[i],
              T[i, j] >= share[j] * sum_k T[i, k]

The variable is ``x = T / guess``, so that every cell's is near 1 however the variances differ.
"""

import warnings
from bisect import bisect_left
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import erfcx, log_ndtr

from fusionitr.allocation.criteria import Criterion, variance_of_means, z_scores
from fusionitr.allocation.problem import Problem, sliver
from fusionitr.allocation.shares import lift_counts
from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats

ROUNDS = 12


def least_loss(problem: Problem, budget: float) -> tuple[Floats, bool]:
    """The best counts within the budget, and whether the solver reached its tolerance.

    A cap can fix the worst loss, and leave many plans equally good. We then take the one that is
    best for the other subpopulations.
    """
    capped = np.flatnonzero(np.isfinite(problem.caps))
    if not (len(capped) and problem.criterion.is_minimax):
        return _within_budget(problem, budget)
    full, accurate = at_caps(problem)
    best_possible = problem.criterion.log_losses(full)
    order = capped[np.argsort(-best_possible[capped], kind="stable")]
    plans: dict[int, tuple[Floats, bool]] = {}

    def budget_binds(filled: int) -> bool:
        """Fill the few worst to their caps, solve for the others, and see if no cap holds them."""
        rest = np.setdiff1d(np.arange(len(full)), order[:filled])
        left = budget - problem[order[:filled]].cost(full[order[:filled]])
        counts, solved = full.copy(), True
        if left < problem[rest].cost(problem.lower[rest]):
            return True
        if len(rest):
            counts[rest], solved = _within_budget(problem[rest], left)
        plans[filled] = counts, solved and accurate
        if filled == len(order):
            return True
        cap_level = best_possible[order[filled]]
        reached = problem.criterion[rest].log_loss(counts[rest])
        return bool(np.isinf(cap_level) or reached > cap_level + 2e-6 * max(1, abs(cap_level)))

    filled = bisect_left(range(len(order) + 1), True, key=budget_binds)
    return plans[filled if filled in plans else filled - 1]


def least_cost(problem: Problem, target: float) -> tuple[Floats, bool]:
    """The cheapest counts whose loss is at most the target, for a criterion on variances."""
    shares = sliver(problem.closed_form())
    scale = np.exp(problem.criterion.log_losses(shares)) / target
    return _refined(problem, problem.allowed(shares * scale[:, None]), target=target)


def at_caps(problem: Problem) -> tuple[Floats, bool]:
    """The best split of each cap. A subpopulation without one stays at its lower bounds."""
    full, accurate, capped = problem.lower.copy(), True, np.isfinite(problem.caps)
    if capped.any():
        shares = sliver(problem[capped].closed_form())
        guess = shares * (problem.caps[capped] / shares.sum(axis=1))[:, None]
        full[capped], accurate = _refined(problem[capped], problem[capped].allowed(guess))
    return full, accurate


def _within_budget(problem: Problem, budget: float) -> tuple[Floats, bool]:
    guess = problem.spending(lift_counts(sliver(problem.closed_form()), problem.shares), budget)
    if problem.cost(problem.lower) >= budget * (1 - 1e-9):
        return guess, True
    counts, accurate = _refined(problem, guess, budget=budget)
    return problem.spending(sliver(counts - problem.lower), budget), accurate


def _refined(problem: Problem, guess: Floats, **goal: float) -> tuple[Floats, bool]:
    """Solve, and solve again from the answer for as long as the guess proves a poor one."""
    criterion = problem.criterion
    if not criterion.variances.any():
        return guess, True
    for _ in range(ROUNDS):
        guess = sliver(guess)
        x, accurate = _solve(problem, guess, **goal)
        counts = problem.allowed(np.where(criterion.variances > 0, guess * np.maximum(x, 1e-6), 0))
        if criterion.gaps is None and x.sum() < 100 * x.size:
            settled = bool(criterion.log_loss(counts) > criterion.log_loss(guess) - 3)
        else:
            before, after = criterion.log_loss(guess), criterion.log_loss(counts)
            settled = abs(after - before) <= 1e-6 * max(1, abs(after))
        if accurate and settled:
            return counts, True
        guess = counts
    return guess, False


def _solve(
    problem: Problem, guess: Floats, budget: float | None = None, target: float | None = None
) -> tuple[Floats, bool]:
    """One program. With neither budget nor target, each subpopulation makes the most of its cap."""
    criterion, x = problem.criterion, cp.Variable(guess.shape, nonneg=True)
    separately = budget is None and target is None
    spent = cp.sum(cp.multiply(problem.costs * guess / (budget or problem.cost(guess)), x))

    if criterion.gaps is None:
        spread = variance_of_means(criterion.variances, guess)
        each = spread.sum(axis=1, keepdims=True)
        unit = np.where(each > 0, each, 1.0) if separately else target or each.max()
        losses, constraints = _variance(criterion, cp.multiply(spread / unit, cp.inv_pos(x)))
    else:
        losses, constraints = _log_error(criterion, guess, x, separately)

    if problem.lower.any():
        constraints.append(x >= problem.lower / guess)
    if len(capped := np.flatnonzero(np.isfinite(problem.caps))):
        filled = cp.multiply(guess[capped] / problem.caps[capped, None], x[capped])
        constraints.append(cp.sum(filled, axis=1) <= 1)
    for j in np.flatnonzero(problem.shares):
        parts = cp.multiply(guess / guess.sum(axis=1, keepdims=True), x)
        constraints.append(parts[:, j] >= problem.shares[j] * cp.sum(parts, axis=1))
    if target is not None:
        objective = spent
        constraints.append(losses <= 1)
    elif separately:
        objective = cp.sum(losses)
    else:
        objective = cp.max(losses)
        constraints.append(spent <= 1)

    program = cp.Problem(cp.Minimize(objective), constraints)
    tolerance = 1e-9 if criterion.gaps is None else 1e-7  # exponential cones cannot reach 1e-9
    settings = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tolerance)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            program.solve(solver="CLARABEL", accept_unknown=True, **settings)
    except cp.SolverError as error:
        raise SolverError(f"Clarabel failed on the allocation program: {error}") from None
    if x.value is None:
        raise SolverError(f"Clarabel found the allocation program {program.status}.")
    return x.value, program.status == cp.OPTIMAL


def _variance(criterion: Criterion, spread: Any) -> tuple[Any, list[Any]]:
    if criterion.name == "variance":
        return cp.sum(spread, axis=1), []
    third = cp.Variable(spread.shape[0])  # the sum of the two largest is least over this level
    return 2 * third + cp.sum(cp.pos(spread - third[:, None]), axis=1), []


def _log_error(
    criterion: Criterion, guess: Floats, x: Any, separately: bool
) -> tuple[Any, list[Any]]:
    """The log of each union bound, or for "most-found" of their sum, shifted and scaled.

    A rival's score is ``z = z0 * sqrt(u)``, with ``u <= 1 / (a / x[best] + (1 - a) / x[rival])``.
    cvxpy has no exact ``log Phi(-z)``, so we give it the second-order expansion at z0, which is
    convex in x. The caller repeats until the expansion is at the optimum.
    """
    assert criterion.gaps is not None
    spread = variance_of_means(criterion.variances, guess)
    row, rival = np.nonzero(np.isfinite(criterion.gaps))
    best = criterion.gaps.argmax(axis=1)[row]
    pair = spread[row, best] + spread[row, rival]
    a = np.divide(spread[row, best], pair, out=np.full(len(row), 0.5), where=pair > 0)

    scores = z_scores(criterion.gaps, spread)
    least = scores.min(axis=1 if separately else None, keepdims=True)
    least = np.where(np.isinf(least), 1.0, least)
    z0 = np.minimum(scores, 2 * least + 8)[row, rival]  # larger ones add nothing but bad scaling
    hazard = np.sqrt(2 / np.pi) / erfcx(z0 / np.sqrt(2))
    curvature = np.minimum(np.where(z0 < 1e3, hazard * (hazard - z0), 1.0), hazard / z0)

    u, p, q = (cp.Variable(len(row)) for _ in range(3))
    constraints = [cp.multiply(a, p) + cp.multiply(1 - a, q) <= u]
    for above, count in ((p, x[row, best]), (q, x[row, rival])):  # above >= u**2 / count
        constraints.append(cp.SOC(above + count, cp.vstack([2 * u, above - count]), axis=0))
    terms = (
        log_ndtr(-z0)
        - np.broadcast_to(log_ndtr(-least), guess.shape)[row, rival]
        - cp.multiply(np.maximum(hazard - curvature * z0, 0) * z0, cp.sqrt(u) - 1)
        - cp.multiply(curvature * z0**2 / 2, u - 1)
    )
    if guess.shape[1] > 2:
        terms = cp.log_sum_exp(cp.reshape(terms, (len(guess), -1), order="C"), axis=1)
    if not (separately or criterion.is_minimax):
        terms = cp.log_sum_exp(terms)
    return cp.multiply(terms, 1 / (1 + least.ravel() ** 2 / 2)), constraints

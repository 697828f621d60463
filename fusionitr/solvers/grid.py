"""Where a path ends: the lambda past which the solution no longer changes."""

from collections.abc import Callable

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.solution import TIE, Solution

Solver = Callable[[Floats], list[Solution]]

MARGIN = 1.001
"""The end is placed just past the last merge, so that rounding cannot undo the merge."""


def end_of_path(problem: Problem, solver: Solver, exact: bool) -> float:
    """The end of the path, or 1 if the penalty changes nothing at any lambda."""
    is_norm = problem.penalty.is_norm(problem.loss.shape)
    if exact and is_norm:
        return _dual_norm(problem, solver) or 1.0
    return _search(problem, solver, TIE / 4 if is_norm else 1e-3) or 1.0


def _dual_norm(problem: Problem, solver: Solver) -> float:
    """The largest ``<pull, B> / P(B)``, where ``pull`` is minus the gradient at the path's end.

    Dinkelbach's method: the prox at a lower bound gives a ``B`` with a larger ratio, or none.
    """
    loss, penalty = problem.loss, problem.penalty
    pull = -loss.gradient(solver(np.array([1e100]))[0].coef)
    direction = pull / problem.curvature
    if np.vdot(pull, direction) <= 1e-16 * problem.baseline:
        return 0.0
    lam = 0.0
    while (size := penalty.value(direction)) > 0 and np.vdot(pull, direction) / size > lam:
        lam = MARGIN * float(np.vdot(pull, direction)) / size
        direction = penalty.prox_diagonal(pull / problem.curvature, lam / problem.curvature)
    return lam


def _search(problem: Problem, solver: Solver, tolerance: float) -> float:
    """Climb by tens until the penalty is spent, then bisect for where the path gets that far."""
    loss, penalty = problem.loss, problem.penalty

    def solution(lam: float) -> Floats:
        return solver(np.array([lam]))[0].coef

    probe = np.random.default_rng(0).normal(size=loss.shape) * problem.units
    size = abs(penalty.value(probe))
    if not 0 < size < np.inf:
        return 0.0
    lams = 1e-2 * problem.baseline / size * 10.0 ** np.arange(13)
    coefs = [solution(lams[0])]
    while len(coefs) < len(lams) and abs(penalty.value(coefs[-1])) > 1e-10 * size:
        coefs.append(solution(lams[len(coefs)]))

    def arrived(coef: Floats) -> bool:
        return bool((abs(coef - coefs[-1]) <= tolerance * problem.units).all())

    high = next(lam for lam, coef in zip(lams, coefs, strict=False) if arrived(coef))
    while high <= lams[0] and arrived(solution(high / 10)):
        high /= 10
        if high < 1e-6 * lams[0]:
            return 0.0
    for ratio in (10**0.5, 10**0.25, 10**0.125):
        high = high / ratio if arrived(solution(high / ratio)) else high
    return MARGIN * float(high)

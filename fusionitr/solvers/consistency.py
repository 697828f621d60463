"""Whether the shortcuts of a loss and a penalty agree with the expressions that define them."""

from contextlib import suppress

import cvxpy as cp
import numpy as np

from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses import Loss
from fusionitr.penalties import Penalty
from fusionitr.solvers.problem import Problem

AGREEMENT = 1e-6
"""Two formulas for a part of the objective may differ by this share of it."""


def is_gradient(problem: Problem, eta: Floats) -> bool:
    """Whether the loss lies above the tangent that its derivatives give, near and far.

    A convex function never fails this, even at a kink, and a wrong slope fails it at some distance.
    """
    loss = problem.loss
    value, first = loss.evaluate(eta), loss.derivatives(eta)[0]
    rounding = 1e-12 * (abs(value) + problem.baseline + abs(first) @ abs(eta))
    random = np.random.default_rng(0).normal(size=len(eta))
    for direction in (random, first / loss.share, np.ones(len(eta))):
        unit = problem.rough_fit.spread / (abs(direction).max() or 1.0)
        for length in np.outer([1e-1, 1e-2, 1e-3, 1e-4, 1e-5], [unit, -unit]).flat:
            moved = eta + length * direction
            with np.errstate(all="ignore"):
                if loss.evaluate(moved) < value + first @ (moved - eta) - rounding:
                    return False
    return True


def inconsistencies(
    problem: Problem, lam: float, coef: Floats, eta: Floats, conic: bool
) -> list[str]:
    """The formulas that disagree at these coefficients and their predictor.

    An expression of the loss that has variables of its own is compared only if ``conic`` solvers
    can be afforded.
    """
    loss, penalty = problem.loss, problem.penalty
    value, size = loss.evaluate(eta), problem.cached.value(coef) if lam else 0.0
    if not np.isfinite(value + size):
        return []
    allowed, found = AGREEMENT * problem.scale(abs(value) + lam * abs(size)), []
    if loss.is_smooth and not is_gradient(problem, eta):
        found.append(f"{type(loss).__name__}.derivatives are not those of the loss")
    with suppress(SolverError):
        affordable = conic or not loss.expression(cp.Constant(eta)).variables()
        if affordable and abs(Loss.evaluate(loss, eta) - value) > allowed:
            found.append(f"{type(loss).__name__}.evaluate disagrees with its expression")
    with suppress(SolverError):
        terms = problem.cached.terms(loss.shape)
        sizes = [Penalty.value(penalty, coef), terms.value(coef) if terms else size] if lam else []
        if any(lam * abs(other - size) > allowed for other in sizes):
            found.append(f"the value or the terms of {penalty!r} disagree with its expression")
    return found

"""Adaptive reweighting: a concave penalty, minimised through a sequence of convex problems.

Each step replaces the concave penalty by its tangent at the current coefficients. The tangent lies
above it and touches it there, so the concave objective cannot rise (majorise-minimise).
"""

from dataclasses import replace

import numpy as np

from fusionitr.arrays import Floats
from fusionitr.losses import LeastSquares
from fusionitr.penalties import Concave
from fusionitr.solvers.convex import ConvexSolver
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Settings
from fusionitr.solvers.solution import Solution

MAX_STEPS = 1_000
SETTLED = 1e-8
"""Reweighting ends when a step lowers the concave objective by less than this share of the loss."""


def reweight(
    loss: LeastSquares, penalty: Concave, lam: float, start: Floats, solver: str, settings: Settings
) -> Solution:
    """The last convex solution, with the concave objectives as its ``history``."""
    coef, history = start, [loss.quick_value(start) + lam * penalty.total(start, lam)]
    for _ in range(MAX_STEPS):
        convex = ConvexSolver(Problem(loss, penalty.tangent(coef, lam)), solver, settings)
        [solution] = convex(np.array([lam]), coef)
        coef, fit = solution.coef, loss.quick_value(solution.coef)
        history.append(fit + lam * penalty.total(coef, lam))
        if history[-2] - history[-1] <= SETTLED * loss.scale(fit) or not solution.converged:
            return replace(solution, history=tuple(history))
    return replace(solution, history=tuple(history), converged=False)

"""Adaptive reweighting: a concave penalty, minimised through a sequence of convex problems.

Each step replaces the concave penalty by its tangent at the current coefficients. The tangent lies
above it and touches it there, so the concave objective cannot rise (majorise-minimise).
When the steps line up, the next tangent is taken at their limit, if the objective is lower there.
"""

from dataclasses import replace

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.losses import Loss
from fusionitr.penalties import Concave
from fusionitr.solvers.convex import ConvexSolver
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Options
from fusionitr.solvers.solution import Solution

MAX_STEPS = 1_000
SETTLED = 1e-12
"""Reweighting ends when a step lowers the concave objective by less than this share of the loss."""


def reweight(
    loss: Loss, penalty: Concave, lam: float, start: Floats, solver: str, options: Options
) -> Solution:
    """The last convex solution, with the concave objectives as its ``history``."""

    def objective(coef: Floats, shared_coef: Floats | None = None) -> float:
        return loss.quick_value(coef, shared_coef) + lam * penalty.total(coef, lam)

    coef, history, last_step = start, [objective(start)], np.zeros(loss.shape)
    for _ in range(MAX_STEPS):
        convex = ConvexSolver(Problem(loss, penalty.tangent(coef, lam)), solver, options)
        [solution] = convex(np.array([lam]), coef)
        step, coef = solution.coef - coef, solution.coef
        history.append(objective(coef, solution._shared))
        fall = history[-2] - history[-1]
        scale = solution.problem.scale(loss.quick_value(coef, solution._shared))
        if fall <= SETTLED * scale or not solution.converged:
            return replace(solution, history=tuple(history))
        reach, last_step = _reach(last_step, step, loss.squares), step
        if reach and objective(coef + reach * step) < history[-1]:
            coef, last_step = coef + reach * step, 0 * step
    return replace(solution, history=tuple(history), converged=False)


def _reach(last_step: Floats, step: Floats, curvature: Floats) -> float:
    """The sum of the steps to come, in units of ``step``, if they form a geometric series."""
    old, new = np.vdot(curvature, last_step**2), np.vdot(curvature, step**2)
    overlap = np.vdot(curvature, last_step * step)
    if overlap <= 0.95 * np.sqrt(old * new):
        return 0.0
    rate = min(float(overlap / old), 0.95)
    return rate / (1 - rate)

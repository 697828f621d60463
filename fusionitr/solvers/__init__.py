"""Minimise ``loss(B) + lam * P(B)``, and check the answer."""

from fusionitr.solvers.complexity import degrees_of_freedom, knots, path_complexity
from fusionitr.solvers.dispatch import Path, lambda_grid, lambda_max, solve, solve_path
from fusionitr.solvers.duality import Dual
from fusionitr.solvers.plain import plain_reference
from fusionitr.solvers.solution import Solution, Trace
from fusionitr.solvers.verification import Verification, certify, verify

__all__ = [
    "Dual",
    "Path",
    "Solution",
    "Trace",
    "Verification",
    "certify",
    "degrees_of_freedom",
    "knots",
    "lambda_grid",
    "lambda_max",
    "path_complexity",
    "plain_reference",
    "solve",
    "solve_path",
    "verify",
]

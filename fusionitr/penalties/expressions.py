"""Checks and values of the cvxpy expressions that define penalties."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cvxpy as cp

from fusionitr.errors import InputError, SolverError
from fusionitr.losses.conic import solve_accurately


@contextmanager
def blaming(name: str, shape: tuple[int, ...]) -> Iterator[None]:
    """Say which expression failed and on what shape, which inside ``SCAF`` the user cannot know."""
    try:
        yield
    except (InputError, SolverError):
        raise
    except Exception as error:
        raise InputError(
            f"{name}.expression fails when coef has shape {shape}, arms by "
            f"columns. {type(error).__name__}: {str(error).strip()}"
        ) from error


def as_convex_scalar(found: Any, name: str) -> cp.Expression:
    """What ``name.expression`` returned, refused with the reason unless it is scalar and convex."""
    if isinstance(found, int | float):
        return cp.Constant(found)
    if not isinstance(found, cp.Expression) or found.size != 1:
        what = f"has shape {found.shape}" if hasattr(found, "shape") else f"is {found!r}"
        raise InputError(f"{name}.expression must return one cvxpy scalar, but it {what}.")
    if not found.is_convex():
        raise InputError(
            f"{name}.expression is not convex, or cvxpy cannot prove that it is (its curvature "
            f"is {found.curvature.lower()}). Rewrite it with cvxpy's convex atoms, or for a "
            "concave penalty wrap a convex one in Log, SCAD or MCP."
        )
    return found if found.ndim == 0 else cp.sum(found)


def minimum(expression: cp.Expression) -> float:
    """The least value over the expression's variables, which are left where it is reached."""
    if not expression.variables():
        return float(expression.value)
    program = cp.Problem(cp.Minimize(expression))
    try:
        solve_accurately(program, "clarabel")
    except SolverError:
        if program.status not in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
            raise
    return float(program.solution.opt_val)

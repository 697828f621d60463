"""Checks and values of the cvxpy expressions that define penalties."""

from collections.abc import Iterator
from contextlib import contextmanager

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

"""Check a cvxpy expression, and minimise one by Clarabel or SCS as accurately as they can."""

import warnings
from concurrent.futures import Future
from threading import Thread
from typing import Any

import cvxpy as cp
from cvxpy.atoms.atom import Atom

from fusionitr.errors import InputError, SolverError

TOLERANCES = {"clarabel": (1e-12, 1e-10, 1e-9), "scs": (1e-10,)}
"""Each solver's tolerances, tried in turn until it reports an accurate optimum."""
RETRIES: dict[str, list[dict[str, Any]]] = {
    "clarabel": [
        {"equilibrate_enable": equilibrate, "max_step_fraction": step, "warm_start": False}
        for step in (0.99, 0.9, 0.8)
        for equilibrate in (False, True)
    ],
    "scs": [],
}
"""Other routes to the last tolerance. On cones, Clarabel stalls just short of it now and then."""
_SCS_INTERRUPTED = -5
_HOMOGENEOUS = (cp.abs, cp.maximum, cp.minimum, cp.max, cp.norm1, cp.norm_inf, cp.Pnorm)


def as_convex_scalar(found: Any, name: str, advice: str = "") -> cp.Expression:
    """What ``name.expression`` returned, refused with the reason unless it is scalar and convex."""
    if isinstance(found, int | float):
        return cp.Constant(found)
    if not isinstance(found, cp.Expression) or found.size != 1:
        what = f"has shape {found.shape}" if hasattr(found, "shape") else f"is {found!r}"
        raise InputError(f"{name}.expression must return one cvxpy scalar, but it {what}.")
    if not found.is_convex():
        raise InputError(
            f"{name}.expression is not convex, or cvxpy cannot prove that it is (its curvature "
            f"is {found.curvature.lower()}). Rewrite it with cvxpy's convex atoms{advice}."
        )
    return found if found.ndim == 0 else cp.sum(found)


def solve_accurately(program: cp.Problem, solver: str) -> bool:
    """Solve, and say whether the status was accurate. Raise if there is no answer at all."""
    status = "solver error"
    attempts = [solver_options(solver, tolerance) for tolerance in TOLERANCES[solver]]
    for options in attempts + [attempts[-1] | route for route in RETRIES[solver]]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            try:
                _solve(program, solver, **options)
            except cp.SolverError:
                continue
        status = program.status
        if status == cp.OPTIMAL:
            return True
    if status not in cp.settings.SOLUTION_PRESENT or program.variables()[0].value is None:
        raise SolverError(f"{solver} found no solution: its status is {status!r}.")
    return False


def in_units(expression: cp.Expression, unit: float) -> cp.Expression:
    """The same function, with each kink ``f(v)`` of an affine ``v`` as ``unit * f(v / unit)``.

    A conic solver has a variable for each kink, which it finds accurately only if that is near 1.
    """
    if expression.is_affine():
        return expression
    if isinstance(expression, _HOMOGENEOUS) and all(v.is_affine() for v in expression.args):
        return unit * expression.copy([v / unit for v in expression.args])
    if not isinstance(expression, Atom):
        return expression
    return expression.copy([in_units(part, unit) for part in expression.args])


def solver_options(solver: str, tolerance: float) -> dict[str, Any]:
    """A solver's settings for one tolerance."""
    if solver == "clarabel":
        return dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
    return {"eps_abs": tolerance, "eps_rel": tolerance, "max_iters": 20_000}


def _solve(program: cp.Problem, solver: str, warm_start: bool = True, **options: Any) -> None:
    """``program.solve``, which Ctrl-C interrupts.

    Clarabel never looks for the signal, so it is waited for from another thread, and left to end
    there. SCS catches the signal itself, and cvxpy would report that as a failure.
    """
    data, chain, inverse = program.get_problem_data(solver.upper(), solver_opts=options)
    answer: Future[Any] = Future()

    def run() -> None:
        try:
            answer.set_result(chain.solve_via_data(program, data, warm_start, False, options))
        except BaseException as error:
            answer.set_exception(error)

    Thread(target=run, daemon=True).start()
    if solver == "scs" and answer.result()["info"]["status_val"] == _SCS_INTERRUPTED:
        raise KeyboardInterrupt
    program.unpack_results(answer.result(), chain, inverse)

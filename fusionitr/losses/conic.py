"""Run a cvxpy problem through Clarabel or SCS, as accurately as they can."""

import warnings
from typing import Any

import cvxpy as cp

from fusionitr.errors import SolverError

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


def solve_accurately(program: cp.Problem, solver: str) -> bool:
    """Solve, and say whether the status was accurate. Raise if there is no answer at all."""
    status = "solver error"
    attempts = [solver_options(solver, tolerance) for tolerance in TOLERANCES[solver]]
    for options in attempts + [attempts[-1] | route for route in RETRIES[solver]]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            try:
                program.solve(solver=solver.upper(), **options)
            except cp.SolverError:
                continue
        status = program.status
        if status == cp.OPTIMAL:
            return True
    if status not in cp.settings.SOLUTION_PRESENT or program.variables()[0].value is None:
        raise SolverError(f"{solver} found no solution: its status is {status!r}.")
    return False


def solver_options(solver: str, tolerance: float) -> dict[str, Any]:
    """A solver's settings for one tolerance."""
    if solver == "clarabel":
        return dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
    return {"eps_abs": tolerance, "eps_rel": tolerance, "max_iters": 20_000}

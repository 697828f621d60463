"""The reference: the problem as the paper writes it, handed to a conic solver through cvxpy.

It reads the rows of the data and the penalty's expression. It uses no gradient and no prox.
"""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import orth
from scipy.sparse import coo_array

from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.losses.least_squares import Rows
from fusionitr.losses.schur import NEGLIGIBLE
from fusionitr.penalties import Penalty
from fusionitr.solvers.problem import Problem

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


class Reference:
    """The cvxpy problem, compiled once for all lambdas."""

    def __init__(self, problem: Problem) -> None:
        loss, self.problem = problem.loss, problem
        rows = _compressed(loss.rows)
        # The variables and the objective are rescaled to be near 1, which changes no optimum.
        spread = np.sqrt(2 * loss.scale(loss.quadratic.constant))
        unit = _geometric_mean(loss.units) if problem.penalty.is_norm(loss.shape) else 1.0
        self._variable, self._lam = cp.Variable(loss.shape), cp.Parameter(nonneg=True)
        self._lam_unit = unit / spread**2
        coef = cp.multiply(np.broadcast_to(loss.units / unit, loss.shape), self._variable)

        design = _by_arm(rows.X * loss.units / spread, rows.arm, loss.shape[0])
        fitted = design @ cp.vec(self._variable, order="C")
        if rows.shared.any():
            norms = np.linalg.norm(rows.shared, axis=0)
            # Only the span of the shared columns matters, and Clarabel fails on dependent ones.
            basis = orth(rows.shared[:, norms > 0] / norms[norms > 0], rcond=NEGLIGIBLE**0.5)
            fitted += basis @ cp.Variable(basis.shape[1])
        y = (rows.y + rows.X @ (loss.origin - problem.anchor)) / spread
        squares = cp.sum_squares(fitted - y) / 2
        penalty = problem.penalty.checked_expression(coef)

        centred = (
            [cp.sum(self._variable[:, problem.flat], axis=0) == 0] if problem.flat.any() else []
        )
        self._program = cp.Problem(cp.Minimize(squares + self._lam * penalty), centred)

    def run(self, lam: float, solver: str) -> tuple[Floats, int, bool]:
        """The coefficients, the solver's iteration count, and whether it was accurate."""
        self._lam.value = lam * self._lam_unit
        accurate = solve_accurately(self._program, solver)
        coef = self.problem.finish(self._variable.value * self.problem.loss.units)
        return coef, self._program.solver_stats.num_iters, accurate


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


def conic_prox(penalty: Penalty, point: Floats, steps: Floats) -> Floats:
    """The minimiser of ``sum((B - point)**2 / steps) / 2 + P(B)``, from the expression alone."""
    size = float(np.linalg.norm(point / np.sqrt(steps))) or 1.0
    units = size * np.sqrt(steps)
    unit = _geometric_mean(units) if penalty.is_norm(point.shape) else 1.0
    move = cp.Variable(point.shape)
    value = penalty.checked_expression((point + cp.multiply(units, move)) / unit)
    objective = cp.sum_squares(move) / 2 + unit / size**2 * value
    solve_accurately(cp.Problem(cp.Minimize(objective)), "clarabel")
    return point + units * move.value


def _compressed(rows: Rows) -> Rows:
    """Rotate each arm's weighted rows onto at most one a column, which keeps the sum of squares."""
    table = np.column_stack([rows.X, rows.shared, rows.y]) * np.sqrt(rows.weight)[:, None]
    arms = np.unique(rows.arm)
    blocks = [np.linalg.qr(table[rows.arm == a], mode="r") for a in arms]
    table, arm = np.vstack(blocks), np.repeat(arms, [len(block) for block in blocks])
    d = rows.X.shape[1]
    return Rows(table[:, :d], table[:, d:-1], table[:, -1], arm, np.ones(len(arm)))


def _by_arm(X: Floats, arm: Ints, n_arms: int) -> coo_array:
    """The matrix whose product with the flattened ``B`` is ``X[i] @ B[arm[i]]`` in row ``i``."""
    (n, d), (i, k) = X.shape, np.nonzero(X)
    return coo_array((X[i, k], (i, arm[i] * d + k)), shape=(n, n_arms * d))


def _geometric_mean(values: Floats) -> float:
    return float(np.exp(np.log(values).mean()))

"""The reference: the problem as the paper writes it, handed to a conic solver through cvxpy.

It reads the rows of the data and the penalty's expression. It uses no gradient and no prox.
"""

import cvxpy as cp
import numpy as np
from scipy.sparse import coo_array

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.losses.conic import in_units, solve_accurately
from fusionitr.losses.descent import start_near
from fusionitr.penalties import Penalty
from fusionitr.solvers.problem import Problem


class Reference:
    """The cvxpy problem, compiled once for all lambdas.

    The variables are measured from the anchor, and they and the objective are rescaled to be near
    1. That changes no optimum.
    """

    def __init__(self, problem: Problem) -> None:
        loss, self.problem = problem.loss, problem
        (_, baseline, spread), units = problem.rough_fit, problem.units
        self._start = start_near(
            loss, loss.fitted(np.zeros(loss.shape) + problem.anchor, np.zeros(loss.n_shared))
        )
        # Only the span of the shared columns matters, and Clarabel fails on dependent ones.
        self._rows = np.column_stack([loss.X * units / spread, loss.span.basis])
        self._own, self._shared = cp.Variable(loss.shape), cp.Variable(loss.span.basis.shape[1])
        if loss.is_quadratic:
            table = np.column_stack([self._rows, (loss.y - self._start) / spread])
            table, arm = _compressed(table * np.sqrt(loss.share)[:, None], loss.arm)
            value = cp.sum_squares(self._predictor(table[:, :-1], arm) - table[:, -1]) / 2
            baseline = spread**2
        else:
            eta = self._start + spread * self._predictor(self._rows, loss.arm)
            value = in_units(loss.checked_expression(eta), spread) / baseline

        unit = _geometric_mean(units) if problem.cached.is_norm(loss.shape) else 1.0
        coef = cp.multiply(np.broadcast_to(units / unit, loss.shape), self._own)
        self._lam, self._lam_unit = cp.Parameter(nonneg=True), unit / baseline
        objective = value + self._lam * problem.penalty.checked_expression(coef)
        centred = [cp.sum(self._own[:, problem.flat], axis=0) == 0] if problem.flat.any() else []
        self._program = cp.Problem(cp.Minimize(objective), centred)

    def run(self, lam: float, solver: str) -> tuple[Floats, Floats, int, bool]:
        """Own and shared coefficients, the iteration count, and whether it was accurate."""
        problem, loss = self.problem, self.problem.loss
        self._lam.value = lam * self._lam_unit
        accurate = solve_accurately(self._program, solver)
        coef = problem.finish(self._own.value * problem.units)
        shared_coef = np.zeros(loss.n_shared)
        if self._shared.size:
            moved = self._predictor(self._rows, loss.arm).value
            shared_coef = problem.shared_part(coef, self._start + problem.rough_fit.spread * moved)
        return coef, shared_coef, self._program.solver_stats.num_iters, accurate

    def _predictor(self, rows: Floats, arm: Ints) -> cp.Expression:
        arms, d = self._own.shape
        own = by_arm(rows[:, :d], arm, arms) @ cp.vec(self._own, order="C")
        return own + rows[:, d:] @ self._shared if self._shared.size else own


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


def _compressed(table: Floats, arm: Ints) -> tuple[Floats, Ints]:
    """Rotate each arm's rows onto at most one a column, which keeps every sum of squares."""
    arms = np.unique(arm)
    blocks = [np.linalg.qr(table[arm == a], mode="r") for a in arms]
    return np.vstack(blocks), np.repeat(arms, [len(block) for block in blocks])


def by_arm(X: Floats, arm: Ints, n_arms: int) -> coo_array:
    """The matrix whose product with the flattened ``B`` is ``X[i] @ B[arm[i]]`` in row ``i``."""
    (n, d), (i, k) = X.shape, np.nonzero(X)
    return coo_array((X[i, k], (i, arm[i] * d + k)), shape=(n, n_arms * d))


def _geometric_mean(values: Floats) -> float:
    return float(np.exp(np.log(values).mean()))

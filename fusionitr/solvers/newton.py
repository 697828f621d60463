"""Proximal Newton (Lee, Sun and Saunders, 2014): any smooth loss, through a solver of quadratics.

Each step minimises the loss's second-order model plus the penalty, and searches along the line to
the answer. The optimality residual there is at most the inner solver's plus the error in the
model's gradient, so a loose inner tolerance serves while that error is large.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.errors import NoMinimumError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import listed
from fusionitr.losses import LeastSquares
from fusionitr.losses.descent import MAX_STEPS, start_near
from fusionitr.losses.expansion import Expansion
from fusionitr.losses.model import Model
from fusionitr.solvers.problem import Problem, QuadraticSolver

FIRST_ERROR = 1e-2
"""The error that is assumed at a new lambda."""
FORCING = 1e-3
"""The inner tolerance, as a share of the last step's error. It also halves with each step."""
STALE = 1e-6
"""The Hessian is kept while the error is below this, and falls threefold with each step."""
SUSPECT = 8
"""After this many steps at one lambda, a point that barely gains is tested for running off."""


class Answer(NamedTuple):
    """The minimiser at one lambda."""

    coef: Floats
    shared_coef: Floats | None
    n_iter: int
    residual: float


class Newton:
    """Newton's method on one problem."""

    def __init__(self, problem: Problem, inner: QuadraticSolver, tol: float, max_iter: int) -> None:
        self.problem, self.inner, self.tol, self.max_iter = problem, inner, tol, max_iter
        self._last: tuple[Floats, ...] = ()

    def run(self, lams: Floats, start: Floats) -> list[Answer]:
        """Solve at each lambda from the answer before it. ``start`` is measured from the anchor."""
        problem, loss = self.problem, self.problem.loss
        if loss.is_quadratic:  # the model is the loss, so one step solves the whole path
            model = local_model(problem, problem.anchor)
            coefs, *facts = self.inner.minimise(model, lams, start, self.tol, self.max_iter)
            rows = zip(problem.finish(coefs), *(fact.tolist() for fact in facts), strict=True)
            return [Answer(coef, None, n_iter, residual) for coef, n_iter, residual in rows]
        point = self.expansion(start, *self._last)
        answers = [self.minimise(point, lam) for lam in lams.tolist()]
        self._last = (point.descent.eta,)
        return answers

    def expansion(self, start: Floats, *predictors: Floats) -> Expansion:
        """The loss's expansion at ``start``, or at the anchor if the loss is vastly lower there.

        The shared part starts near one of the ``predictors``, if that helps.
        """
        problem, loss = self.problem, self.problem.loss
        own = loss.fitted(start + problem.anchor, np.zeros(loss.n_shared))
        eta = start_near(loss, own, *predictors)
        if start.any() and loss.excess(eta) > 1e3 * problem.baseline:
            return self.expansion(np.zeros(loss.shape))
        return Expansion(loss, problem.rough_fit, problem.flat, start, eta)

    def minimise(self, point: Expansion, lam: float, error: float = FIRST_ERROR) -> Answer:
        """Move the point to the minimum at this lambda, from which it is about ``error`` away."""
        lams, n_iter, goal, visited = np.array([lam]), 0, np.inf, []
        for left in range(MAX_STEPS)[::-1]:
            visited.append((point.coef, point.descent.eta))
            del visited[:-SUSPECT]
            goal = max(self.tol / 2, min(goal / 2, FORCING * error))
            found = self.inner.minimise(point.model, lams, point.coef, goal, self.max_iter - n_iter)
            error, last_error = point.move(found[0][0]), error
            n_iter, residual = n_iter + int(found[1][0]), float(found[2][0]) + error
            settling = error <= STALE or not (left and point.length)
            if settling and len(visited) == SUSPECT and not self.problem.loss.coercive:
                self._refuse_endless_descent(point, lam, *visited[0])
            if residual <= self.tol or n_iter >= self.max_iter or not point.length:
                break
            if error > STALE or error > max(last_error / 3, self.tol):
                point.refresh()
        coef = self.problem.finish(point.coef)
        return Answer(coef, self.problem.shared_part(coef, point.descent.eta), n_iter, residual)

    def _refuse_endless_descent(
        self, point: Expansion, lam: float, earlier: Floats, earlier_eta: Floats
    ) -> None:
        """Raise if the objective is no higher very far along the line of the last steps."""
        loss, penalty, eta = self.problem.loss, self.problem.cached, point.descent.eta
        step, move = point.coef - earlier, eta - earlier_eta
        size = np.ptp(move) if loss.ignores_constant else abs(move).max()
        if size < (spread := self.problem.rough_fit.spread):
            return
        far = max(30 * spread / size, 3)
        with np.errstate(all="ignore"):
            rise = loss.evaluate(eta + far * move) - point.descent.value
        if lam:
            rise += lam * (penalty.value(point.coef + far * step) - penalty.value(point.coef))
        if rise <= 1e-10 * self.problem.baseline:
            moved = abs(move - np.median(move) * loss.ignores_constant) > size / 4
            arms = [loss.treatments[a] for a in np.unique(loss.arm[moved])]
            raise NoMinimumError(
                f"The problem has no minimum at lambda {lam:.4g}: the objective keeps falling as "
                f"the predictor runs off to infinity in the arms {listed(arms)}. Either an arm has "
                "no events, or columns that are not penalised separate the outcomes. Penalise or "
                "drop those columns, or use a lambda above 0."
            )


def local_model(problem: Problem, coef: Floats) -> Model:
    """The loss as a quadratic in ``B - anchor``: itself for least squares, else near ``coef``."""
    loss = problem.loss
    if isinstance(loss, LeastSquares) and loss.is_quadratic:
        return loss.model(problem.rough_fit)
    point = (coef - problem.anchor, loss.fitted(coef))
    return Expansion(loss, problem.rough_fit, problem.flat, *point, damping=0.0).model

"""Solve one convex problem at any lambdas, by FISTA or by the reference."""

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Proximal, Settings, kkt_residual
from fusionitr.solvers.reference import TOLERANCES, Reference
from fusionitr.solvers.solution import Solution, Trace


class ConvexSolver:
    """Set up once, then called with lambdas and a start. It returns solutions and never warns."""

    def __init__(self, problem: Problem, solver: str, settings: Settings) -> None:
        penalty = problem.penalty
        if solver not in ("auto", "fista", *TOLERANCES):
            raise InputError(
                f"solver must be 'auto', 'fista', 'clarabel' or 'scs', not {solver!r}."
            )
        if solver == "auto":
            solver = "fista" if penalty.has_prox else "clarabel"
        if solver == "fista" and not penalty.has_prox:
            raise InputError(
                f"FISTA needs a prox, and {type(penalty).__name__} has none of its own. Define "
                "prox(self, coef, step), or use solver='clarabel'."
            )
        if solver != "fista" and settings != Settings():
            raise InputError(f"tol, max_iter, momentum, polish and trace do not apply to {solver}.")
        self.problem, self.solver = problem, solver
        self._method = Proximal(problem, settings) if solver == "fista" else Reference(problem)
        self.exact = isinstance(self._method, Proximal) and self._method.kernel.exact

    def __call__(self, lams: Floats, start: Floats | None = None) -> list[Solution]:
        method, problem = self._method, self.problem
        if isinstance(method, Reference):
            answers = ((lam, *method.run(lam, self.solver)) for lam in lams.tolist())
            return [
                Solution(problem, lam, coef, self.solver, n, ok) for lam, coef, n, ok in answers
            ]
        if method.settings.trace and len(lams) > 1:
            raise InputError("A trace is of one lambda: use solve, not solve_path.")
        coefs, n_iter, residuals = method.run(lams, start)
        tol, exact = method.settings.tol, self.exact
        trace = _trace(method, lams[0]) if method.settings.trace else None
        return [
            Solution(problem, lam, coef, "fista", n, r <= tol, exact, trace=trace, _residual=r)
            for lam, coef, n, r in zip(
                lams.tolist(), coefs, n_iter.tolist(), residuals.tolist(), strict=True
            )
        ]


def _trace(method: Proximal, lam: float) -> Trace:
    problem = method.problem
    times, iterates = zip(*method.visited, strict=True)
    coefs = problem.finish(np.array(iterates))
    return Trace(
        seconds=np.array(times) - times[0],
        coefs=coefs,
        objectives=np.array([problem.objective(coef, lam) for coef in coefs]),
        residuals=np.array([kkt_residual(problem, coef, lam) for coef in coefs]),
        metric=method.steering.metric,
    )

"""Solve one convex problem at any lambdas, by FISTA or by the reference."""

from functools import cached_property
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.conic import TOLERANCES
from fusionitr.solvers.newton import Newton, local_model
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Options, Proximal, kkt_residual
from fusionitr.solvers.reference import Reference
from fusionitr.solvers.solution import Solution, Trace


class ConvexSolver:
    """Set up once, then called with lambdas and a start. It returns solutions and never warns."""

    def __init__(self, problem: Problem, solver: str, options: Options) -> None:
        loss, penalty = problem.loss, problem.penalty
        if solver not in ("auto", "fista", *TOLERANCES):
            raise InputError(
                f"solver must be 'auto', 'fista', 'clarabel' or 'scs', not {solver!r}."
            )
        if solver == "auto":
            solver = "fista" if penalty.has_prox and loss.is_smooth else "clarabel"
        if solver == "fista" and not penalty.has_prox:
            raise InputError(
                f"FISTA needs a prox, and {type(penalty).__name__} has none of its own. Define "
                "prox(self, coef, step), or use solver='clarabel'."
            )
        if solver == "fista" and not loss.is_smooth:
            raise InputError(
                f"FISTA needs derivatives, and {type(loss).__name__} has none of its own. Define "
                "derivatives(self, eta), or use solver='clarabel'."
            )
        if solver != "fista" and options != Options():
            raise InputError(f"tol, max_iter, momentum, polish and trace do not apply to {solver}.")
        self.problem, self.solver, self.options = problem, solver, options
        self._method = Proximal(problem, options) if solver == "fista" else Reference(problem)
        self.exact = isinstance(self._method, Proximal) and self._method.exact

    def __call__(self, lams: Floats, start: Floats | None = None) -> list[Solution]:
        method, problem, tol = self._method, self.problem, self.options.tol
        if isinstance(method, Reference):
            found = ((lam, *method.run(lam, self.solver)) for lam in lams.tolist())
            return [
                Solution(problem, lam, coef, self.solver, n, ok, _shared=shared)
                for lam, coef, shared, n, ok in found
            ]
        if self.options.trace and len(lams) > 1:
            raise InputError("A trace is of one lambda: use solve, not solve_path.")
        method.visited = []
        first = np.zeros(problem.loss.shape) if start is None else start - problem.anchor
        answers = self._outer.run(lams, first)
        trace = _trace(problem, method, lams[0]) if self.options.trace else None
        facts: dict[str, Any] = {"solver": method.name, "exact": self.exact, "trace": trace}
        return [
            Solution(
                problem,
                lam,
                coef,
                n_iter=n,
                converged=r <= tol,
                _residual=r,
                _shared=shared,
                **facts,
            )
            for lam, (coef, shared, n, r) in zip(lams.tolist(), answers, strict=True)
        ]

    @cached_property
    def _outer(self) -> Newton:
        assert isinstance(self._method, Proximal)
        return Newton(self.problem, self._method, self.options.tol, self._method.max_iter)


def _trace(problem: Problem, method: Proximal, lam: float) -> Trace:
    times, iterates = zip(*method.visited, strict=True)
    coefs = problem.finish(np.array(iterates))
    return Trace(
        seconds=np.array(times) - times[0],
        coefs=coefs,
        objectives=np.array([problem.objective(coef, lam) for coef in coefs]),
        residuals=np.array([kkt_residual(problem, coef, lam) for coef in coefs]),
        metric=method.metric(local_model(problem, coefs[-1])),
    )

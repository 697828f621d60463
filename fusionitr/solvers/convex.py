"""Solve one convex problem at any lambdas, by one of our two solvers or by the reference."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import cast

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.conic import TOLERANCES
from fusionitr.penalties import Terms
from fusionitr.solvers.lagrangian import Lagrangian
from fusionitr.solvers.newton import Newton, local_model
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Options, Proximal, kkt_residual
from fusionitr.solvers.reference import Reference
from fusionitr.solvers.solution import Solution, Trace

SOLVERS = ("auto", "fista", "lagrangian", *TOLERANCES)
Reader = Callable[[], Terms | None]


class ConvexSolver:
    """Set up once, then called with lambdas and a start. It returns solutions and never warns."""

    def __init__(self, problem: Problem, solver: str, options: Options) -> None:
        self.problem, self.options = problem, options
        terms = cache(lambda: problem.cached.terms(problem.loss.shape))
        self.solver = _chosen(problem, terms, options) if solver == "auto" else solver
        self.method = _method(problem, terms, self.solver, options)
        self.exact = not isinstance(self.method, Reference) and self.method.exact
        self.reaches_infinity = self.exact or (
            isinstance(self.method, Lagrangian) and self.method.reaches_infinity
        )

    def __call__(self, lams: Floats, start: Floats | None = None) -> list[Solution]:
        method, problem, tol = self.method, self.problem, self.options.tol
        if isinstance(method, Reference):
            found = ((lam, *method.run(lam, self.solver)) for lam in lams.tolist())
            return [
                Solution(problem, lam, coef, self.solver, n, ok, _shared=shared)
                for lam, coef, shared, n, ok in found
            ]
        if self.options.trace and len(lams) > 1:
            raise InputError("A trace is of one lambda: use solve, not solve_path.")
        first = np.zeros(problem.loss.shape) if start is None else start - problem.anchor
        answers = self._outer.run(lams, first)
        trace = _trace(problem, cast(Proximal, method), lams[0]) if self.options.trace else None
        name, exact = method.name, self.exact
        return [
            Solution(
                problem, lam, coef, name, n, r <= tol, exact, (), trace, _residual=r, _shared=shared
            )
            for lam, (coef, shared, n, r) in zip(lams.tolist(), answers, strict=True)
        ]

    @cached_property
    def _outer(self) -> Newton:
        assert not isinstance(self.method, Reference)
        steps = 1 if self.problem.loss.is_quadratic else 10  # Newton's steps share the budget
        most = self.options.max_iter or steps * self.method.max_iter
        return Newton(self.problem, self.method, self.options.tol, most)


def _chosen(problem: Problem, read: Reader, options: Options) -> str:
    """What "auto" stands for."""
    if not problem.loss.is_smooth:
        return "clarabel"
    if problem.penalty.has_prox:
        return "fista"
    if read() is None:
        return "clarabel"
    return "fista" if options.steer_fista else "lagrangian"


def _method(
    problem: Problem, read: Reader, solver: str, options: Options
) -> Proximal | Lagrangian | Reference:
    """The named solver, or an error that says what it lacks."""
    loss, penalty = problem.loss, problem.penalty
    if solver not in SOLVERS:
        raise InputError(f"solver must be one of {SOLVERS}, not {solver!r}.")
    if solver in TOLERANCES:
        if options != Options():
            raise InputError(f"tol, max_iter, momentum, polish and trace do not apply to {solver}.")
        return Reference(problem)
    if not loss.is_smooth:
        raise InputError(
            f"{solver} needs derivatives, and {type(loss).__name__} has none of its own. Define "
            "derivatives(self, eta), or use solver='clarabel'."
        )
    if solver == "fista" and penalty.has_prox:
        return Proximal(problem, options)
    if (terms := read()) is None:
        lacks = "a prox or terms" if solver == "fista" else "terms"
        raise InputError(
            f"{solver} needs {lacks}, and {penalty!r} cannot be read as norms, squares and linear "
            "constraints. Define prox(self, coef, step) for FISTA, or use solver='clarabel'."
        )
    if solver == "fista":
        return Proximal(problem, options)
    if options.steer_fista:
        raise InputError(f"momentum, polish and trace do not apply to {solver}.")
    return Lagrangian(terms, options.max_iter)


def _trace(problem: Problem, method: Proximal, lam: float) -> Trace:
    times, iterates = zip(*method.visited, strict=True)
    method.visited = []
    coefs = problem.finish(np.array(iterates))
    return Trace(
        seconds=np.array(times) - times[0],
        coefs=coefs,
        objectives=np.array([problem.objective(coef, lam) for coef in coefs]),
        residuals=np.array([kkt_residual(problem, coef, lam) for coef in coefs]),
        metric=method.metric(local_model(problem, coefs[-1])),
    )

"""Check an answer against both conic solvers and the duality gap."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusionitr.errors import InputError, SolverError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses import Loss
from fusionitr.penalties import AnyPenalty, Concave
from fusionitr.solvers.convex import ConvexSolver
from fusionitr.solvers.dispatch import as_lambdas
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Options
from fusionitr.solvers.solution import Solution
from fusionitr.solvers.task import Task
from fusionitr.solvers.verdict import OBJECTIVE_GAP, Verification

__all__ = ["CONIC", "OBJECTIVE_GAP", "Verification", "certify", "compare", "verify"]

CONIC = ("clarabel", "scs")
MOST_CONIC_ROWS = 30_000
"""Past this many rows of a penalty's terms, or a third as many of a loss's, they take minutes."""


def verify(
    loss: Loss,
    penalty: AnyPenalty,
    lam: float,
    solution: Solution | None = None,
    solvers: Sequence[str] | None = None,
) -> Verification:
    """Solve, or take a given ``solution``, and check it against the patients' rows.

    ``solvers`` are the conic solvers to compare with. The default is both, or none where they would
    take minutes and the duality gap settles the matter. For a concave penalty, the last convex
    problem is checked. No solver is its own reference.

    Examples
    --------
    >>> from fusionitr import LeastSquares
    >>> from fusionitr.penalties import PairwiseFusion
    >>> loss = LeastSquares(np.ones((3, 1)), [0.0, 1.0, 9.0], treatment=["a", "b", "c"])
    >>> check = verify(loss, PairwiseFusion(), lam=0.5)
    >>> check.verdict, [reference.solver for reference in check.accurate], check.certified
    ('passed', ['clarabel', 'scs'], True)
    """
    task, lams, seconds = Task(loss, penalty), as_lambdas([lam]), {}
    if solution is None:
        task(lams)  # once for compilation, and again for the time
        began = time.perf_counter()
        [solution] = task(lams)
        seconds[solution.solver] = time.perf_counter() - began
    concave = isinstance(task.penalty, Concave)
    convex = solution.penalty if concave else task.problem.penalty
    if (solution.loss, solution.penalty, solution.lam) != (loss, convex, lam):
        coef, problem = loss.as_coef(solution.coef, "solution"), Problem(loss, convex)
        facts = (solution.solver, solution.n_iter, solution.converged, solution.exact)
        solution = Solution(problem, float(lam), _centred(problem, coef), *facts)
    return compare(solution, solvers, seconds, concave)


def certify(
    loss: Loss, penalty: AnyPenalty, lam: float, coef: Any, solvers: Sequence[str] | None = None
) -> Verification:
    """Check coefficients from anywhere, as :func:`verify` checks ours.

    ``coef`` is an (M, d) array, or a table labelled by arm and column. For a concave penalty, this
    checks that they solve the convex problem whose weights they give: that they are stationary.
    """
    task, [lam] = Task(loss, penalty), as_lambdas([lam]).tolist()
    given: Floats = loss.as_coef(coef, "coef")
    convex = task.penalty.tangent(given, lam) if isinstance(task.penalty, Concave) else task.penalty
    problem = Problem(loss, convex)
    solution = Solution(problem, lam, _centred(problem, given), "given", 0, True)
    return compare(solution, solvers, concave=isinstance(task.penalty, Concave))


def compare(
    solution: Solution,
    solvers: Sequence[str] | None = None,
    seconds: dict[str, float] | None = None,
    concave: bool = False,
) -> Verification:
    """Run the conic solvers on a solution's problem."""
    seconds, references = dict(seconds or {}), []
    if solvers is None:
        alone = Verification(solution, (), seconds, concave)
        if _is_large(solution.problem) and alone.verdict != "inconclusive":
            return alone
        solvers = CONIC
    if unknown := [solver for solver in solvers if solver not in CONIC]:
        raise InputError(f"solvers must be among {CONIC}, but has {unknown}.")
    for solver in [s for s in solvers if s != solution.solver]:
        began = time.perf_counter()
        try:
            references += ConvexSolver(solution.strict, solver, Options())(np.array([solution.lam]))
        except SolverError:
            continue
        seconds[solver] = time.perf_counter() - began
    return Verification(solution, tuple(references), seconds, concave)


def _centred(problem: Problem, coef: Floats) -> Floats:
    """The coefficients with their flat columns centred, as every solver returns them."""
    return coef - problem.flat * coef.mean(axis=0)


def _is_large(problem: Problem) -> bool:
    loss, terms = problem.loss, problem.cached.terms(problem.loss.shape)
    rows = 0 if loss.is_quadratic else len(loss.y)
    return 3 * rows + (len(terms.offset) if terms else 0) > MOST_CONIC_ROWS

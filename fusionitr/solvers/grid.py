"""Where a path ends: the lambda past which the solution no longer changes."""

from collections.abc import Callable

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.penalties.minimiser import Minimiser
from fusionitr.solvers.convex import ConvexSolver
from fusionitr.solvers.lagrangian import Lagrangian
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.reference import conic_prox
from fusionitr.solvers.solution import TIE, Solution

Solver = Callable[[Floats, Floats | None], list[Solution]]
Shrinker = Callable[[Floats, float], tuple[Floats, float]]

MARGIN = 1.001
"""The end is placed just past the last merge, so that rounding cannot undo the merge."""


def end_of_path(convex: ConvexSolver, concave: Solver | None = None) -> float:
    """The end of the convex path or of a concave form's, or 1 if the penalty changes nothing."""
    problem, shrink = convex.problem, _shrinker(convex)
    is_norm = problem.cached.is_norm(problem.loss.shape)
    if is_norm and convex.reaches_infinity and concave is None:
        return _dual_norm(problem, convex, shrink) or 1.0
    return _search(problem, concave or convex, shrink, TIE / 4 if is_norm else 1e-3) or 1.0


def _dual_norm(problem: Problem, solver: Solver, shrink: Shrinker) -> float:
    """The largest ``<pull, B> / P(B)``, where ``pull`` is minus the gradient at the path's end.

    Dinkelbach's method: the prox at a lower bound gives a ``B`` with a larger ratio, or none.
    """
    pull = -problem.loss.gradient(solver(np.array([1e100]), None)[0].coef)
    point, lam = pull / problem.curvature, 0.0
    noise = max(1e-16 * problem.baseline, 1e-6 * float(np.vdot(pull, point)))
    while True:
        direction, size = shrink(point, lam)
        gain = float(np.vdot(pull, direction))
        if not (gain > noise and size > 0 and gain / size > lam):
            return lam
        lam = MARGIN * gain / size


def _shrinker(convex: ConvexSolver) -> Shrinker:
    """The prox in the loss's curvature, with the penalty there. At 0 it meets the constraints."""
    problem = convex.problem
    penalty, metric = problem.cached, problem.curvature
    if not problem.penalty.has_prox and (terms := penalty.terms(metric.shape)):
        minimiser = (
            convex.method.minimiser if isinstance(convex.method, Lagrangian) else Minimiser(terms)
        )

        def by_terms(point: Floats, lam: float) -> tuple[Floats, float]:
            coef = minimiser.prox(point, metric, lam, tol=1e-7)
            return coef, terms.value(coef, minimiser.auxiliary)

        return by_terms

    def by_prox(point: Floats, lam: float) -> tuple[Floats, float]:
        coef = problem.penalty.prox_diagonal(point, lam / metric) if lam else point
        if (size := penalty.value(coef)) == np.inf:
            size = penalty.value(coef := conic_prox(penalty, point, 1e-6 * problem.units**2))
        return coef, size

    return by_prox


def _search(problem: Problem, solver: Solver, shrink: Shrinker, tolerance: float) -> float:
    """Climb by tens until the penalty is spent, then bisect for where it gets that far."""
    coefs: list[Floats] = []

    def solution(lam: float) -> Floats:
        return solver(np.array([lam]), coefs[-1] if coefs else None)[0].coef

    probe = np.random.default_rng(0).normal(size=problem.loss.shape) * problem.units
    size = abs(shrink(probe, 0.0)[1]) or abs(shrink(-probe, 0.0)[1])
    if not 0 < size < np.inf:
        return 0.0
    lams = 1e-2 * problem.baseline / size * 10.0 ** np.arange(13)
    coefs.append(solution(lams[0]))
    while len(coefs) < len(lams) and abs(problem.cached.value(coefs[-1])) > 1e-10 * size:
        coefs.append(solution(lams[len(coefs)]))

    def arrived(coef: Floats) -> bool:
        return bool((abs(coef - coefs[-1]) <= tolerance * problem.units).all())

    high = next(lam for lam, coef in zip(lams, coefs, strict=False) if arrived(coef))
    while high <= lams[0] and arrived(solution(high / 10)):
        high /= 10
        if high < 1e-6 * lams[0]:
            return 0.0
    for ratio in (10**0.5, 10**0.25, 10**0.125):
        high = high / ratio if arrived(solution(high / ratio)) else high
    return MARGIN * float(high)

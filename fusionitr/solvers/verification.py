"""Check an answer against both conic solvers."""

import html
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError, SolverError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses import Loss
from fusionitr.penalties import AnyPenalty, Concave, Penalty
from fusionitr.solvers.convex import ConvexSolver
from fusionitr.solvers.dispatch import as_lambdas
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Options
from fusionitr.solvers.solution import Solution
from fusionitr.solvers.task import Task
from fusionitr.solvers.uniqueness import has_unique_coef

OBJECTIVE_GAP = 1e-8
DISTANCE = 1e-5
ROUNDING = 1e-12
CONIC = ("clarabel", "scs")


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """A solution beside the reference's.

    It passes if, against the conic solvers that reported an accurate optimum,

    - its objective, summed row by row, exceeds their best ``f*`` by at most
      ``1e-8 * max(f*, 1e-4 * f(0))``;
    - its fitted values, which are always unique, are within 1e-5 of their scale of one solver's;
    - so are its coefficients, if the data make them unique.

    Groups are shown and not judged, since a conic solver's depend on a tolerance.
    """

    solution: Solution
    references: tuple[Solution, ...]
    seconds: dict[str, float]

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def verdict(self) -> str:
        """One of "passed", "failed" and "inconclusive", which means no accurate reference."""
        return "failed" if self.faults else "passed" if self.accurate else "inconclusive"

    @cached_property
    def accurate(self) -> list[Solution]:
        """The references that count: they report an accurate optimum, and are not refuted."""
        return [r for r in self.references if r.converged and not self._refutes(r)]

    @cached_property
    def unique(self) -> bool:
        """Whether the data determine the coefficients."""
        return has_unique_coef(self.solution.problem, self.solution.coef)

    @property
    def gap(self) -> float:
        """How far the objective is above the best accurate reference's, relative to it."""
        return self._gap(self.solution)

    @property
    def fitted_distance(self) -> float:
        return min((self._fitted_distance(other) for other in self.accurate), default=np.nan)

    @property
    def coef_distance(self) -> float:
        return min((self._coef_distance(other) for other in self.accurate), default=np.nan)

    @property
    def same_groups(self) -> bool:
        return any(other.groups == self.solution.groups for other in self.accurate)

    @cached_property
    def faults(self) -> list[str]:
        """Why it failed."""
        checks = [
            (not self.solution.converged, "the solver did not converge"),
            (self.gap > OBJECTIVE_GAP, f"the objective is {self.gap:.1e} above the reference's"),
            (self.fitted_distance > DISTANCE, f"fitted values are {self.fitted_distance:.1e} off"),
            (
                self.unique and self.coef_distance > DISTANCE,
                f"coefficients are {self.coef_distance:.1e} off",
            ),
        ]
        return [fault for found, fault in checks if found]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each solver. Distances are from the first row."""
        rows = [
            {
                "objective": solution.objective,
                "gap": self._gap(solution),
                "coef distance": self._coef_distance(solution),
                "fitted distance": self._fitted_distance(solution),
                "residual": solution.kkt_residual,
                "groups": len(solution.groups),
                "same groups": solution.groups == self.solution.groups,
                "converged": solution.converged,
                "seconds": self.seconds.get(solution.solver, np.nan),
            }
            for solution in (self.solution, *self.references)
        ]
        return pd.DataFrame(rows, index=[s.solver for s in (self.solution, *self.references)])

    @property
    def summary(self) -> str:
        """The verdict and its reason, in a sentence or two."""
        if self.faults:
            return f"Failed: {'; '.join(self.faults)}."
        if not self.accurate:
            return "Inconclusive: no conic solver reached an accurate optimum."
        names = " and ".join(reference.solver for reference in self.accurate)
        caveat = "" if self.unique else " The coefficients may not be unique and were not judged."
        return f"Passed: the optimum at lambda {self.solution.lam:.4g} agrees with {names}.{caveat}"

    def __repr__(self) -> str:
        formats: Any = {"objective": "{:.12g}".format, "seconds": "{:.3g}".format}
        table = self.table.to_string(formatters=formats, float_format="{:.1e}".format, na_rep="-")
        return f"{table}\n{self.summary}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _refutes(self, reference: Solution) -> bool:
        """Whether the two disagree, and the reference's own objective shows it to be the worse."""
        coef_distance = self._coef_distance(reference) if self.unique else 0.0
        if max(self._fitted_distance(reference), coef_distance) <= DISTANCE:
            return False
        own, other = (
            s.loss.value(s.coef) + s.lam * Penalty.value(s.penalty, s.coef)
            for s in (self.solution, reference)
        )
        return other - own > ROUNDING * reference.problem.scale(other)

    def _gap(self, solution: Solution) -> float:
        best = min((reference.objective for reference in self.accurate), default=np.nan)
        return (solution.objective - best) / solution.problem.scale(best)

    def _fitted_distance(self, other: Solution) -> float:
        """The root mean square difference, relative to the outcome's spread."""
        loss = other.loss
        difference = loss.fitted(self.solution.coef) - loss.fitted(other.coef)
        return float(np.sqrt(loss.share @ difference**2 / (2 * other.problem.baseline)))

    def _coef_distance(self, other: Solution) -> float:
        """The largest difference, relative to its column's size or, if larger, its unit."""
        size = np.maximum(abs(other.coef - other.problem.anchor).max(axis=0), other.problem.units)
        return float((abs(self.solution.coef - other.coef) / size).max())


def verify(
    loss: Loss,
    penalty: AnyPenalty,
    lam: float,
    solution: Solution | None = None,
    solvers: tuple[str, ...] = CONIC,
) -> Verification:
    """Solve by FISTA, or take a given ``solution``, and compare with the conic ``solvers``.

    For a concave penalty, the last convex problem is checked. A penalty with no prox has
    Clarabel's answer checked against SCS's.

    Examples
    --------
    >>> from fusionitr import LeastSquares
    >>> from fusionitr.penalties import PairwiseFusion
    >>> loss = LeastSquares(np.ones((3, 1)), [0.0, 1.0, 9.0], treatment=["a", "b", "c"])
    >>> verify(loss, PairwiseFusion(), lam=0.5).summary
    'Passed: the optimum at lambda 0.5 agrees with clarabel and scs.'
    """
    task, lams, seconds = Task(loss, penalty), as_lambdas([lam]), {}
    if solution is None:
        task.solver = "fista" if task.problem.penalty.has_prox else "clarabel"
        task(lams)  # once for compilation, and again for the time
        began = time.perf_counter()
        [solution] = task(lams)
        seconds[solution.solver] = time.perf_counter() - began
    convex = solution.penalty if isinstance(task.penalty, Concave) else task.penalty
    if (solution.loss, solution.penalty, solution.lam) != (loss, convex, lam):
        coef, problem = loss.as_coef(solution.coef, "solution"), Problem(loss, convex)
        facts = (solution.solver, solution.n_iter, solution.converged, solution.exact)
        solution = Solution(problem, float(lam), coef, *facts)
    return compare(solution, solvers, seconds)


def certify(
    loss: Loss, penalty: AnyPenalty, lam: float, coef: Any, solvers: tuple[str, ...] = CONIC
) -> Verification:
    """Compare coefficients from anywhere with the reference.

    ``coef`` is an (M, d) array, or a table labelled by arm and column. For a concave penalty, this
    checks that they solve the convex problem whose weights they give: that they are stationary.
    """
    task, [lam] = Task(loss, penalty), as_lambdas([lam]).tolist()
    given: Floats = loss.as_coef(coef, "coef")
    convex = task.penalty.tangent(given, lam) if isinstance(task.penalty, Concave) else task.penalty
    problem = Problem(loss, convex)
    given = problem.finish(given - problem.anchor)
    return compare(Solution(problem, lam, given, "given", 0, True), solvers, {})


def compare(
    solution: Solution, solvers: tuple[str, ...], seconds: dict[str, float]
) -> Verification:
    """Run the conic solvers on a solution's problem. No solver is its own reference."""
    if unknown := [solver for solver in solvers if solver not in CONIC]:
        raise InputError(f"solvers must be among {CONIC}, but has {unknown}.")
    references = []
    for solver in [s for s in solvers if s != solution.solver]:
        began = time.perf_counter()
        try:
            references += ConvexSolver(solution.problem, solver, Options())(
                np.array([solution.lam])
            )
        except SolverError:
            continue
        seconds[solver] = time.perf_counter() - began
    return Verification(solution, tuple(references), seconds)

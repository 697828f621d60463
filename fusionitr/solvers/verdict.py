"""The comparison of an answer with the conic solvers' and with the duality gap."""

import html
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.solvers.consistency import inconsistencies
from fusionitr.solvers.solution import Solution
from fusionitr.solvers.uniqueness import has_unique_coef

OBJECTIVE_GAP = 1e-8
DISTANCE = 1e-5
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """A solution beside the references'. It is true only if it passed.

    The references are the conic solvers that reported an accurate optimum, and the point that was
    found with the dual variables. Against them, it passes if

    - its objective, summed row by row, exceeds their best ``f*`` by at most
      ``1e-8 * max(f*, 1e-4 * f0)``, where ``f0`` is the loss that the unpenalised part leaves;
    - its fitted values are within 1e-5 of their scale of one reference's;
    - so are its coefficients, if the data make them unique.

    With no accurate conic solver, the duality gap must prove the first of these. Groups are shown
    and not judged, since a conic solver's depend on a tolerance. ``concave`` says that the solution
    is of the convex problem that stands in for a concave one.
    """

    solution: Solution
    references: tuple[Solution, ...]
    seconds: dict[str, float]
    concave: bool = False

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def __bool__(self) -> bool:
        return self.passed

    @property
    def verdict(self) -> str:
        """One of "passed", "failed" and "inconclusive": no accurate reference, and no proof."""
        if self.faults:
            return "failed"
        return "passed" if self.accurate or self.certified else "inconclusive"

    @cached_property
    def accurate(self) -> list[Solution]:
        """The conic references that count: they report an accurate optimum, and are not refuted."""
        return [r for r in self.references if r.converged and not self._refutes(r)]

    @property
    def proven_gap(self) -> float:
        """The solution's duality gap, relative to its objective."""
        return self._proven_gap(self.solution)

    @property
    def certified(self) -> bool:
        """Whether the duality gap alone proves the objective to be within the tolerance."""
        return self.proven_gap <= OBJECTIVE_GAP

    @cached_property
    def unique(self) -> bool:
        """Whether the data determine the coefficients."""
        return has_unique_coef(self.solution.problem, (self._nearest or self.solution).coef)

    @property
    def gap(self) -> float:
        """How far the objective is above the best reference's, relative to it."""
        return self._gap(self.solution)

    @property
    def fitted_distance(self) -> float:
        return min(map(self._fitted_distance, self._optima), default=np.nan)

    @property
    def coef_distance(self) -> float:
        others = self._optima if self.unique else self.accurate
        return min(map(self._coef_distance, others), default=np.nan)

    @property
    def same_groups(self) -> bool:
        return any(other.groups == self.solution.groups for other in self.accurate)

    @cached_property
    def faults(self) -> list[str]:
        """Why it failed."""
        solution = self.solution
        checks = [
            (not solution.converged, "the solver did not converge"),
            (not solution.objective < np.inf, "the objective is not finite"),
            (self.gap > OBJECTIVE_GAP, f"the objective is {self.gap:.1e} above the reference's"),
            (self.fitted_distance > DISTANCE, f"fitted values are {self.fitted_distance:.1e} off"),
            (
                self.unique and self.coef_distance > DISTANCE,
                f"coefficients are {self.coef_distance:.1e} off",
            ),
        ]
        point = (solution.lam, solution.coef, solution.fitted)
        formulas = inconsistencies(solution.strict, *point, conic=bool(self.references))
        return [fault for found, fault in checks if found] + formulas

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each solver. Gaps are relative, and distances are from the first row."""
        rows = [
            {
                "objective": solution.objective,
                "gap": self._gap(solution),
                "duality gap": self._proven_gap(solution),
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
        """The verdict and its reason, in a few sentences."""
        solution, proof = self.solution, f"{self.proven_gap:.0e} of the objective"
        proof = f"The duality gap is {proof}." if self.proven_gap < np.inf else ""
        if self.faults:
            return f"Failed: {'; '.join(self.faults)}."
        if not self.passed:
            lacks = proof or "There is no duality gap."
            return f"Inconclusive: no conic solver reached an accurate optimum. {lacks}"
        names = " and ".join(reference.solver for reference in self.accurate)
        concave = self.concave or bool(solution.history)
        sentences = [
            f"Passed: the {'stationary point' if concave else 'optimum'} at lambda "
            f"{solution.lam:.4g} {f'agrees with {names}' if names else 'is proved by duality'}.",
            proof,
            concave
            * "That is of its reweighted convex problem: a concave one may have lower minima.",
            (not self.unique) * "The coefficients may not be unique and were not judged.",
            (not solution.loss.has_rows) * "Only the loss's moments were seen, no patients' rows.",
        ]
        return " ".join(filter(None, sentences))

    def __repr__(self) -> str:
        formats: Any = {"objective": "{:.12g}".format, "seconds": "{:.3g}".format}
        table = self.table.to_string(formatters=formats, float_format="{:.1e}".format, na_rep="-")
        return f"{table}\n{self.summary}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    @cached_property
    def _nearest(self) -> Solution | None:
        """The point that was found with the dual variables."""
        solution = self.solution
        if (found := solution.dual.nearest) is None:
            return None
        facts = ("lagrangian", found.n_iter, True)
        return Solution(
            solution.strict, solution.lam, found.coef, *facts, _shared=found.shared_coef
        )

    @cached_property
    def _optima(self) -> list[Solution]:
        """The points that are known to be optimal."""
        nearest = self._nearest
        proved = [nearest] if nearest and self._proven_gap(nearest) <= OBJECTIVE_GAP else []
        return self.accurate + proved

    def _refutes(self, reference: Solution) -> bool:
        """Whether the two disagree, and the reference's own objective shows it to be the worse."""
        own, other = self.solution.objective, reference.objective
        excess = (other - own) / self.solution.strict.scale(other)
        distance = self._coef_distance(reference) if self.unique else 0.0
        apart = distance > DISTANCE or self._fitted_distance(reference) > DISTANCE
        return excess > (ROUNDING if apart else OBJECTIVE_GAP)

    def _gap(self, solution: Solution) -> float:
        """Any point that has a lower objective refutes the solution, be it optimal or not."""
        rivals = [*self.accurate, *filter(None, [self._nearest])]
        best = min(
            (rival.objective for rival in rivals if rival.objective < np.inf), default=np.nan
        )
        return (solution.objective - best) / self.solution.strict.scale(best)

    def _proven_gap(self, solution: Solution) -> float:
        bound = self.solution.dual.bound
        if not solution.objective - bound < np.inf:
            return np.inf
        return max(solution.objective - bound, 0.0) / self.solution.strict.scale(solution.objective)

    def _fitted_distance(self, other: Solution) -> float:
        """The difference in the norm of the loss's Hessian, in which the optimum is unique.

        For least squares that is its root mean square, relative to the outcome's spread.
        """
        loss, difference = other.loss, self.solution.fitted - other.fitted
        if not loss.is_smooth:
            return np.nan
        weights = loss.derivatives(other.fitted)[1]
        if loss.ignores_constant:
            difference -= np.average(difference, weights=weights)
        return float(np.sqrt(weights @ difference**2 / (2 * self.solution.strict.baseline)))

    def _coef_distance(self, other: Solution) -> float:
        """The largest difference, relative to its column's size or, if larger, its unit."""
        problem = self.solution.strict
        moved = other.coef - problem.finish(np.zeros(other.coef.shape))
        size = np.maximum(abs(moved).max(axis=0), problem.units)
        return float((abs(self.solution.coef - other.coef) / size).max())

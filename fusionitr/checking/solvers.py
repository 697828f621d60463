"""Run any solver over the standard problems and judge it against the reference."""

import copy
import html
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.checking.problems import TRAITS, PenaltyMaker, StandardProblem, standard_problem
from fusionitr.errors import InputError
from fusionitr.penalties import AnyPenalty
from fusionitr.solvers import Solution, Verification, certify, verify
from fusionitr.solvers.verdict import OBJECTIVE_GAP

CERTIFICATE = 1e-7
"""The largest optimality residual that passes where there is no reference and no proof."""

Solver = Callable[[StandardProblem], Any]


@dataclass(frozen=True, eq=False, repr=False)
class SolverCheck:
    """What :func:`check_solver` found. It is true only if it passed.

    Attributes
    ----------
    table : DataFrame
        One row for each problem, indexed by its seed: its size, the objective and duality gaps,
        the optimality residual, the distances from the reference, whether the groups agree, and
        the fault if any.
    problems : dict from seed to StandardProblem
    """

    table: pd.DataFrame
    problems: dict[int, StandardProblem]

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of ``table`` that failed, smallest problem first."""
        failed = self.table[self.table["fault"] != ""]
        return failed.iloc[np.lexsort([failed["rows"], failed["arms"] * failed["columns"]])]

    @property
    def passed(self) -> bool:
        """Whether nothing failed, and at least one problem had an accurate reference or a proof."""
        return self.failures.empty and bool(self._judged.any())

    def __bool__(self) -> bool:
        return self.passed

    @property
    def _judged(self) -> pd.Series:
        return self.table["reference"] | (self.table["duality gap"] <= OBJECTIVE_GAP)

    @property
    def smallest_failure(self) -> StandardProblem | None:
        """The problem to debug on."""
        return None if self.failures.empty else self.problems[self.failures.index[0]]

    def __repr__(self) -> str:
        table, failures = self.table, self.failures
        verdict = "Passed on all" if self.passed else "Inconclusive on all"
        verdict = verdict if failures.empty else f"Failed on {len(failures)} of"
        lines = [f"{verdict} {len(table)} problems."]
        for name in (
            "objective gap",
            "duality gap",
            "residual",
            "coef distance",
            "fitted distance",
        ):
            if len(found := table[name].dropna()):
                lines.append(f"  {name:<16} median {found.median():8.1e}, worst {found.max():8.1e}")
        if len(same := table["same groups"].dropna()):
            lines.append(f"  {'same groups':<16} {same.sum()} of {len(same)}")
        if proved := int((self._judged & ~table["reference"]).sum()):
            lines.append(f"  {proved} had no accurate reference and were proved by duality.")
        if missing := int((~self._judged & (table["fault"] == "")).sum()):
            lines.append(f"  {missing} had no accurate reference and were judged by the residual.")
        if not failures.empty:
            lines += [
                f"Smallest failure: {self.smallest_failure}",
                f"  {failures['fault'].iloc[0]}",
            ]
            lines += self._clues()
        return "\n".join(textwrap.fill(line, 88, subsequent_indent="    ") for line in lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _clues(self) -> list[str]:
        """The traits that every failure has, where that would be a 1-in-100 coincidence."""
        failed = [self.problems[seed] for seed in self.failures.index]
        return [
            f"Every failure has the trait {trait!r}: {meaning}."
            for trait, meaning in TRAITS.items()
            if all(trait in problem.traits for problem in failed)
            and np.mean([trait in p.traits for p in self.problems.values()]) ** len(failed) < 0.01
        ]


def check_solver(
    solver: Solver,
    penalty: AnyPenalty | PenaltyMaker,
    n_problems: int = 40,
    *,
    loss: Any = "squared",
    without: Collection[str] = (),
    max_gap: float | None = None,
    first_seed: int = 0,
    solvers: Sequence[str] | None = None,
) -> SolverCheck:
    """Run ``solver`` on the standard problems, and check each answer as ``verify`` does.

    Parameters
    ----------
    solver : function
        Takes a :class:`StandardProblem` and returns the (M, d) coefficients, or a ``Solution``.
        An exception counts as a failure on that problem.
    penalty, loss, without
        As for :func:`standard_problem`. Leave out the traits that the solver does not support.
    max_gap : float, optional
        Judge by the relative objective gap alone, at this tolerance. By default each answer must
        meet the tolerances of :func:`~fusionitr.verify`, as our own solver does.
    solvers : names of conic solvers, optional
        As for ``verify``. With ``()`` the duality gap alone judges, which is far quicker.

    Examples
    --------
    >>> from fusionitr import solve
    >>> from fusionitr.penalties import PairwiseFusion
    >>> check_solver(lambda p: solve(p.loss, p.penalty, p.lam), PairwiseFusion(), 3).passed
    True
    >>> check_solver(lambda p: solve(p.loss, p.penalty, 2 * p.lam), PairwiseFusion(), 3).passed
    False
    """
    if not callable(solver):
        raise InputError(f"solver must be a function of one StandardProblem, not {solver!r}.")
    if n_problems < 1:
        raise InputError(f"n_problems must be at least 1, not {n_problems!r}.")
    if max_gap is not None and not max_gap >= 0:
        raise InputError(f"max_gap must be a number that is not negative, not {max_gap!r}.")
    seeds = range(first_seed, first_seed + n_problems)
    problems = {seed: standard_problem(seed, penalty, without, loss=loss) for seed in seeds}
    rows = [judge(solver, problem, max_gap, solvers) for problem in problems.values()]
    return SolverCheck(pd.DataFrame(rows).set_index("seed"), problems)


def judge(
    solver: Solver,
    problem: StandardProblem,
    max_gap: float | None = None,
    solvers: Sequence[str] | None = None,
) -> dict[str, Any]:
    """One row of :attr:`SolverCheck.table`."""
    (n, d), loss = problem.X.shape, problem.loss
    row: dict[str, Any] = {"seed": problem.seed, "rows": n, "arms": problem.n_arms, "columns": d}
    row |= {"lam": problem.lam, "traits": ", ".join(problem.traits), "reference": False}
    row |= dict.fromkeys(
        ("objective gap", "duality gap", "residual", "coef distance", "fitted distance"), np.nan
    )
    row |= {"groups": None, "same groups": None}
    try:
        answer = solver(copy.deepcopy(problem))  # a copy, since solvers work in place
        coef = loss.as_coef(answer.coef if isinstance(answer, Solution) else answer, "The answer")
    except Exception as error:
        return row | {"fault": f"{type(error).__name__}: {error}"}

    if isinstance(answer, Solution):
        # Its own residual is a claim, so the checker works it out again.
        result = verify(
            loss, problem.penalty, problem.lam, replace(answer, _residual=None), solvers
        )
    else:
        result = certify(loss, problem.penalty, problem.lam, coef, solvers)
    return row | {
        "reference": bool(result.accurate),
        "objective gap": result.gap,
        "duality gap": result.proven_gap,
        "residual": result.solution.kkt_residual,
        "coef distance": result.coef_distance if result.unique else np.nan,
        "fitted distance": result.fitted_distance,
        "groups": len(result.solution.groups),
        "same groups": result.same_groups if result.accurate and result.unique else None,
        "fault": _fault(result, max_gap),
    }


def _fault(result: Verification, max_gap: float | None) -> str:
    if max_gap is None and result.faults:
        return "; ".join(result.faults)
    if max_gap is not None and (result.gap > max_gap or not result.solution.objective < np.inf):
        return f"the objective is {result.gap:.1e} above the reference's"
    if result.accurate or result.proven_gap <= (max_gap or OBJECTIVE_GAP):
        return ""
    residual = result.solution.kkt_residual  # a loss with no derivatives has none
    return f"there is no accurate reference, and the residual is {residual:.1e}" * (
        residual > CERTIFICATE
    )

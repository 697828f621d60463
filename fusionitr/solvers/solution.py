"""What a solver returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.losses import Loss
from fusionitr.penalties import Penalty
from fusionitr.solvers.duality import Dual, find_dual
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import kkt_residual
from fusionitr.solvers.unpenalised import strict

TIE = 1e-5
"""Where ties are not exact, coefficients this close, in the problem's ``units``, count as equal."""


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """FISTA's progress. Entry ``k`` of each array is the state after ``k`` iterations.

    The times are those of the loop run as plain Python.
    """

    seconds: Floats
    coefs: Floats
    objectives: Floats
    residuals: Floats
    metric: Floats

    def bound(self, optimum: Floats) -> Floats:
        """The guarantee on plain FISTA's objective gap: ``2 |start - optimum|**2 / (k + 1)**2``.

        The norm is that of the metric, and ``k`` is at least 1 (Beck and Teboulle, 2009).
        """
        distance = np.sum(self.metric * (self.coefs[0] - optimum) ** 2)
        return 2 * distance / np.arange(1, len(self.coefs) + 1) ** 2

    def __repr__(self) -> str:
        return f"Trace({len(self.coefs) - 1} iterations)"


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The answer to one convex problem.

    Attributes
    ----------
    coef : (M, d) array
        One row for each arm, in the order of ``treatments``.
    converged : bool
        FISTA reached its tolerance, or the conic solver reported an accurate optimum.
    exact : bool
        Fused entries hold identical numbers, so groups need no tolerance.
    history : tuple of floats
        For a concave penalty, its objective at the start and after each reweighting. Everything
        else then describes the last convex problem.
    trace : Trace or None
    """

    problem: Problem
    lam: float
    coef: Floats
    solver: str
    n_iter: int
    converged: bool
    exact: bool = False
    history: tuple[float, ...] = ()
    trace: Trace | None = None
    _shared: Floats | None = field(default=None, kw_only=True)
    _residual: float | None = field(default=None, kw_only=True)

    @property
    def loss(self) -> Loss:
        return self.problem.loss

    @property
    def penalty(self) -> Penalty:
        """The convex penalty that was solved, with its weights."""
        return self.problem.penalty

    @property
    def treatments(self) -> list[Any]:
        return self.loss.treatments

    @property
    def columns(self) -> list[Any]:
        return self.loss.columns

    @cached_property
    def shared_coef(self) -> Floats:
        """The coefficients of the shared columns."""
        return self.loss.shared_coef(self.coef) if self._shared is None else self._shared

    @cached_property
    def objective(self) -> float:
        """The objective, with the loss summed row by row."""
        return self.problem.objective(self.coef, self.lam, self.shared_coef)

    @property
    def fitted(self) -> Floats:
        """The (n,) linear predictor."""
        return self.loss.fitted(self.coef, self.shared_coef)

    @property
    def duality_gap(self) -> float:
        """A proven bound on ``objective`` less the optimum; infinite where none can be had."""
        return max(self.objective - self.dual.bound, 0.0)

    @cached_property
    def dual(self) -> Dual:
        """The dual variables that prove it. Finding them costs a solve that starts from here."""
        return find_dual(self.strict, self.lam, self.coef, self.fitted)

    @cached_property
    def strict(self) -> Problem:
        """The problem, with tolerances that are free of all that is unpenalised."""
        return strict(self.problem, self.lam)

    @cached_property
    def kkt_residual(self) -> float:
        """How far the optimality conditions are from holding, on a scale free of units."""
        if self._residual is None:
            return kkt_residual(self.problem, self.coef, self.lam)
        return self._residual

    @cached_property
    def fused(self) -> Bools:
        """(M, M): whether two arms have the same row of coefficients."""
        rows, tie = (self.coef, 0.0) if self.exact else (self.coef / self.problem.units, TIE)
        return np.asarray(cdist(rows, rows, "chebyshev") <= tie)

    @cached_property
    def labels(self) -> Ints:
        """Each arm's group, numbered in order of first appearance."""
        if self.exact:
            return number_groups([row.tobytes() for row in self.coef + 0.0])
        return number_groups(connected_components(self.fused, directed=False)[1].tolist())

    @property
    def groups(self) -> list[list[Any]]:
        """The fused arms, as lists of labels."""
        return name_groups(self.labels, self.treatments)

    @property
    def active(self) -> Bools:
        """(d,): the columns that are not 0 in every arm."""
        return np.asarray(
            abs(self.coef).max(axis=0) > (0 if self.exact else TIE * self.problem.units)
        )

    @cached_property
    def fused_coef(self) -> Floats:
        """``coef`` with identical rows in each group and exact zeros in the inactive columns."""
        if self.exact:
            return self.coef
        member = np.eye(self.labels.max() + 1)[self.labels]
        return (member.T @ self.coef / member.sum(axis=0)[:, None])[self.labels] * self.active

    def __repr__(self) -> str:
        return (
            f"Solution(lam={self.lam:.4g}, solver={self.solver!r}, objective={self.objective:.10g},"
            f" groups={len(self.groups)}, converged={self.converged}, n_iter={self.n_iter})"
        )


def number_groups(keys: list[Any]) -> Ints:
    """Give equal keys the same number, in order of first appearance."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)


def name_groups(labels: Ints, treatments: list[Any]) -> list[list[Any]]:
    """Turn group numbers into lists of arms."""
    groups: dict[int, list[Any]] = {}
    for label, treatment in zip(labels.tolist(), treatments, strict=True):
        groups.setdefault(label, []).append(treatment)
    return list(groups.values())

"""Solve at one lambda, or along a path."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fusionitr.errors import ConvergenceWarning, InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import as_numbers
from fusionitr.inputs.limits import check_entries
from fusionitr.losses import Loss
from fusionitr.penalties import AnyPenalty
from fusionitr.solvers.solution import Solution
from fusionitr.solvers.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Path(Sequence[Solution]):
    """A sequence of solutions, one for each lambda."""

    solutions: tuple[Solution, ...]
    task: Task

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, index: Any) -> Any:
        return self.solutions[index]

    @property
    def loss(self) -> Loss:
        return self.task.loss

    @cached_property
    def lams(self) -> Floats:
        return np.array([solution.lam for solution in self.solutions])

    @cached_property
    def coefs(self) -> Floats:
        """The (lambdas, M, d) coefficients."""
        return np.array([solution.coef for solution in self.solutions])

    def __repr__(self) -> str:
        span = f"{self.lams.min():.3g} to {self.lams.max():.3g}"
        return f"Path({self.task.penalty!r}, {len(self)} lambdas from {span})"


def solve(
    loss: Loss,
    penalty: AnyPenalty,
    lam: float,
    solver: str = "auto",
    *,
    start: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    momentum: str | None = None,
    polish: bool | None = None,
    trace: bool | None = None,
) -> Solution:
    """Minimise ``loss(B) + lam * penalty(B)``.

    Parameters
    ----------
    solver : "auto", "fista", "lagrangian", "clarabel" or "scs"
        "auto" is FISTA if the penalty has a prox, and the augmented Lagrangian if its expression
        can be read. Under a loss other than least squares, these run inside Newton's method.
        Any other penalty, and a loss with no derivatives, goes to Clarabel.
    start : (M, d) array, optional
        Where they start. For a concave penalty, also the estimate that gives the first weights.
    tol : float, default 1e-9
        They stop when ``kkt_residual`` is this small.
    max_iter : int, default 1,000,000 with a compiled prox and 100,000 with a NumPy one
        FISTA gives up after this many iterations, with a ``ConvergenceWarning``. For the augmented
        Lagrangian it counts Newton steps, and is 2,000.
    momentum : "restart" (the default), "plain" or "none"
        Restarted FISTA, FISTA as Beck and Teboulle (2009) state it, or ISTA.
    polish : bool, default True
        Let restarted FISTA take Newton steps on the fused pattern when they are cheaper.
    trace : bool, default False
        Keep every iterate, in ``solution.trace``.

    Examples
    --------
    >>> from fusionitr import LeastSquares
    >>> from fusionitr.penalties import PairwiseFusion
    >>> loss = LeastSquares(np.ones((3, 1)), [0.0, 1.0, 9.0], treatment=["a", "b", "c"])
    >>> solution = solve(loss, PairwiseFusion(), lam=0.5)
    >>> solution.groups, solution.coef.ravel().round(6)
    ([['a', 'b'], ['c']], array([2., 2., 6.]))
    """
    options = {"tol": tol, "max_iter": max_iter, "momentum": momentum, "polish": polish}
    if np.ndim(lam):
        raise InputError("lam must be one number. For several, use solve_path.")
    task = Task(loss, penalty, solver, start, trace=trace, **options)
    return warn_unconverged(task(as_lambdas([lam])))[0]


def solve_path(
    loss: Loss, penalty: AnyPenalty, lams: Any = None, solver: str = "auto", **options: Any
) -> Path:
    """Solve at each of ``lams``, by default :func:`lambda_grid`, with the options of :func:`solve`.

    The solutions come back in the order of ``lams``. FISTA starts each from its neighbours, and the
    reference compiles its problem once. A concave penalty starts every lambda from one estimate,
    so that no answer depends on the grid.
    """
    task = Task(loss, penalty, solver, **options)
    lams = _grid(task) if lams is None else as_lambdas(lams)
    check_entries(len(lams) * math.prod(loss.shape), f"A path of {len(lams):,} lambdas")
    return Path(tuple(warn_unconverged(task(lams))), task)


def lambda_max(loss: Loss, penalty: AnyPenalty, solver: str = "auto", **options: Any) -> float:
    """A lambda just past the one where all that can fuse has fused and all that can drop is 0.

    A penalty with no such end, such as a ridge, gets the lambda at which 99.9% of its work is done.
    """
    return Task(loss, penalty, solver, **options).lambda_max


def lambda_grid(
    loss: Loss,
    penalty: AnyPenalty,
    n_lams: int = 30,
    ratio: float | None = None,
    solver: str = "auto",
    **options: Any,
) -> Floats:
    """Lambdas that fall geometrically from :func:`lambda_max` to ``ratio`` times it.

    The default ratio is 1e-3 for a norm, and 1e-5 for other penalties, which act more gradually.
    """
    return _grid(Task(loss, penalty, solver, **options), n_lams, ratio)


def as_lambdas(values: Any) -> Floats:
    """Check a sequence of lambdas."""
    lams = as_numbers(values, "lambda")
    if lams.ndim != 1 or not lams.size:
        raise InputError(f"lams must be a sequence of numbers, but has shape {lams.shape}.")
    if (wrong := ~(np.isfinite(lams) & (lams >= 0))).any():
        raise InputError(f"lambda must be finite and not negative, but is {lams[wrong][0]}.")
    return lams


def warn_unconverged(solutions: list[Solution]) -> list[Solution]:
    """Warn once if any of these solutions did not converge, and hand them on."""
    if failed := [solution for solution in solutions if not solution.converged]:
        first = failed[0]
        more = f" and at {len(failed) - 1} more" if len(failed) > 1 else ""
        advice = "Put the columns on a common scale, or try" if first.solver == "fista" else "Try"
        warnings.warn(
            f"{first.solver} did not reach its tolerance at lambda {first.lam:.4g}{more}, after "
            f"{first.n_iter:,} iterations. {advice} another solver.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return solutions


def _grid(task: Task, n_lams: int = 30, ratio: float | None = None) -> Floats:
    if ratio is None:
        ratio = 1e-3 if task.problem.cached.is_norm(task.loss.shape) else 1e-5
    if not (n_lams >= 1 and 0 < ratio <= 1):
        raise InputError("n_lams must be at least 1, and ratio above 0 and at most 1.")
    return task.lambda_max * ratio ** np.linspace(0, 1, n_lams)

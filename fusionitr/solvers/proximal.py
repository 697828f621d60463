"""Set FISTA up for a problem: its step sizes, its prox, and its trace."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionitr.errors import InputError, SolverError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.losses.model import Model
from fusionitr.penalties.kernel import Kernel
from fusionitr.penalties.minimiser import Minimiser
from fusionitr.solvers.fista import Steering, fista, no_polish
from fusionitr.solvers.linking import compiled_fista
from fusionitr.solvers.newton import local_model
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.reference import conic_prox

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Options:
    """The solvers' options, which :func:`solve` describes."""

    tol: float = TOLERANCE
    max_iter: int | None = None
    momentum: str = "restart"
    polish: bool = True
    trace: bool = False

    def __post_init__(self) -> None:
        if self.momentum not in ("restart", "plain", "none"):
            raise InputError(
                f"momentum must be 'restart', 'plain' or 'none', not {self.momentum!r}."
            )
        if not 0 <= self.tol < 1:
            raise InputError(f"tol must be at least 0 and below 1, not {self.tol!r}.")
        if self.max_iter is not None and self.max_iter < 1:
            raise InputError(f"max_iter must be at least 1, not {self.max_iter!r}.")

    @property
    def steer_fista(self) -> bool:
        """Whether any is set that means something to FISTA alone."""
        return self.momentum != "restart" or not self.polish or self.trace


class Proximal:
    """FISTA under one penalty. With ``trace``, ``visited`` gathers each iterate and its time."""

    name = "fista"

    def __init__(self, problem: Problem, options: Options) -> None:
        self.penalty, self.options = problem.penalty, options
        self.visited: list[tuple[float, Floats]] = []
        penalty = self.penalty
        self._form = form = penalty.prox_form
        kernel = penalty.kernel(problem.loss.shape) if form == "kernel" else None
        self.is_compiled = kernel is not None
        self.kernel = kernel or Kernel(_numpy_prox(problem, form), None, None, exact=False)
        self.exact = self.kernel.exact
        self.max_iter = int(options.max_iter or (1_000_000 if self.is_compiled else 100_000))

    def metric(self, model: Model) -> Floats:
        """Inverse step sizes: for a prox that takes just one, the gradient's Lipschitz constant."""
        if self._form != "prox":
            return model.metric
        largest = np.linalg.eigvalsh(model.quadratic.gram).max()
        return np.full(model.curvature.shape, largest or 1.0)

    def minimise(
        self, model: Model, lams: Floats, start: Floats, tol: float, max_iter: int
    ) -> tuple[Floats, Ints, Floats]:
        """See :class:`QuadraticSolver`."""
        prox, parameters, memory, _, polish = self.kernel
        accelerate, restart = self.options.momentum != "none", self.options.momentum == "restart"
        limits = (model.floor, float(tol), max_iter, accelerate, restart)
        steering = Steering(self.metric(model), model.curvature, *limits)
        if not (polish and self.options.polish and restart):
            polish = no_polish
        loop: Callable[..., Any] = fista
        if self.options.trace:
            prox = self._recording(prox)
            self.visited = self.visited or [(time.perf_counter(), start)]
        elif self.is_compiled:
            loop = compiled_fista
        fixed = (model.quadratic, prox, polish, parameters, memory, steering)
        coefs, n_iter, residuals = loop(*fixed, np.array(lams, float), np.ascontiguousarray(start))
        if not np.isfinite(residuals).all():
            raise SolverError(
                f"FISTA diverged under {self.penalty!r}. Try check_penalty on its prox."
            )
        return coefs, n_iter, residuals

    def _recording(self, prox: Callable[..., None]) -> Callable[..., None]:
        def recording(*arguments: Any) -> None:
            prox(*arguments)
            self.visited.append((time.perf_counter(), arguments[-1].copy()))

        return recording


def kkt_residual(problem: Problem, coef: Floats, lam: float) -> float:
    """The optimality residual of any coefficients: that of one FISTA step from them.

    A loss with no derivatives has none.
    """
    if not problem.loss.is_smooth:
        return np.nan
    try:
        step = (local_model(problem, coef), np.array([lam]), coef - problem.anchor, 0.0, 1)
        return float(Proximal(problem, Options()).minimise(*step)[2][0])
    except SolverError:  # as for coefficients so large that the step overflows
        return np.inf


def _numpy_prox(problem: Problem, form: str | None) -> Callable[..., None]:
    """A penalty's NumPy prox, or that of its terms, or a conic one, with a kernel's signature."""
    penalty, terms = problem.penalty, None if form else problem.cached.terms(problem.loss.shape)
    minimiser = None if terms is None else Minimiser(terms)

    def prox(point: Floats, metric: Floats, lam: float, _: Any, __: Any, out: Floats) -> None:
        if minimiser:
            found = minimiser.prox(point, metric, lam)
        elif lam == 0:
            found = point
        elif form == "prox":
            found = penalty.prox(point, float(lam / metric[0, 0]))
        elif form == "prox_diagonal":
            found = penalty.prox_diagonal(point, lam / metric)
        else:
            found = conic_prox(penalty, point, lam / metric)
        if np.shape(found) != out.shape:
            raise InputError(
                f"{type(penalty).__name__}'s prox must return an array of shape {out.shape}, but "
                f"returned one of shape {np.shape(found)}."
            )
        out[:] = found

    return prox

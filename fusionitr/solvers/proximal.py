"""Set FISTA up for a problem: its step sizes, its prox, and its trace."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionitr.errors import InputError, SolverError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.quadratic import translated
from fusionitr.penalties.base import Kernel, Penalty
from fusionitr.solvers.fista import Steering, fista, no_polish
from fusionitr.solvers.linking import linked
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.reference import conic_prox

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Settings:
    """FISTA's options, which :func:`solve` describes."""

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


class Proximal:
    """FISTA on one problem. With ``trace``, ``visited`` gathers each iterate and its time."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        loss, penalty = problem.loss, problem.penalty
        self.problem, self.settings = problem, settings
        self.visited: list[tuple[float, Floats]] = []
        offset = problem.anchor - loss.origin
        self.quadratic = translated(loss.quadratic, offset) if offset.any() else loss.quadratic

        form = penalty.prox_form if penalty.has_prox else None
        kernel = penalty.kernel(loss.shape) if form == "kernel" else None
        self.is_compiled = kernel is not None
        self.kernel = kernel or Kernel(_numpy_prox(penalty, form), np.zeros(0), np.zeros(0), False)
        self.steering = Steering(
            _scalar_metric(problem) if form == "prox" else loss.metric,
            loss.curvature,
            loss.scale(0.0),
            float(settings.tol),
            int(settings.max_iter or (1_000_000 if self.is_compiled else 100_000)),
            settings.momentum != "none",
            settings.momentum == "restart",
        )

    def run(self, lams: Floats, start: Floats | None) -> tuple[Floats, Ints, Floats]:
        """Coefficients, iteration counts and residuals along ``lams``."""
        prox, parameters, memory, _, polish = self.kernel
        if not (polish and self.settings.polish and self.steering.restart):
            polish = no_polish
        first = np.zeros(self.problem.loss.shape) if start is None else start - self.problem.anchor
        loop = fista
        if self.settings.trace:
            prox, self.visited = self._recording(prox), [(time.perf_counter(), first)]
        elif self.is_compiled:
            loop, prox, polish = linked(prox, polish)
        fixed = (self.quadratic, prox, polish, parameters, memory, self.steering)
        coefs, n_iter, residuals = loop(*fixed, np.array(lams, float), np.ascontiguousarray(first))
        if not np.isfinite(residuals).all():
            raise SolverError(
                f"FISTA diverged under {self.problem.penalty!r}. Try check_penalty on its prox."
            )
        return self.problem.finish(coefs), n_iter, residuals

    def _recording(self, prox: Callable[..., None]) -> Callable[..., None]:
        def recording(*arguments: Any) -> None:
            prox(*arguments)
            self.visited.append((time.perf_counter(), arguments[-1].copy()))

        return recording


def kkt_residual(problem: Problem, coef: Floats, lam: float) -> float:
    """The optimality residual of any coefficients: that of one FISTA step from them."""
    try:
        return float(Proximal(problem, Settings(max_iter=1)).run(np.array([lam]), coef)[2][0])
    except SolverError:  # as for coefficients so large that the step overflows
        return np.inf


def _scalar_metric(problem: Problem) -> Floats:
    """The Lipschitz constant of the gradient, for a prox that takes one step size."""
    largest = np.linalg.eigvalsh(problem.loss.quadratic.gram).max()
    return np.full(problem.loss.shape, largest or 1.0)


def _numpy_prox(penalty: Penalty, form: str | None) -> Callable[..., None]:
    """A penalty's NumPy prox, or failing that a conic one, with the signature of a kernel."""

    def prox(point: Floats, metric: Floats, lam: float, _: Any, __: Any, out: Floats) -> None:
        if lam == 0:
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

"""A loss, any penalty and a solver, checked once and ready for any lambda."""

from functools import cached_property
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses import Loss
from fusionitr.penalties import AnyPenalty, Concave
from fusionitr.solvers.convex import ConvexSolver
from fusionitr.solvers.grid import end_of_path
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.proximal import Options
from fusionitr.solvers.reweighting import reweight
from fusionitr.solvers.solution import Solution


class Task:
    """What :func:`solve` and :func:`solve_path` have in common."""

    def __init__(
        self,
        loss: Loss,
        penalty: AnyPenalty,
        solver: str = "auto",
        start: Any = None,
        **options: Any,
    ) -> None:
        if not isinstance(loss, Loss):
            raise InputError(f"loss must be an instance of a Loss, not {loss!r}.")
        loss.refuse_unheeded_overrides()
        if not isinstance(penalty, AnyPenalty):
            raise InputError(f"penalty must be an instance of a Penalty, not {penalty!r}.")
        self.loss, self.penalty = loss, penalty.bind(loss.treatments, loss.columns)
        if not isinstance(self.penalty, AnyPenalty):
            raise InputError(f"{type(penalty).__name__}.bind must return a penalty.")
        self.solver, self.start = solver, None if start is None else loss.as_coef(start, "start")
        self.options = Options(**{k: v for k, v in options.items() if v is not None})
        self.problem = Problem(loss, self.penalty.convex)

    def __call__(self, lams: Floats, near: Floats | None = None) -> list[Solution]:
        """Solve at each lambda. ``near`` is a warm start, which changes no answer."""
        if isinstance(self.penalty, Concave):
            rest = (self._first_estimate, self.solver, self.options)
            return [reweight(self.loss, self.penalty, lam, *rest) for lam in lams.tolist()]
        order = np.argsort(-lams, kind="stable")
        solutions = self._convex(lams[order], self.start if near is None else near)
        return [solutions[i] for i in np.argsort(order).tolist()]

    @cached_property
    def lambda_max(self) -> float:
        if isinstance(self.penalty, Concave):
            return end_of_path(self._convex, self)
        return self._convex_end

    @cached_property
    def _convex(self) -> ConvexSolver:
        return ConvexSolver(self.problem, self.solver, self.options)

    @cached_property
    def _convex_end(self) -> float:
        return end_of_path(self._convex)

    @cached_property
    def _first_estimate(self) -> Floats:
        """Where reweighting starts: by default, the convex form's answer under a light penalty."""
        if self.start is not None:
            return self.start
        return self._convex(self._convex_end * np.geomspace(1, 1e-3, 4))[-1].coef

    def __getstate__(self) -> dict[str, Any]:
        """Compiled problems and kernels are made again on demand, not pickled."""
        return {name: value for name, value in vars(self).items() if name != "_convex"}

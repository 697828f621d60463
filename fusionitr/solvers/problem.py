"""A loss and a convex penalty, with what follows from the two together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.losses import Loss
from fusionitr.losses.base import RoughFit
from fusionitr.losses.model import Model
from fusionitr.penalties import Penalty


class QuadraticSolver(Protocol):
    """Minimises ``model + lam * penalty`` for one problem's penalty, and keeps its warm starts.

    Least squares calls it once for a path, and Newton's method once for each step. It works on
    ``B - problem.anchor``.
    """

    name: str
    exact: bool

    def minimise(
        self, model: Model, lams: Floats, start: Floats, tol: float, max_iter: int
    ) -> tuple[Floats, Ints, Floats]:
        """Coefficients, iteration counts and optimality residuals along ``lams``."""


@dataclass(frozen=True, eq=False)
class Problem:
    """``loss(B) + lam * penalty(B)`` for any lambda. The penalty is already bound."""

    loss: Loss
    penalty: Penalty
    fit: RoughFit | None = None

    def objective(self, coef: Floats, lam: float, shared_coef: Floats | None = None) -> float:
        """The objective, with the loss summed row by row."""
        return self.loss.value(coef, shared_coef) + (lam * self.cached.value(coef) if lam else 0)

    @cached_property
    def cached(self) -> Penalty:
        """The penalty, reading its expression only once."""
        return self.penalty.cached()

    @cached_property
    def flat(self) -> Bools:
        """The columns in which loss and penalty both ignore a shift common to all arms."""
        return self.loss.ignores_shift & self._shiftable

    @cached_property
    def rough_fit(self) -> RoughFit:
        """A fit that the penalty does not charge for: by default, one for all arms alike."""
        return self.fit or self.loss.rough_fit(self._shiftable)

    @property
    def anchor(self) -> Floats:
        """Solvers work on ``B - anchor``, so that what it explains costs them no digits."""
        return self.rough_fit.origin

    @property
    def baseline(self) -> float:
        """The loss that the anchor and the shared columns leave."""
        return self.rough_fit.baseline

    def scale(self, objective: float) -> float:
        """What errors in an objective are measured against: itself, unless it is nearly 0."""
        return max(abs(objective), 1e-4 * self.baseline)

    @cached_property
    def units(self) -> Floats:
        """For each column, the size of coefficient that would explain all that is left."""
        return self.rough_fit.spread / np.sqrt(self.loss.squares.sum(axis=0))

    @cached_property
    def curvature(self) -> Floats:
        """(M, d): the typical size of the diagonal of the loss's Hessian."""
        return self.loss.squares * (2 * self.baseline / self.rough_fit.spread**2)

    def finish(self, solved: Floats) -> Floats:
        """Put the anchor back and centre the flat columns, in one matrix or a stack of them."""
        coef = solved + self.anchor
        return coef - self.flat * coef.mean(axis=-2, keepdims=True) if self.flat.any() else coef

    def shared_part(self, coef: Floats, eta: Floats) -> Floats:
        """The shared coefficients that, beside ``coef``, give the predictor ``eta``."""
        loss, zeros = self.loss, np.zeros(self.loss.n_shared)
        if not loss.span.back.size:
            return zeros
        return loss.span.back @ loss.span.coordinates(eta - loss.fitted(coef, zeros))

    @cached_property
    def _shiftable(self) -> Bools:
        return self.cached.ignores_shift(self.loss.shape)

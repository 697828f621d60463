"""A loss and a convex penalty, with what follows from the two together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.losses import LeastSquares
from fusionitr.penalties import Penalty


@dataclass(frozen=True, eq=False)
class Problem:
    """``loss(B) + lam * penalty(B)`` for any lambda. The penalty is already bound."""

    loss: LeastSquares
    penalty: Penalty

    def objective(self, coef: Floats, lam: float, shared_coef: Floats | None = None) -> float:
        """The objective, with the loss summed row by row."""
        return self.loss.value(coef, shared_coef) + (lam * self.penalty.value(coef) if lam else 0)

    @cached_property
    def flat(self) -> Bools:
        """The columns in which loss and penalty both ignore a shift common to all arms."""
        return self.loss.ignores_shift & self._shiftable

    @cached_property
    def anchor(self) -> Floats:
        """Solvers work on ``B - anchor``: the loss's origin, where the penalty cannot tell."""
        return np.where(self._shiftable, self.loss.origin, 0.0)

    def finish(self, solved: Floats) -> Floats:
        """Put the anchor back and centre the flat columns, in one matrix or a stack of them."""
        coef = solved + self.anchor
        return coef - self.flat * coef.mean(axis=-2, keepdims=True) if self.flat.any() else coef

    @cached_property
    def _shiftable(self) -> Bools:
        return self.penalty.ignores_shift(self.loss.shape)

"""Damped Newton steps in the space of the predictor."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.conic import solve_accurately
from fusionitr.losses.schur import whitener

MAX_STEPS = 200
FIRST_DAMPING, LEAST_DAMPING = 1e-1, 1e-6


class Descent:
    """A predictor, the loss's derivatives there, and a Hessian taken there or a few steps back.

    The Hessian is ``diag(weights) - coupling' coupling``. No row's weight is below
    ``damping * |first| / spread``, which bounds the step where the loss is nearly linear. The
    damping falls after each full step and rises after a shortened one (Levenberg and Marquardt).
    """

    def __init__(self, loss: Any, eta: Floats, spread: float) -> None:
        self.loss, self.spread, self.damping = loss, spread, FIRST_DAMPING
        self.value = loss.evaluate(eta)
        self._arrive(eta)
        if not (np.shape(self.first) == np.shape(self.second) == eta.shape):
            raise InputError(
                f"{type(loss).__name__}.derivatives must return two arrays of shape {eta.shape}."
            )
        if not (np.isfinite(self.first + self.second).all() and (self.second >= 0).all()):
            raise InputError(
                f"{type(loss).__name__}.derivatives must be finite, and the second not negative."
            )

    def refresh(self) -> None:
        """Take the Hessian at the current predictor."""
        self.weights = np.maximum(self.second, abs(self.first) * (self.damping / self.spread))
        self.coupling = self.loss.coupling(self.eta)

    def advance(self, move: Floats) -> float:
        """Go along the step that minimises the model plus any convex penalty; return how far.

        That step lowers the linear term plus the penalty by at least ``bend = move' H move``. So
        the objective falls if the loss rises above its tangent by less, whatever the penalty.
        """
        bend = self.weights @ (move * move)
        if len(self.coupling):
            bend -= np.sum((self.coupling @ move) ** 2)
        slope, length = self.first @ move, 1.0
        rounding = 1e-14 * (abs(self.value) + abs(self.first) @ abs(self.eta))
        eta = self.eta + move
        with np.errstate(all="ignore"):
            while length > 1e-12:
                value = self.loss.evaluate(eta)
                if value - self.value - length * slope <= 0.9 * length * bend + rounding:
                    break
                length /= 2
                eta = self.eta + length * move
            else:
                return 0.0
        self.value = value
        factor = 0.1 if length == 1 else 4 / length
        self.damping = min(max(factor * self.damping, LEAST_DAMPING), 1.0)
        self._arrive(eta)
        return length

    def _arrive(self, eta: Floats) -> None:
        self.eta = eta
        self.first, self.second = self.loss.derivatives(eta)


def lowest(loss: Any, predictors: Sequence[Floats]) -> Floats:
    """The first of these predictors that has the least loss."""
    with np.errstate(all="ignore"):
        values = np.array([loss.evaluate(eta) for eta in predictors])
    return predictors[int(np.where(np.isfinite(values), values, np.inf).argmin())]


def start_near(loss: Any, own: Floats, *targets: Floats) -> Floats:
    """``own`` plus the shared part that brings it nearest to 0, the guess or another target."""
    span = loss.span
    if not span.back.size:
        return own
    targets = (0 * own, loss.guess(), *targets)
    return lowest(loss, [own + span.basis @ span.coordinates(eta - own) for eta in targets])


def best_coordinates(loss: Any, own: Floats) -> Floats:
    """The ``t`` that minimises the loss of ``own + basis @ t``, in the shared columns' basis."""
    basis, eta = loss.span.basis, start_near(loss, own)
    _, baseline, spread = loss.rough_fit(np.ones(loss.shape[1], dtype=bool))
    if not loss.is_smooth:
        step = cp.Variable(basis.shape[1])
        value = loss.checked_expression(eta + spread * basis @ step) / baseline
        solve_accurately(cp.Problem(cp.Minimize(value)), "clarabel")
        return loss.span.coordinates(eta - own) + spread * step.value
    descent = Descent(loss, eta, spread)
    for _ in range(MAX_STEPS):
        descent.refresh()
        coupled = descent.coupling @ basis
        root = whitener((basis.T * descent.weights) @ basis - coupled.T @ coupled)
        pull = root @ (descent.first @ basis)
        if not descent.advance(basis @ (-pull @ root)) or pull @ pull <= 1e-20 * baseline:
            break
    return loss.span.coordinates(descent.eta - own)

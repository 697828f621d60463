"""Damped Newton steps in the space of the predictor."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError, SolverError
from fusionitr.inputs.arrays import Floats
from fusionitr.losses.conic import in_units, solve_accurately
from fusionitr.losses.schur import whitener

MAX_STEPS = 200
LEAST_DAMPING, MOST_DAMPING = 1e-6, 1e2


class Descent:
    """A predictor, the loss's derivatives there, and a Hessian taken there or a few steps back.

    The Hessian is ``diag(weights) - coupling' coupling``. No row's weight is below
    ``damping * |first| / spread``, which bounds the step where the loss is nearly linear. The
    damping falls after each full step and rises after a shortened one (Levenberg and Marquardt).
    """

    def __init__(self, loss: Any, eta: Floats, spread: float, damping: float = 0.1) -> None:
        self.loss, self.spread, self.damping = loss, spread, damping
        self._arrive(eta, loss.evaluate(eta))
        if not self.value < np.inf:
            raise SolverError(f"{type(loss).__name__} is not finite where Newton's method starts.")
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
        steepness, size = abs(self.first), abs(self.eta)
        self.weights = np.maximum(self.second, steepness * (self.damping / self.spread))
        self.bulk = (self.weights * size).dot(size)
        self._rounding = 1e-13 * (abs(self.value) + steepness.dot(size))
        self.coupling = self.loss.coupling(self.eta)
        # If the loss ignores a constant, so must the damping.
        if self.loss.ignores_constant and (added := self.weights - self.second).any():
            self.coupling = np.vstack([self.coupling, added / np.sqrt(added.sum())])

    def advance(self, move: Floats) -> float:
        """Go along the step that minimises the model plus any convex penalty; return how far.

        That step lowers the linear term plus the penalty by at least ``bend = move' H move``. So
        the objective falls if the loss rises above its tangent by less, whatever the penalty.
        """
        bend, slope = (self.weights * move).dot(move), self.first.dot(move)
        if len(self.coupling):
            coupled = self.coupling.dot(move)
            bend -= coupled.dot(coupled)
        length, eta, value = 1.0, self.eta + move, self.value + slope + bend / 2
        while bend > self._rounding:  # or else the loss's values could not tell
            with np.errstate(all="ignore"):
                value = self.loss.evaluate(eta)
            if value - self.value - length * slope <= 0.9 * length * bend + self._rounding:
                break
            if (length := length / 2) < 1e-12:
                return 0.0
            eta = self.eta + length * move
        factor = 0.1 if length == 1 else 4 / length
        self.damping = min(max(factor * self.damping, LEAST_DAMPING), MOST_DAMPING)
        self._arrive(eta, value)
        return length

    def _arrive(self, eta: Floats, value: float) -> None:
        self.eta, self.value = eta, float(value)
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
    if loss.is_smooth and loss.excess(eta) == np.inf:  # overflow, with no slope to follow
        return loss.span.coordinates(eta - own)
    if not loss.is_smooth:
        step = cp.Variable(basis.shape[1])
        value = in_units(loss.checked_expression(eta + spread * basis @ step), spread) / baseline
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

"""A smooth loss to second order in the coefficients, at a point that moves."""

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.inputs.limits import check_entries
from fusionitr.kernels.quadratic import Quadratic, translated
from fusionitr.kernels.rows import (
    predict,
    profiled_descent,
    squared_miss,
    weighted_grams,
    weighted_sums,
)
from fusionitr.losses.base import Loss, RoughFit
from fusionitr.losses.descent import Descent
from fusionitr.losses.model import Hessian, Model
from fusionitr.losses.schur import whitener


class Expansion:
    """The point is ``fit.origin + coef``, with the predictor ``eta``, which fixes the shared part.

    ``model`` is the loss's Taylor expansion there, minimised over the shared coefficients through
    the Schur complement. Its gradient is always that of the point. Its Hessian is that of the last
    :meth:`refresh`, since a Hessian costs several gradients and changes little near the optimum.
    ``flat`` marks the columns in which a shift common to all arms is known to change nothing.
    """

    def __init__(
        self,
        loss: Loss,
        fit: RoughFit,
        flat: Bools,
        coef: Floats,
        eta: Floats,
        damping: float = 0.1,
    ) -> None:
        self.loss, self.fit, self.flat, self.coef = loss, fit, flat, coef
        arms, width = loss.shape[0], loss.shape[1] + loss.span.basis.shape[1]
        check_entries(arms * width**2, f"The Gram matrices of {arms} arms and {width} columns")
        self.rows, self.descent = loss.by_arm, Descent(loss, eta, fit.spread, damping)
        self._step, self._root = np.zeros((arms, width)), np.zeros((0, 0))
        self._low_rank = self._cross = np.zeros((0, coef.size))
        self._sum_gradient()
        self.refresh()

    def refresh(self) -> None:
        """Take the Hessian at the point."""
        descent, d, size = self.descent, self.loss.shape[1], self.coef.size
        descent.refresh()
        grams = weighted_grams(*self.rows, descent.weights)
        if len(descent.coupling) or grams.shape[1] > d:
            coupled = weighted_sums(*self.rows, descent.coupling).transpose(1, 0, 2)
            self._low_rank = own = np.ascontiguousarray(coupled[:, :, :d]).reshape(-1, size)
        if grams.shape[1] > d:
            shared = coupled[:, :, d:].sum(axis=1)
            self._root = whitener(grams[:, d:, d:].sum(axis=0) - shared.T @ shared).copy()
            cross = grams[:, d:, :d].transpose(1, 0, 2).reshape(-1, size) - shared.T @ own
            self._cross = self._root @ cross
            self._low_rank = np.concatenate([own, self._cross])
        self._hessian = Hessian(np.ascontiguousarray(grams[:, :d, :d]))
        # A large predictor carries rounding errors into the gradient, which no step can remove.
        self._floor = max(1e-4 * self.fit.baseline, 1e-11 * descent.bulk)
        self._touch()

    def move(self, target: Floats) -> float:
        """Step towards the minimiser of the model plus a penalty, and return the model's error.

        That is how far the loss's gradient at ``target`` is from the model's, on the scale of an
        optimality residual. It is infinite if the step had to be shortened.
        """
        step = target - self.coef
        if self._step.shape != step.shape:
            self._step[:, : step.shape[1]] = step
            self._step[:, step.shape[1] :] = -(self._pull + self._cross @ step.ravel()) @ self._root
        move = predict(*self.rows, step if self._step.shape == step.shape else self._step)
        self.length = self.descent.advance(move)
        self.coef = target if self.length == 1 else self.coef + self.length * step
        before = self.model.quadratic.moment
        self._sum_gradient()
        self._touch()
        if self.length < 1:
            return np.inf
        miss, size = squared_miss(
            before, self.model.quadratic.moment, self._hessian.curvature, target
        )
        miss += float(self._pull.dot(self._pull))
        return float(miss / (2 * max(self._excess, self._floor) + 1e-9 * size)) ** 0.5

    def _sum_gradient(self) -> None:
        self._sums = weighted_sums(*self.rows, self.descent.first[None])[:, 0]

    def _touch(self) -> None:
        """Make the model touch the loss at the point."""
        hessian, minimum = self._hessian, self.loss.minimum
        shared = (self._root, self._cross)
        descent, self._pull = profiled_descent(self._sums, *shared, hessian.gram, self.flat)
        self._excess = self.descent.value - minimum if minimum > -np.inf else self.fit.baseline
        here = Quadratic(hessian.gram, self._low_rank, descent, self._excess)
        self.model = Model(translated(here, -self.coef), hessian, self._floor)

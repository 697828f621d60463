"""A smooth loss to second order in the coefficients, at a point that moves."""

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.inputs.limits import check_entries
from fusionitr.kernels.quadratic import Quadratic, translated
from fusionitr.kernels.rows import predict, weighted_grams, weighted_sums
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

    def __init__(self, loss: Loss, fit: RoughFit, flat: Bools, coef: Floats, eta: Floats) -> None:
        self.loss, self.fit, self.flat, self.coef = loss, fit, np.flatnonzero(flat), coef
        arms, width = loss.shape[0], loss.shape[1] + loss.span.basis.shape[1]
        check_entries(arms * width**2, f"The Gram matrices of {arms} arms and {width} columns")
        self.rows, self.descent = loss.by_arm, Descent(loss, eta, fit.spread)
        self._step = np.zeros((arms, width))
        self.refresh()

    def refresh(self) -> None:
        """Take the Hessian at the point."""
        descent, (arms, d) = self.descent, self.loss.shape
        descent.refresh()
        grams = weighted_grams(*self.rows, descent.weights)
        self._low_rank = self._cross = np.zeros((0, arms * d))
        self._root = np.zeros((0, 0))
        if len(descent.coupling) or grams.shape[1] > d:
            coupled = weighted_sums(*self.rows, descent.coupling)
            own, shared = coupled[:, :, :d].reshape(-1, arms * d), coupled[:, :, d:].sum(axis=1)
            self._root = whitener(grams[:, d:, d:].sum(axis=0) - shared.T @ shared)
            cross = grams[:, d:, :d].transpose(1, 0, 2).reshape(-1, arms * d) - shared.T @ own
            self._cross = self._root @ cross
            self._low_rank = np.concatenate([own, self._cross])
        self._hessian = Hessian(np.ascontiguousarray(grams[:, :d, :d]))
        # A large predictor carries rounding errors into the gradient, which no step can remove.
        self._floor = max(1e-4 * self.fit.baseline, 1e-11 * (descent.weights @ descent.eta**2))
        self._touch()

    def move(self, target: Floats) -> float:
        """Step towards the minimiser of the model plus a penalty, and return the model's error.

        That is how far the loss's gradient at ``target`` is from the model's, on the scale of an
        optimality residual. It is infinite if the step had to be shortened.
        """
        d, step = self.loss.shape[1], target - self.coef
        self._step[:, :d] = step
        if len(self._root):
            self._step[:, d:] = -(self._pull + self._cross @ step.ravel()) @ self._root
        self.length = self.descent.advance(predict(*self.rows, self._step))
        self.coef = target if self.length == 1 else self.coef + self.length * step
        self._sums = None
        before = self.model.quadratic.moment
        self._touch()
        if self.length < 1:
            return np.inf
        curvature, miss = self._hessian.curvature, self.model.quadratic.moment - before
        size = 2 * max(self._excess, self._floor) + 1e-9 * np.vdot(curvature * target, target)
        return float(((np.vdot(miss / curvature, miss) + self._pull @ self._pull) / size) ** 0.5)

    _sums: Floats | None = None
    _pull = np.zeros(0)

    def _touch(self) -> None:
        """Make the model touch the loss at the point."""
        d, minimum = self.loss.shape[1], self.loss.minimum
        if self._sums is None:
            self._sums = weighted_sums(*self.rows, self.descent.first[None])[0]
        descending = -self._sums[:, :d]
        if len(self._root):
            self._pull = self._root @ self._sums[:, d:].sum(axis=0)
            descending += (self._pull @ self._cross).reshape(-1, d)
        if len(self.flat):  # a column that is shared only up to rounding would leave a slope
            curvature = self._hessian.curvature[:, self.flat]
            slope = descending[:, self.flat].sum(axis=0)
            descending[:, self.flat] -= curvature * (slope / curvature.sum(axis=0))
        self._excess = self.descent.value - minimum if minimum > -np.inf else self.fit.baseline
        here = Quadratic(self._hessian.gram, self._low_rank, descending, self._excess)
        self.model = Model(translated(here, -self.coef), self._hessian, self._floor)

"""A quadratic in the coefficients, which is all that the inner solvers see of a loss."""

from functools import cached_property

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.losses.schur import NEGLIGIBLE


class Hessian:
    """The step sizes that the arms' (M, d, d) Gram matrices allow."""

    def __init__(self, gram: Floats) -> None:
        self.gram = gram

    @cached_property
    def curvature(self) -> Floats:
        """The diagonal of each arm's Gram matrix; a stand-in where an arm has no information."""
        return with_stand_ins(np.einsum("akk->ak", self.gram))

    @cached_property
    def metric(self) -> Floats:
        """(M, d) inverse step sizes: each arm's curvatures, scaled to lie above its Gram matrix.

        The scale bounds the largest eigenvalue of the arm's correlation matrix ``I + C`` by
        ``1 + trace(C**16) ** (1 / 16)``, which is close and far cheaper than the eigenvalue.
        """
        inverse = self.curvature**-0.5
        power = self.gram * inverse[:, :, None]
        power *= inverse[:, None, :]
        np.einsum("akk->ak", power)[:] = 0
        for _ in range(3):
            power = power @ power
        return self.curvature * (1 + np.einsum("ajk,ajk->a", power, power) ** (1 / 16))[:, None]


class Model:
    """Least squares itself, or another loss to second order.

    ``floor`` is the least loss that an optimality residual is measured against.
    """

    def __init__(self, quadratic: Quadratic, hessian: Hessian, floor: float) -> None:
        self.quadratic, self.hessian, self.floor = quadratic, hessian, floor

    @property
    def curvature(self) -> Floats:
        return self.hessian.curvature

    @property
    def metric(self) -> Floats:
        return self.hessian.metric


def with_stand_ins(diagonal: Floats) -> Floats:
    """(M, d) curvatures, with a hundredth of the column's mean in place of each that is 0."""
    typical = diagonal.sum(axis=0) / len(diagonal)
    known = diagonal > NEGLIGIBLE * typical
    if known.all():
        return diagonal.copy()
    return np.where(known, diagonal, np.where(typical > 0, 1e-2 * typical, 1.0)).copy()

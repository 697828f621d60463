"""A quadratic in the coefficients, which is all that the inner solvers see of a loss."""

from functools import cached_property

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.step_sizes import majorise, with_stand_ins


class Hessian:
    """The step sizes that the arms' (M, d, d) Gram matrices allow."""

    def __init__(self, gram: Floats) -> None:
        self.gram = gram

    @cached_property
    def curvature(self) -> Floats:
        """The diagonal of each arm's Gram matrix; a stand-in where an arm has no information."""
        return with_stand_ins(self.gram.diagonal(0, 1, 2).copy())

    @cached_property
    def metric(self) -> Floats:
        """(M, d) inverse step sizes, which lie above the Gram matrices."""
        return majorise(self.gram, self.curvature)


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

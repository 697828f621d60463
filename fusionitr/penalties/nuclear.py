"""The nuclear norm, under which the arms differ along a few combinations of the covariates."""

import cvxpy as cp
import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.penalties.base import Penalty


class NuclearNorm(Penalty):
    """``P(B)`` is the sum of the singular values of ``B`` less its mean over the arms.

    Parameters
    ----------
    centre : bool
        False leaves the mean in, and so shrinks towards 0 and not towards a common row.

    Examples
    --------
    >>> NuclearNorm(centre=False).prox(np.array([[3.0, 0.0], [0.0, 1.0]]), 2.0)
    array([[1., 0.],
           [0., 0.]])
    """

    def __init__(self, centre: bool = True) -> None:
        self.centre = centre

    def expression(self, coef: cp.Expression) -> cp.Expression:
        return cp.normNuc(coef - cp.mean(coef, axis=0, keepdims=True) if self.centre else coef)

    def prox(self, coef: Floats, step: float) -> Floats:
        mean = np.mean(coef, axis=0) * self.centre
        left, values, right = np.linalg.svd(coef - mean, full_matrices=False)
        return mean + left * np.maximum(values - step, 0) @ right

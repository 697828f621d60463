"""The problem as the paper writes it, to be checked by eye."""

import cvxpy as cp
import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.losses import Loss
from fusionitr.penalties import Penalty


def plain_reference(loss: Loss, penalty: Penalty, lam: float) -> tuple[Floats, float]:
    """The coefficients and objective of ``loss + lam * penalty``, by cvxpy on the raw rows.

    Nothing is centred, rescaled or compressed, so it is accurate only on well-scaled data.
    ``solver="clarabel"`` is the conditioned form of this statement.

    Examples
    --------
    >>> from fusionitr import LeastSquares
    >>> from fusionitr.penalties import PairwiseFusion
    >>> loss = LeastSquares(np.ones((3, 1)), [0.0, 1.0, 9.0], treatment=["a", "b", "c"])
    >>> plain_reference(loss, PairwiseFusion(), lam=0.5)[0].ravel().round(4)
    array([2., 2., 6.])
    """
    B = cp.Variable(loss.shape)  # one row for each arm
    eta = cp.sum(cp.multiply(loss.X, B[loss.arm]), axis=1)
    if loss.n_shared:
        eta += loss.shared @ cp.Variable(loss.n_shared)
    penalty = penalty.bind(loss.treatments, loss.columns)
    problem = cp.Problem(cp.Minimize(loss.expression(eta) + lam * penalty.expression(B)))
    problem.solve(cp.CLARABEL)
    return np.asarray(B.value), float(problem.value)

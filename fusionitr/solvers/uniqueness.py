"""Whether the data alone determine the coefficients."""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.solvers.newton import local_model
from fusionitr.solvers.problem import Problem

SINGULAR = 1e-8
"""An eigenvalue of a Hessian with a unit diagonal that is below this counts as 0."""


def has_unique_coef(problem: Problem, coef: Floats) -> bool:
    """Whether the loss is strictly convex once the flat columns are centred.

    That is enough for a unique optimum under any convex penalty, though a penalty can make the
    optimum unique without it. The Hessian is ``G - U'U`` for block-diagonal ``G``. If ``G`` is
    invertible, each direction without curvature shows as an eigenvalue 1 of ``U G^-1 U'``.
    """
    loss = problem.loss
    if not loss.is_smooth:
        return False
    model = local_model(problem, coef)
    gram, low_rank, _, _ = model.quadratic
    size = np.sqrt(model.curvature)
    correlation = gram / (size[:, :, None] * size[:, None, :])
    if np.linalg.eigvalsh(correlation).min() < SINGULAR:
        return False
    cross = (low_rank / size.ravel()).T.reshape(*loss.shape, len(low_rank))
    explained = np.einsum("akr,aks->rs", cross, np.linalg.solve(correlation, cross))
    return bool((np.linalg.eigvalsh(explained) > 1 - SINGULAR).sum() <= problem.flat.sum())

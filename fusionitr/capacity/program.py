"""The assignment as a cvxpy program: the plain statement, against which the rest is tested.

maximise   sum(gains * x)
such that  sum_a x[i, a] = 1,  sum(use[k] * x) <= size[k],  x[i, a] in {0, 1},
           and x[i, a] = 0 where arm a is not allowed for patient i
"""

import warnings
from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from fusionitr.capacity.limits import Limit
from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats, Ints

NODES = 200
"""The most nodes of branch and bound. Unlike a limit on time, it gives one answer everywhere."""


def program(gains: Floats, limits: Sequence[Limit], whole: bool = True) -> cp.Problem:
    """The program, whose first constraints are the limits. Unless ``whole``, patients can split."""
    allowed = np.isfinite(gains)
    x = cp.Variable(gains.shape, integer=whole, bounds=[0, allowed.astype(float)])
    within = [cp.sum(cp.multiply(limit.use, x)) <= limit.size for limit in limits]
    total = cp.sum(cp.multiply(np.where(allowed, gains, 0), x))
    return cp.Problem(cp.Maximize(total), [*within, cp.sum(x, axis=1) == 1])


def best_arms(gains: Floats, limits: Sequence[Limit]) -> Ints | None:
    """Each patient's arm, or None if no assignment keeps the limits."""
    problem = program(gains, limits)
    _solve(problem, mip_rel_gap=0, mip_feasibility_tolerance=1e-9, mip_max_nodes=NODES)
    x = problem.variables()[0].value
    return None if x is None or not np.allclose(x.max(axis=1), 1) else x.argmax(axis=1)


def dual_prices(gains: Floats, limits: Sequence[Limit]) -> Floats:
    """The limits' Lagrange multipliers when patients can split."""
    problem = program(gains, limits, whole=False)
    _solve(problem)
    return np.array([float(row.dual_value) for row in problem.constraints[:-1]])


def _solve(problem: cp.Problem, **options: float) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):  # the caller reports how good the answer is
            problem.solve(solver="HIGHS", **options)
    except cp.SolverError as error:
        raise SolverError(f"HiGHS failed on the assignment: {error}") from None

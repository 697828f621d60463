"""Newton's method for the prox of l2 and l-infinity fusion, for when sweeps over pairs are slow.

They are slow when the metric is very uneven, or groups are about to merge. One step of the
augmented Lagrangian method then improves all the flows at once: the rows move until they balance
the flows that their differences would drive through stiff springs.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.group_prox import clipping_level, shrunken_norm
from fusionitr.kernels.vectors import add_multiple, assign, dot

MAX_STEPS = 40


@compiled
def shrink(
    is_l2: bool, free: Floats, mass: Floats, capacity: float, shrunk: Floats, pulled: Floats
) -> bool:
    """One pair's prox: write the difference that is left and the flow, and say if it is fused."""
    columns = len(free)
    if is_l2 and capacity > 0:
        norm = shrunken_norm(free, mass, columns, capacity, 0.0)
        for k in range(columns):
            share = free[k] * mass[k] / (mass[k] * norm + capacity)
            shrunk[k], pulled[k] = share * norm, share * capacity
    else:
        norm = clipping_level(free, mass, columns, capacity)
        for k in range(columns):
            shrunk[k] = min(max(free[k], -norm), norm)
            pulled[k] = mass[k] * (free[k] - shrunk[k])
    return norm == 0


@compiled
def improve_flows(
    is_l2: bool,
    lam: float,
    edges: Floats,
    metric: Floats,
    rows: Floats,
    flow: Floats,
    stiffness: float,
    goal: float,
) -> None:
    """Replace ``flow``, which leaves ``rows``, if the imbalance can be brought under ``goal``."""
    problem = (is_l2, lam, edges, metric, rows, flow, stiffness)
    move, trial, gradient = np.zeros(rows.size), np.empty(rows.size), np.empty(rows.size)
    driven, hessian, none = np.empty(flow.shape), np.empty((rows.size, rows.size)), np.empty((0, 0))
    for _ in range(MAX_STEPS):
        if _imbalance(problem, move, driven, gradient, hessian) <= goal:
            assign(flow, driven)
            return
        step = _solve(hessian, gradient)
        first, low, high, length = dot(gradient, step), 0.0, 1.0, 1.0
        for _ in range(30):  # bisect on the slope, which keeps its digits where the value does not
            assign(trial, move)
            add_multiple(trial, -length, step)
            _imbalance(problem, trial, driven, gradient, none)
            slope = dot(gradient, step)
            if abs(slope) <= 0.1 * first or (slope > 0 and length == 1):
                break
            low, high = (length, high) if slope > 0 else (low, length)
            length = (low + high) / 2
        assign(move, trial)


@compiled
def _imbalance(
    problem: tuple[bool, float, Floats, Floats, Floats, Floats, float],
    move: Floats,
    driven: Floats,
    gradient: Floats,
    hessian: Floats,
) -> float:
    """Write the flows at ``rows + move`` and the gradient, and the Hessian unless it is empty.

    Returns the squared size of the gradient.
    """
    is_l2, lam, edges, metric, rows, flow, stiffness = problem
    d = rows.shape[1]
    free, spring, shrunk = np.empty(d), np.empty(d), np.empty(d)
    for i in range(hessian.size):
        hessian.flat[i] = 0.0
    for i in range(len(hessian)):
        hessian[i, i] = metric.flat[i]
    for i in range(move.size):
        gradient[i] = metric.flat[i] * move[i]
    for e in range(len(edges)):
        a, b, capacity = int(edges[e, 0]), int(edges[e, 1]), lam * edges[e, 2]
        for k in range(d):
            spring[k] = stiffness / (1 / metric[a, k] + 1 / metric[b, k])
            free[k] = rows[a, k] - rows[b, k]
        for k in range(d):  # apart, or the compiler may reorder the sum and lose the small terms
            free[k] += move[a * d + k] - move[b * d + k] + flow[e, k] / spring[k]
        fused = shrink(is_l2, free, spring, capacity, shrunk, driven[e])
        for k in range(d):
            gradient[a * d + k] += driven[e, k] - flow[e, k]
            gradient[b * d + k] -= driven[e, k] - flow[e, k]
        if len(hessian):
            distance = np.sqrt(dot(shrunk, shrunk))
            for k in range(d):
                if is_l2:
                    spring[k] *= capacity / (spring[k] * distance + capacity)
                elif not fused and shrunk[k] == free[k]:
                    spring[k] = 0.0
            _add_spring(hessian, a * d, b * d, spring, shrunk)
    size = 0.0
    for i in range(move.size):
        size += gradient[i] ** 2 / metric.flat[i]
    return size


@compiled
def _add_spring(hessian: Floats, a: int, b: int, spring: Floats, normal: Floats) -> None:
    """Add a spring between two rows. A flow at its limit gives way along the ``normal``."""
    total = 0.0
    for k in range(len(spring)):
        total += spring[k] * normal[k] ** 2
    for j in range(len(spring)):
        for k in range(len(spring)):
            entry = spring[k] if j == k else 0.0
            if total > 0:
                entry -= spring[j] * normal[j] * spring[k] * normal[k] / total
            hessian[a + j, a + k] += entry
            hessian[b + j, b + k] += entry
            hessian[a + j, b + k] -= entry
            hessian[b + j, a + k] -= entry


@compiled
def _solve(matrix: Floats, right: Floats) -> Floats:
    """Solve a positive definite system by Cholesky's method, overwriting the matrix."""
    x = right.copy()
    for i in range(len(x)):
        for j in range(i):
            matrix[i, j] = (matrix[i, j] - dot(matrix[i, :j], matrix[j])) / matrix[j, j]
        matrix[i, i] = np.sqrt(matrix[i, i] - dot(matrix[i, :i], matrix[i]))
        x[i] = (x[i] - dot(matrix[i, :i], x)) / matrix[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= matrix[i, i]
        add_multiple(x[:i], -x[i], matrix[i])
    return x

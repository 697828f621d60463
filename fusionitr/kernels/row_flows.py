"""The prox of l2 and l-infinity fusion, by coordinate ascent on the dual.

Each pair of arms carries a vector of flow, whose dual norm is at most ``lam * weight``, and an
arm's row is its ``point`` less its net outflow over its ``metric``. With the other flows held, one
pair's best flow comes from the group lasso's prox of the pair's difference. Sweeps over the pairs
go forth and back, with restarted momentum. Arms whose difference has been shrunk to nothing are
then given their weighted mean, so that fused rows hold identical numbers. Where sweeps are slow,
Newton's method takes over (row_newton).
"""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.row_newton import improve_flows, shrink
from fusionitr.kernels.vectors import assign, dot

MAX_SWEEPS = 5_000
ROUNDING = 1e-15
SHARE = 3e-3
STIFFNESS = (1e2, 1e4, 1e6, 1e8, 1e8, 1e10, 1e10, 1e6)
"""Of the successive Newton stages, which begin when the sweeps have cost as much as one."""


@compiled
def row_fusion_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, memory: Floats, out: Floats
) -> None:
    """The kernel of :class:`RowFusion`.

    ``parameters[0, 0]`` says whether the norm is l2, and the other rows are (arm, arm, weight).
    The first call on fresh memory iterates down to rounding error. Later ones are FISTA's, and stop
    when their error is a small ``SHARE`` of the step, so they sharpen as FISTA converges.
    """
    is_l2, edges = parameters[0, 0] == 1, parameters[1:]
    share = SHARE if dot(memory[0], memory[0]) > 0 else 0.0
    flow, previous, ahead = memory[0], memory[1], np.empty(memory[0].shape)
    rows, steps, apart = np.empty(point.shape), np.empty(point.shape), np.empty(len(edges))
    size = 0.0
    for i in range(point.size):
        steps.flat[i] = 1 / metric.flat[i]
        size += metric.flat[i] * point.flat[i] ** 2

    t, allowed, stage, due = 0.0, 0.0, 0, 40 + point.size**3 / (30 * flow.size + 1)
    for sweep in range(MAX_SWEEPS):
        momentum = max(t - 1, 0.0) / (t + 2)
        for i in range(flow.size):
            ahead.flat[i] = flow.flat[i] + momentum * (flow.flat[i] - previous.flat[i])
            previous.flat[i], flow.flat[i] = flow.flat[i], ahead.flat[i]
        _drain(point, steps, edges, flow, rows)
        _sweep(range(len(edges) - 1, 0, -1), is_l2, lam, edges, steps, flow, rows, apart)
        error, cost = _sweep(range(0, len(edges), 1), is_l2, lam, edges, steps, flow, rows, apart)

        moved = 0.0
        for i in range(point.size):
            moved += metric.flat[i] * (rows.flat[i] - out.flat[i]) ** 2
        allowed = max(share**2 * moved, ROUNDING**2 * len(edges) * size)
        if not error > allowed and not cost > 3 * np.sqrt(allowed * size):
            break
        t = 1.0 if _points_downhill(previous, ahead, flow, edges, steps) else t + 1
        if sweep >= due and stage < len(STIFFNESS):
            _drain(point, steps, edges, flow, rows)
            improve_flows(is_l2, lam, edges, metric, rows, flow, STIFFNESS[stage], error / 100)
            t, stage, due = 0.0, stage + 1, sweep + 10.0
    _fuse(rows, metric, edges, apart, allowed, out)


@compiled
def _drain(point: Floats, steps: Floats, edges: Floats, flow: Floats, rows: Floats) -> None:
    """Write the rows that these flows leave."""
    assign(rows, point)
    for e in range(len(edges)):
        a, b = int(edges[e, 0]), int(edges[e, 1])
        for k in range(point.shape[1]):
            rows[a, k] -= steps[a, k] * flow[e, k]
            rows[b, k] += steps[b, k] * flow[e, k]


@compiled
def _sweep(
    order: range,
    is_l2: bool,
    lam: float,
    edges: Floats,
    steps: Floats,
    flow: Floats,
    rows: Floats,
    apart: Floats,
) -> tuple[float, float]:
    """Give each pair in turn its best flow, and note in ``apart`` how far apart that leaves it.

    Returns how much the differences changed: squared in the metric, and as the penalty counts it.
    """
    columns = rows.shape[1]
    free, mass = np.empty(columns), np.empty(columns)
    shrunk, pulled = np.empty(columns), np.empty(columns)
    error = cost = 0.0
    for e in order:
        a, b, capacity = int(edges[e, 0]), int(edges[e, 1]), lam * edges[e, 2]
        for k in range(columns):
            mass[k] = 1 / (steps[a, k] + steps[b, k])
            free[k] = rows[a, k] - rows[b, k] + flow[e, k] * (steps[a, k] + steps[b, k])
        fused = shrink(is_l2, free, mass, capacity, shrunk, pulled)
        apart[e] = largest = 0.0
        for k in range(columns):
            change, flow[e, k] = rows[a, k] - rows[b, k] - shrunk[k], pulled[k]
            rows[a, k] -= steps[a, k] * mass[k] * change
            rows[b, k] += steps[b, k] * mass[k] * change
            error += mass[k] * change**2
            apart[e] += mass[k] * shrunk[k] ** 2
            largest = max(largest, abs(change) - ROUNDING * abs(free[k]))
        cost += 0.0 if fused else capacity * largest
    return error, cost


@compiled
def _points_downhill(
    previous: Floats, ahead: Floats, flow: Floats, edges: Floats, steps: Floats
) -> bool:
    """FISTA's restart test, for the flows."""
    slope = 0.0
    for e in range(len(edges)):
        a, b = int(edges[e, 0]), int(edges[e, 1])
        for k in range(flow.shape[1]):
            pull, move = flow[e, k] - ahead[e, k], flow[e, k] - previous[e, k]
            slope += (steps[a, k] + steps[b, k]) * pull * move
    return slope < 0


@compiled
def _fuse(
    rows: Floats, metric: Floats, edges: Floats, apart: Floats, allowed: float, out: Floats
) -> None:
    """Join the pairs that are no farther apart than the error, and write each group's mean."""
    arms, columns = rows.shape
    group = np.arange(arms)
    for e in range(len(edges)):
        kept, lost = group[int(edges[e, 0])], group[int(edges[e, 1])]
        if apart[e] <= allowed and kept != lost:
            for a in range(arms):
                group[a] = kept if group[a] == lost else group[a]
    water, mass = np.zeros(rows.shape), np.zeros(rows.shape)
    for a in range(arms):
        for k in range(columns):
            water[group[a], k] += metric[a, k] * (rows[a, k] - rows[group[a], k])
            mass[group[a], k] += metric[a, k]
    for a in range(arms):
        for k in range(columns):
            out[a, k] = rows[group[a], k] + water[group[a], k] / mass[group[a], k]

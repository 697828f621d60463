"""The prox of l2 and l-infinity fusion, by coordinate ascent on the dual.

Each pair of arms carries a vector of flow, whose dual norm is at most ``lam * weight``, and an
arm's row is its ``point`` less its net outflow over its ``metric``. With the other flows held, one
pair's best flow comes from the group lasso's prox of the pair's difference. Sweeps over the pairs
go forth and back, with restarted momentum. Arms whose difference has been shrunk to nothing are
then given their weighted mean, so that fused rows hold identical numbers.
"""

import numpy as np

from fusionitr.arrays import Floats, Ints
from fusionitr.compiling import compiled
from fusionitr.penalties.group_prox import clipping_level, shrunken_norm
from fusionitr.penalties.ridge_fusion import laplacian_prox

MAX_SWEEPS = 5_000
PATIENCE = 25
WEAK = 1e-2
"""After ``PATIENCE`` sweeps, columns with less than this share of the largest metric get help."""
HOLD = 1e-10
ROUNDING = 1e-15


@compiled
def row_fusion_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, memory: Floats, out: Floats
) -> None:
    """The kernel of :class:`RowFusion`.

    ``parameters[0]`` says whether the norm is l2, and what share of the distance from the incoming
    ``out`` may be left as error. Its other rows are ``(arm, arm, weight)``.
    """
    is_l2, share, edges = parameters[0, 0] == 1, parameters[0, 1], parameters[1:]
    flow, previous, ahead = memory[0], memory[1], np.empty(memory[0].shape)
    rows, steps, apart = np.empty(point.shape), np.empty(point.shape), np.empty(len(edges))
    gap, strength, size = np.zeros(len(edges)), np.zeros(point.shape[1]), 0.0
    for i in range(point.size):
        steps.flat[i] = 1 / metric.flat[i]
        size += metric.flat[i] * point.flat[i] ** 2
        strength[i % len(strength)] += metric.flat[i]
    weak = np.flatnonzero(strength < WEAK * strength.max())

    t, allowed, due = 0.0, 0.0, PATIENCE
    for sweep in range(1, MAX_SWEEPS):
        if is_l2 and lam > 0 and len(weak) and sweep == due < MAX_SWEEPS / 4:
            _reroute(rows, metric, lam, edges, gap, weak, flow)
            t, due = 0.0, due + 10 + due // 2
        momentum = max(t - 1, 0.0) / (t + 2)
        for i in range(flow.size):
            ahead.flat[i] = flow.flat[i] + momentum * (flow.flat[i] - previous.flat[i])
            previous.flat[i], flow.flat[i] = flow.flat[i], ahead.flat[i]
        _drain(point, steps, edges, flow, rows)
        _sweep(range(len(edges) - 1, 0, -1), is_l2, lam, edges, steps, flow, rows, apart, gap)
        error, cost = _sweep(
            range(0, len(edges), 1), is_l2, lam, edges, steps, flow, rows, apart, gap
        )

        moved = 0.0
        for i in range(point.size):
            moved += metric.flat[i] * (rows.flat[i] - out.flat[i]) ** 2
        allowed = max(share**2 * moved, ROUNDING**2 * len(edges) * size)
        if not error > allowed and not cost > 100 * np.sqrt(allowed * size):
            break
        t = 1.0 if _points_downhill(previous, ahead, flow, edges, steps) else t + 1
    _fuse(rows, metric, edges, apart, allowed, out)


@compiled
def _drain(point: Floats, steps: Floats, edges: Floats, flow: Floats, rows: Floats) -> None:
    """Write the rows that these flows leave."""
    for i in range(point.size):
        rows.flat[i] = point.flat[i]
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
    gap: Floats,
) -> tuple[float, float]:
    """Give each pair in turn its best flow, and note how far apart that leaves it.

    ``gap`` gets that distance in the penalty's norm, and ``apart`` its square in the metric.
    Returns how much the differences changed: squared in the metric, and as the penalty counts it.
    """
    columns = rows.shape[1]
    free, mass = np.empty(columns), np.empty(columns)
    error = cost = 0.0
    for e in order:
        a, b, capacity = int(edges[e, 0]), int(edges[e, 1]), lam * edges[e, 2]
        for k in range(columns):
            mass[k] = 1 / (steps[a, k] + steps[b, k])
            free[k] = rows[a, k] - rows[b, k] + flow[e, k] * (steps[a, k] + steps[b, k])
        if is_l2 and capacity > 0:
            norm = shrunken_norm(free, mass, columns, capacity, 0.0)
        else:
            norm = clipping_level(free, mass, columns, capacity)
        apart[e], gap[e], largest = 0.0, norm, 0.0
        for k in range(columns):
            if is_l2 and capacity > 0:
                shrunk = free[k] * mass[k] * norm / (mass[k] * norm + capacity)
            else:
                shrunk = min(max(free[k], -norm), norm)
            change = rows[a, k] - rows[b, k] - shrunk
            flow[e, k] = mass[k] * (free[k] - shrunk)
            rows[a, k] -= steps[a, k] * mass[k] * change
            rows[b, k] += steps[b, k] * mass[k] * change
            error += mass[k] * change**2
            apart[e] += mass[k] * shrunk**2
            largest = max(largest, abs(change) - ROUNDING * abs(free[k]))
        cost += capacity * largest if norm > 0 else 0.0
    return error, cost


@compiled
def _reroute(
    rows: Floats, metric: Floats, lam: float, edges: Floats, gap: Floats, weak: Ints, flow: Floats
) -> None:
    """Give the l2 flows the values that are best if each pair's distance stays as it is.

    A pair's flow is then its difference times ``capacity / distance``, as in ridge fusion. Sweeps
    are slow to find this in the ``weak`` columns, whose scale is small. A fused pair would
    conduct infinitely well, so every pair is held, very lightly, to the flow that it has.
    """
    arms = len(rows)
    conductance, factors = np.zeros((arms, arms)), np.empty((1, arms + 3, arms))
    mass, target, move = np.empty((arms, 1)), np.empty((arms, 1)), np.empty((arms, 1))
    for k in weak:
        for a in range(arms):
            mass[a, 0], target[a, 0] = metric[a, k], 0.0
        for e in range(len(edges)):
            a, b, resistance = int(edges[e, 0]), int(edges[e, 1]), gap[e] / (lam * edges[e, 2])
            conductance[a, b] = 1 / (resistance + HOLD / mass[a, 0] + HOLD / mass[b, 0])
            extra = conductance[a, b] * (rows[a, k] - rows[b, k] - resistance * flow[e, k])
            flow[e, k] += extra
            target[a, 0] -= extra / mass[a, 0]
            target[b, 0] += extra / mass[b, 0]
        factors[0, arms + 2, 0] = np.nan  # the factorisation is stale
        laplacian_prox(target, mass, 1.0, conductance, factors, move)
        for e in range(len(edges)):
            a, b = int(edges[e, 0]), int(edges[e, 1])
            flow[e, k] += conductance[a, b] * (move[a, 0] - move[b, 0])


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

"""The proxes of the l2 and l-infinity norms under a diagonal metric.

The kernels' parameters are three rows: the columns sorted by block, their block, their weight.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled


@compiled
def l2_group_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, memory: Floats, out: Floats
) -> None:
    """Shrink each block towards 0."""
    values, mass, first = _by_block(point, parameters), _by_block(metric, parameters), 0
    while first < len(values):
        stop = block_stop(parameters, first)
        shrink(values[first:stop], mass[first:stop], lam * parameters[2, first], 0.0)
        first = stop
    _by_arm(values, parameters, out)


@compiled
def linf_group_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, memory: Floats, out: Floats
) -> None:
    """Clip each block at the level ``t`` where ``sum(m * max(|v| - t, 0)) = threshold``."""
    values, mass, first = _by_block(point, parameters), _by_block(metric, parameters), 0
    while first < len(values):
        stop = block_stop(parameters, first)
        block, block_mass = values[first:stop].reshape(-1), mass[first:stop].reshape(-1)
        level = clipping_level(block, block_mass, len(block), lam * parameters[2, first])
        for i in range(len(block)):
            block[i] = min(max(block[i], -level), level)
        first = stop
    _by_arm(values, parameters, out)


@compiled
def sparse_group_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, memory: Floats, out: Floats
) -> None:
    """Soft-threshold the entries, then shrink the columns; this is exact in any diagonal metric."""
    soft = np.empty(point.shape)
    for i in range(point.size):
        threshold = lam * parameters.flat[i] / metric.flat[i]
        soft.flat[i] = point.flat[i] - min(max(point.flat[i], -threshold), threshold)
    l2_group_prox(soft, metric, lam, parameters[len(point) :], memory, out)


@compiled
def shrink(values: Floats, mass: Floats, threshold: float, guess: float) -> None:
    """Replace ``v`` by ``x = m v t / (m t + threshold)``, where ``t`` is the norm of ``x``."""
    if threshold > 0:
        norm = shrunken_norm(values, mass, values.size, threshold, guess)
        for i in range(values.size):
            values.flat[i] *= mass.flat[i] * norm / (mass.flat[i] * norm + threshold)


@compiled
def shrunken_norm(values: Floats, mass: Floats, size: int, threshold: float, guess: float) -> float:
    """Solve ``|m v / (m t + threshold)| = 1`` for ``t``, or return 0 if there is no root.

    The reciprocal of the left side is concave in ``t``, so from any guess Newton's method lands
    below the root and then rises to it.
    """
    pull = 0.0
    for i in range(size):
        pull += (mass.flat[i] * values.flat[i]) ** 2
    if pull <= threshold**2:
        return 0.0
    norm = guess
    for _ in range(100):
        squares = slope = 0.0
        for i in range(size):
            share = mass.flat[i] / (mass.flat[i] * norm + threshold)
            squares += (share * values.flat[i]) ** 2
            slope += (share * values.flat[i]) ** 2 * share
        step = squares * (np.sqrt(squares) - 1) / slope
        norm, previous = max(norm + step, 0.0), norm
        if abs(norm - previous) <= 1e-8 * norm:  # convergence is quadratic: the error is now 1e-16
            break
    return norm


@compiled
def clipping_level(values: Floats, mass: Floats, size: int, threshold: float) -> float:
    """Newton's method on a convex, piecewise linear equation, which ends in finitely many steps."""
    level = 0.0
    while True:
        water = width = 0.0
        for i in range(size):
            if abs(values[i]) > level:
                water += mass[i] * abs(values[i])
                width += mass[i]
        if width == 0 or not (water - threshold) / width > level:
            return level
        level = (water - threshold) / width


@compiled
def block_stop(parameters: Floats, first: int) -> int:
    """Where the block that starts at ``first`` stops."""
    stop = first + 1
    while stop < parameters.shape[1] and parameters[1, stop] == parameters[1, first]:
        stop += 1
    return stop


@compiled
def _by_block(coef: Floats, parameters: Floats) -> Floats:
    """The transpose, with its rows sorted by block."""
    values = np.empty(coef.shape[::-1])
    for i in range(len(values)):
        for a in range(len(coef)):
            values[i, a] = coef[a, int(parameters[0, i])]
    return values


@compiled
def _by_arm(values: Floats, parameters: Floats, out: Floats) -> None:
    for i in range(len(values)):
        for a in range(len(out)):
            out[a, int(parameters[0, i])] = values[i, a] + 0.0  # turns -0.0 into 0.0

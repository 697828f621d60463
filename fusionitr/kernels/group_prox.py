"""The proxes of the l2 and l-infinity norms under a diagonal metric."""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled


class Blocks(NamedTuple):
    """Block ``g`` has the columns ``column[start[g]:start[g + 1]]`` and weighs ``weight[g]``."""

    column: Ints
    start: Ints
    weight: Floats


class SparseBlocks(NamedTuple):
    """Blocks, and the (M, d) weights of a lasso on the entries."""

    blocks: Blocks
    lasso: Floats


@compiled
def l2_group_prox(
    point: Floats, metric: Floats, lam: float, blocks: Blocks, _: None, out: Floats
) -> None:
    """Shrink each block towards 0."""
    values, mass = _by_block(point, blocks.column), _by_block(metric, blocks.column)
    for g, weight in enumerate(blocks.weight):
        first, stop = blocks.start[g], blocks.start[g + 1]
        shrink(values[first:stop], mass[first:stop], lam * weight, 0.0)
    _by_arm(values, blocks.column, out)


@compiled
def linf_group_prox(
    point: Floats, metric: Floats, lam: float, blocks: Blocks, _: None, out: Floats
) -> None:
    """Clip each block at the level ``t`` where ``sum(m * max(|v| - t, 0)) = threshold``."""
    values, mass = _by_block(point, blocks.column), _by_block(metric, blocks.column)
    for g, weight in enumerate(blocks.weight):
        first, stop = blocks.start[g], blocks.start[g + 1]
        block, block_mass = values[first:stop].reshape(-1), mass[first:stop].reshape(-1)
        level = clipping_level(block, block_mass, lam * weight)
        for i in range(len(block)):
            block[i] = min(max(block[i], -level), level)
    _by_arm(values, blocks.column, out)


@compiled
def sparse_group_prox(
    point: Floats, metric: Floats, lam: float, weights: SparseBlocks, _: None, out: Floats
) -> None:
    """Soft-threshold the entries, then shrink the columns; this is exact in any diagonal metric."""
    soft = np.empty(point.shape)
    for i in range(point.size):
        threshold = lam * weights.lasso.flat[i] / metric.flat[i]
        soft.flat[i] = point.flat[i] - min(max(point.flat[i], -threshold), threshold)
    l2_group_prox(soft, metric, lam, weights.blocks, None, out)


@compiled
def shrink(values: Floats, mass: Floats, threshold: float, guess: float) -> None:
    """Replace ``v`` by ``x = m v t / (m t + threshold)``, where ``t`` is the norm of ``x``."""
    if threshold > 0:
        norm = shrunken_norm(values, mass, threshold, guess)
        for i in range(values.size):
            values.flat[i] *= mass.flat[i] * norm / (mass.flat[i] * norm + threshold)


@compiled
def shrunken_norm(values: Floats, mass: Floats, threshold: float, guess: float) -> float:
    """Solve ``|m v / (m t + threshold)| = 1`` for ``t``, or return 0 if there is no root.

    The reciprocal of the left side is concave in ``t``, so from any guess Newton's method lands
    below the root and then rises to it.
    """
    pull = 0.0
    for i in range(values.size):
        pull += (mass.flat[i] * values.flat[i]) ** 2
    if pull <= threshold**2:
        return 0.0
    norm = guess
    for _ in range(100):
        squares = slope = 0.0
        for i in range(values.size):
            share = mass.flat[i] / (mass.flat[i] * norm + threshold)
            squares += (share * values.flat[i]) ** 2
            slope += (share * values.flat[i]) ** 2 * share
        step = squares * (np.sqrt(squares) - 1) / slope
        norm, previous = max(norm + step, 0.0), norm
        if abs(norm - previous) <= 1e-8 * norm:  # convergence is quadratic: the error is now 1e-16
            break
    return norm


@compiled
def clipping_level(values: Floats, mass: Floats, threshold: float) -> float:
    """Newton's method on a convex, piecewise linear equation, which ends in finitely many steps."""
    level = 0.0
    while True:
        water = width = 0.0
        for i in range(values.size):
            if abs(values[i]) > level:
                water += mass[i] * abs(values[i])
                width += mass[i]
        if width == 0 or not (water - threshold) / width > level:
            return level
        level = (water - threshold) / width


@compiled
def _by_block(coef: Floats, column: Ints) -> Floats:
    """The transpose, with its rows sorted by block."""
    values = np.empty(coef.shape[::-1])
    for i in range(len(values)):
        for a in range(len(coef)):
            values[i, a] = coef[a, column[i]]
    return values


@compiled
def _by_arm(values: Floats, column: Ints, out: Floats) -> None:
    for i in range(len(values)):
        for a in range(len(out)):
            out[a, column[i]] = values[i, a] + 0.0  # turns -0.0 into 0.0

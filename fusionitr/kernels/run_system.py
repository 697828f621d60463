"""The loss's Hessian in the levels of runs, which are sets of arms that share a value in a column.

A run of one arm meets only that arm's other runs. So each arm's own runs are eliminated first, by
a Cholesky step on its Gram matrix, and only the runs of several arms make a dense system. The
low-rank part joins that system as further unknowns: ``[[G, U'], [U, I]]`` stands for ``G - U'U``.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.envelope import (
    Envelope,
    dense_envelope,
    factorise_envelope,
    solve_back,
    solve_forward,
)
from fusionitr.kernels.quadratic import Quadratic

RIDGE = 1e-10
"""Added to a singular Hessian, as a share of its diagonal: flat directions then run to a kink."""


class RunFactor(NamedTuple):
    """A Cholesky factor. Arm ``a`` has ``own[a]`` runs to itself, which come first in its block."""

    own: Ints  # (M,)
    unknown: Ints  # (M, d + rank) the numbers of its own runs, then rows of the dense system
    blocks: Floats  # (M, d + rank, d + rank) upper triangles, with the diagonal inverted
    row: Ints  # (runs,) each run's row in the dense system, or -1
    dense: Envelope


@compiled
def factorise_runs(quadratic: Quadratic, curvature: Floats, run: Ints, size: Ints) -> RunFactor:
    """Factorise, given each entry's run and each run's number of arms."""
    gram, low_rank, _, _ = quadratic
    (arms, d), rank = run.shape, len(low_rank)
    row, shared = np.empty(len(size), np.intp), 0
    for r in range(len(size)):
        row[r], shared = (shared, shared + 1) if size[r] > 1 else (-1, shared)
    dense, width = dense_envelope(shared + rank), d + rank
    for r in range(shared, len(dense.first)):
        dense.entries[dense.base[r] + r] = 1.0
    own, unknown = np.zeros(arms, np.intp), np.empty((arms, width), np.intp)
    blocks, order = np.zeros((arms, width, width)), np.empty(d, np.intp)
    for a in range(arms):
        block, placed = blocks[a], 0
        for alone in (True, False):
            for k in range(d):
                if (size[run[a, k]] == 1) == alone:
                    order[placed], unknown[a, placed] = k, run[a, k] if alone else row[run[a, k]]
                    placed, own[a] = placed + 1, own[a] + alone
        for i in range(d):
            for j in range(i, d):
                block[i, j] = gram[a, order[i], order[j]]
            block[i, i] += RIDGE * curvature[a, order[i]]
            for r in range(rank):
                block[i, d + r], unknown[a, d + r] = low_rank[r, a * d + order[i]], shared + r
        _eliminate(block, own[a])
        for i in range(own[a], width):  # runs are numbered by column, so these rows rise
            for j in range(i, width):
                dense.entries[dense.base[unknown[a, j]] + unknown[a, i]] += block[i, j]
    factorise_envelope(dense)
    return RunFactor(own, unknown, blocks, row, dense)


@compiled
def _eliminate(block: Floats, count: int) -> None:
    """The first steps of Cholesky's method, which leave the Schur complement in the rest."""
    width = np.uint64(len(block))
    for i in range(np.uint64(count)):
        block[i, i] = inverse = 1 / np.sqrt(block[i, i])
        for j in range(i + np.uint64(1), width):
            block[i, j] *= inverse
        for j in range(i + np.uint64(1), width):
            share = block[i, j]
            for k in range(j, width):
                block[j, k] -= share * block[i, k]


@compiled
def solve_runs(factor: RunFactor, x: Floats) -> None:
    """Overwrite ``x`` with the solution. An arm in whose own runs it is 0 costs half as much."""
    own, unknown, blocks, row, dense = factor
    width, common = np.uint64(unknown.shape[1]), np.zeros(len(dense.first))
    local = np.zeros(unknown.shape)
    for r in range(len(x)):
        if row[r] >= 0:
            common[row[r]] = x[r]
    for a in range(len(own)):
        for i in range(np.uint64(own[a])):
            local[a, i] = solved = (local[a, i] + x[unknown[a, i]]) * blocks[a, i, i]
            if solved:
                for j in range(i + np.uint64(1), width):
                    local[a, j] -= solved * blocks[a, i, j]
        for i in range(np.uint64(own[a]), width):
            common[unknown[a, i]] += local[a, i]
    solve_forward(dense, common)
    solve_back(dense, common)
    for a in range(len(own)):
        for i in range(np.uint64(own[a]), width):
            local[a, i] = common[unknown[a, i]]
        for i in range(own[a] - 1, -1, -1):
            known = 0.0
            for j in range(np.uint64(i + 1), width):
                known += blocks[a, i, j] * local[a, j]
            x[unknown[a, i]] = local[a, i] = (local[a, i] - known) * blocks[a, i, i]
    for r in range(len(x)):
        if row[r] >= 0:
            x[r] = common[row[r]]

"""The sampler's step for the partition, with the modifiers' centres and deviations integrated out.

The modifiers are scaled so that a centre's prior is N(0, I), and the noise has variance 1. Each
arm's rows then become the moments on which :mod:`fusionitr.kernels.gibbs_moves` works.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.cholesky import solve_lower, solve_upper
from fusionitr.kernels.compiling import compiled, inlined
from fusionitr.kernels.gibbs_model import (
    FRACTION,
    LEVELS,
    NOISE,
    Data,
    Prior,
    Random,
    State,
    accepts,
    draw_variance,
)
from fusionitr.kernels.gibbs_moves import (
    clusters_evidence,
    log_evidence,
    pooled,
    scan,
    split_or_merge,
)
from fusionitr.kernels.vectors import assign, dot

SPLITS = 4
"""Proposals to split or merge, after each scan of the arms."""


@compiled
def update_partition(data: Data, prior: Prior, state: State, rng: Random) -> None:
    """Update the deviations' fraction and the partition, then draw the modifiers' effects."""
    columns, scale = modifiers(data, state)
    d = len(columns)
    add_effects(data, state, columns, 1.0, state.residual)
    raw, root = _arm_moments(data, state, columns, scale), np.empty((d + 1, d))

    own = _deviation_scales(state, state.scalars[FRACTION], columns, scale)
    moments, evidence = _without_deviations(raw, own, root)
    fraction = draw_variance(prior.fraction, rng)
    if fraction != state.scalars[FRACTION]:
        new_own = _deviation_scales(state, fraction, columns, scale)
        new_moments, found = _without_deviations(raw, new_own, root)
        found += clusters_evidence(new_moments, state.group, root)
        if accepts(found - evidence - clusters_evidence(moments, state.group, root), rng):
            own, moments, state.scalars[FRACTION] = new_own, new_moments, fraction

    scan(moments, state.group, prior, root, rng)
    for _ in range(SPLITS):
        split_or_merge(moments, state.group, prior, root, rng)
    _draw(raw, pooled(moments, state.group), own, state, columns, scale, root, rng)
    add_effects(data, state, columns, -1.0, state.residual)


@compiled
def modifiers(data: Data, state: State) -> tuple[Ints, Floats]:
    """The columns that have centres, and the centres' standard deviations."""
    columns, scale, d = np.empty(len(state.effect), np.intp), np.empty(len(state.effect)), 0
    for b in range(len(state.variance)):
        if state.variance[b] > 0:
            for j in range(data.block_columns[b], data.block_columns[b + 1]):
                columns[d], scale[d], d = j, np.sqrt(state.variance[b]), d + 1
    return columns[:d], scale[:d]


@inlined
def add_effects(data: Data, state: State, columns: Ints, sign: float, out: Floats) -> None:
    """Add ``sign`` times the arms' effects through these columns to each row of ``out``."""
    row, value = data.row, data.value
    for j in columns:
        for run in range(data.column_runs[j], data.column_runs[j + 1]):
            effect = sign * state.effect[j, data.run_arm[run]]
            for entry in range(data.run_entries[run], data.run_entries[run + 1]):
                out[np.uintp(row[np.uintp(entry)])] += effect * value[np.uintp(entry)]


@compiled
def _arm_moments(data: Data, state: State, columns: Ints, scale: Floats) -> Floats:
    d, unit = len(columns), 1 / np.sqrt(state.scalars[NOISE])
    table, moments = np.zeros((len(data.y), d)), np.zeros((len(state.group), d + 1, d))
    for k, j in enumerate(columns):
        first, last = data.column_runs[j], data.column_runs[j + 1]
        for entry in range(data.run_entries[first], data.run_entries[last]):
            table[data.row[entry], k] = data.value[entry] * scale[k] * unit
    for a in range(len(moments)):
        for i in range(data.arm_rows[a], data.arm_rows[a + 1]):
            for j in range(d):
                x = table[i, j]
                if x != 0:
                    moments[a, d, j] += x * state.residual[i] * unit
                    for k in range(j + 1):
                        moments[a, j, k] += x * table[i, k]
    return moments


@compiled
def _deviation_scales(state: State, fraction: float, columns: Ints, scale: Floats) -> Floats:
    """Each arm's deviations' standard deviations, over the centres'."""
    own = np.empty((len(state.group), len(columns)))
    for k, j in enumerate(columns):
        usual = fraction + (j == 0) * state.scalars[LEVELS] / scale[k] ** 2
        for a in range(len(own)):
            own[a, k] = np.sqrt(usual + state.stray[j, a])
    return own


@inlined
def _deviation_evidence(moments: Floats, own: Floats, root: Floats) -> float:
    """:func:`log_evidence` of one arm's deviations, whose standard deviations are ``own``."""
    d = len(own)
    for j in range(d):
        root[d, j] = moments[d, j] * own[j]
        for k in range(j + 1):
            root[j, k] = moments[j, k] * own[j] * own[k]
    return log_evidence(root, root, 0.0, root)


@compiled
def _without_deviations(raw: Floats, own: Floats, root: Floats) -> tuple[Floats, float]:
    """Each arm's moments once its deviations are integrated out, and the evidence for those.

    With ``L L' = I + D G D`` and ``W = L^-1 D [G b]``, they are the Schur complement
    ``[G b] - W' W``.
    """
    d = own.shape[1]
    moments, evidence, W = raw.copy(), 0.0, np.empty((d + 1, d))
    for a in range(len(raw)):
        if dot(own[a], own[a]) == 0:
            continue
        evidence += _deviation_evidence(raw[a], own[a], root)
        for j in range(d + 1):
            for k in range(d):
                W[j, k] = own[a, k] * raw[a, max(j, k), min(j, k)]
            solve_lower(root, W[j])
            for k in range(min(j + 1, d)):
                explained = 0.0
                for i in range(d):
                    explained += W[j, i] * W[k, i]
                moments[a, j, k] -= explained
    return moments, evidence


@compiled
def _draw(
    raw: Floats,
    groups: Floats,
    own: Floats,
    state: State,
    columns: Ints,
    scale: Floats,
    root: Floats,
    rng: Random,
) -> None:
    """Draw each group's centre, and then each arm's deviation given it."""
    arms, d = len(state.group), len(columns)
    centres, drawn = np.empty((arms, d)), np.zeros(arms, np.intp)
    for a in range(arms):
        g = state.group[a]
        if not drawn[g]:
            log_evidence(groups[g], groups[g], 0.0, root)
            assign(centres[g], _draw_normal(root, rng))
            drawn[g] = 1
        for k, j in enumerate(columns):
            state.effect[j, a] = state.centre[j, a] = centres[g, k] * scale[k]
        if dot(own[a], own[a]) > 0:
            for j in range(d):
                for k in range(d):
                    raw[a, d, j] -= raw[a, max(j, k), min(j, k)] * centres[g, k]
            _deviation_evidence(raw[a], own[a], root)
            deviation = _draw_normal(root, rng)
            for k, j in enumerate(columns):
                state.effect[j, a] += deviation[k] * own[a, k] * scale[k]


@compiled
def _draw_normal(root: Floats, rng: Random) -> Floats:
    """From what :func:`log_evidence` left, a draw with precision ``I + G`` and mean its ``b``."""
    x = root[-1]
    for j in range(len(x)):
        x[j] += rng.standard_normal()
    solve_upper(root, x)
    return x

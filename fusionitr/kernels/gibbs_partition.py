"""The sampler's step for the partition, with the modifiers' centres and deviations integrated out.

The modifiers are scaled so that a centre's prior is N(0, I), and the noise has variance 1. An arm
is then summed up by its *moments*: the Gram matrix ``G`` of its modifiers, and in one more row
their products ``b`` with the residual. Moments add over a group, whose log marginal likelihood is
``(b' (I + G)^-1 b - log det(I + G)) / 2``. Only lower triangles are used.
"""

from math import lgamma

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
        found += _clusters_evidence(new_moments, state.group, root)
        if accepts(found - evidence - _clusters_evidence(moments, state.group, root), rng):
            own, moments, state.scalars[FRACTION] = new_own, new_moments, fraction

    _scan(moments, state.group, prior, root, rng)
    for _ in range(SPLITS):
        _split_or_merge(moments, state.group, prior, root, rng)
    _draw(raw, _pooled(moments, state.group), own, state, columns, scale, root, rng)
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
    """:func:`_evidence` of one arm's deviations, whose standard deviations are ``own``."""
    d = len(own)
    for j in range(d):
        root[d, j] = moments[d, j] * own[j]
        for k in range(j + 1):
            root[j, k] = moments[j, k] * own[j] * own[k]
    return _evidence(root, root, 0.0, root)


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
def _pooled(moments: Floats, group: Ints) -> Floats:
    groups = np.zeros(moments.shape)
    for a in range(len(group)):
        _add(groups, group[a], 1.0, moments, a)
    return groups


@inlined
def _add(groups: Floats, g: int, sign: float, moments: Floats, a: int) -> None:
    d = moments.shape[2]
    for i in range(d + 1):
        for j in range(min(i + 1, d)):
            groups[g, i, j] += sign * moments[a, i, j]


@compiled
def _clusters_evidence(moments: Floats, group: Ints, root: Floats) -> float:
    groups, total = _pooled(moments, group), 0.0
    for g in range(len(group)):
        if g in group:
            total += _evidence(groups[g], groups[g], 0.0, root)
    return total


@inlined
def _evidence(group: Floats, other: Floats, sign: float, root: Floats) -> float:
    """The log marginal likelihood of ``group + sign * other``.

    ``root`` is left holding the Cholesky factor ``L`` of ``I + G``, and below it ``L^-1 b``.
    """
    d, total, determinant = root.shape[1], 0.0, 1.0
    for j in range(d):
        scale = 0.0
        for i in range(j, d + 1):
            rest = group[i, j] + sign * other[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            if i == j:
                rest = 1 + max(rest, 0.0)
                scale, determinant = 1 / np.sqrt(rest), determinant * rest
            root[i, j] = rest * scale
        total += root[d, j] ** 2
        if determinant > 1e150:
            total, determinant = total - np.log(determinant), 1.0
    return (total - np.log(determinant)) / 2


@compiled
def _scan(moments: Floats, group: Ints, prior: Prior, root: Floats, rng: Random) -> None:
    """Take out each arm in turn, and draw its group from the conditional distribution."""
    arms, groups, alone = len(group), _pooled(moments, group), lgamma(1 + prior.evenness)
    sizes, own, joined, odds = np.zeros(arms), np.zeros(arms), np.empty(arms), np.empty(arms)
    count = 0
    for g in group:
        if sizes[g] == 0:
            count, own[g] = count + 1, _evidence(groups[g], groups[g], 0.0, root)
        sizes[g] += 1
    for a in range(arms):
        home = group[a]
        joined[home], sizes[home] = own[home], sizes[home] - 1
        _add(groups, home, -1.0, moments, a)
        own[home] = _evidence(groups[home], groups[home], 0.0, root) if sizes[home] else 0.0
        count, new = count - (sizes[home] == 0), home if sizes[home] == 0 else -1
        best = -np.inf
        odds[:] = 0.0
        for b in range(arms):
            odds[group[b]] += prior.affinity[a, b]
        for g in range(arms):
            new = g if new < 0 and sizes[g] == 0 else new
            if sizes[g] or g == new:
                if g != home:
                    joined[g] = _evidence(groups[g], moments[a], 1.0, root)
                seats = prior.partitions[count + 1] - prior.partitions[count] + alone
                seats = np.log(sizes[g] + prior.evenness) if sizes[g] else seats
                odds[g] += joined[g] - own[g] + seats
                best = max(best, odds[g])
            else:
                odds[g] = -np.inf
        to = _choose(odds, best, rng)
        _add(groups, to, 1.0, moments, a)
        group[a], own[to], sizes[to] = to, joined[to], sizes[to] + 1
        count += sizes[to] == 1


@inlined
def _choose(log_odds: Floats, best: float, rng: Random) -> int:
    total = 0.0
    for g in range(len(log_odds)):
        total += np.exp(log_odds[g] - best) if log_odds[g] > best - 40 else 0.0
        log_odds[g] = total
    drawn, g = total * rng.random(), 0
    while g < len(log_odds) - 1 and log_odds[g] <= drawn:
        g += 1
    return g


@compiled
def _split_or_merge(moments: Floats, group: Ints, prior: Prior, root: Floats, rng: Random) -> None:
    """Pick two arms. Propose to merge their groups or, if they have one, to split it between them.

    A split places the other arms one by one, in random order, each by its conditional odds so far
    (sequential allocation). A merge finds the chance that such a split would undo it.
    """
    arms = len(group)
    order, used = np.arange(arms), np.zeros(arms, np.intp)
    for i in range(arms):
        j = i + int(rng.random() * (arms - i))
        order[i], order[j], used[group[i]] = order[j], order[i], 1
    homes = (group[order[0]], group[order[1]])
    splitting, side = homes[0] == homes[1], np.full(arms, -1)
    fewer, spare = splitting - 1, 0
    for g in range(arms):
        fewer, spare = fewer + used[g], spare if used[g] else g
    parts, sizes, own = np.zeros((2, *root.shape)), np.zeros(2), np.zeros(2)
    log_chance, bar = 0.0, -np.log(rng.random())
    if not splitting:  # most merges fail whatever that chance is
        for a in range(arms):
            if group[a] in homes:
                side[a] = s = int(group[a] == homes[1])
                _add(parts, s, 1.0, moments, a)
        if _odds_of_split(parts, side, fewer, prior, root) > bar:
            return
        parts, side = np.zeros(parts.shape), np.full(arms, -1)

    for i in range(arms):
        a = int(order[i])
        if group[a] in homes:
            first = _evidence(parts[0], moments[a], 1.0, root)
            second = _evidence(parts[1], moments[a], 1.0, root)
            s = i
            if i >= 2:
                lead = second - own[1] - first + own[0]
                lead += np.log((sizes[1] + prior.evenness) / (sizes[0] + prior.evenness))
                for b in order[:i]:
                    lead += prior.affinity[a, b] * ((side[b] == 1) - (side[b] == 0))
                drawn = rng.random() * (1 + np.exp(-lead)) < 1
                s = int(drawn if splitting else group[a] == homes[1])
                log_chance -= np.logaddexp(0.0, -lead if s else lead)
            _add(parts, s, 1.0, moments, a)
            side[a], sizes[s], own[s] = s, sizes[s] + 1, second if s else first

    gain = _odds_of_split(parts, side, fewer, prior, root) - log_chance
    if (-gain if splitting else gain) < bar:
        for a in range(arms):
            if side[a] == 1:
                group[a] = spare if splitting else homes[0]


@compiled
def _odds_of_split(parts: Floats, side: Ints, fewer: int, prior: Prior, root: Floats) -> float:
    """The log posterior odds of two parts against their union, which makes ``fewer`` groups."""
    odds, first, second = prior.partitions[fewer + 1] - prior.partitions[fewer], 0, 0
    for a in range(len(side)):
        first, second = first + (side[a] == 0), second + (side[a] == 1)
        for b in range(len(side) * (side[a] == 0)):
            odds -= prior.affinity[a, b] * (side[b] == 1)
    odds -= _evidence(parts[0], parts[1], 1.0, root) + lgamma(first + second + prior.evenness)
    for s, size in enumerate((first, second)):
        odds += _evidence(parts[s], parts[s], 0.0, root) + lgamma(size + prior.evenness)
    return odds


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
            _evidence(groups[g], groups[g], 0.0, root)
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
    """From what :func:`_evidence` left, a draw with precision ``I + G`` and mean its ``b``."""
    x = root[-1]
    for j in range(len(x)):
        x[j] += rng.standard_normal()
    solve_upper(root, x)
    return x

"""Moves of the arms between groups, whose centres are integrated out.

A centre's prior is N(0, I), and the noise has variance 1. An arm is summed up by its *moments*: the
Gram matrix ``G`` of its modifiers, and in one more row their products ``b`` with the residual.
Moments add over a group, whose log marginal likelihood is
``(b' (I + G)^-1 b - log det(I + G)) / 2``. Only lower triangles are used.
"""

from math import lgamma

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled, inlined
from fusionitr.kernels.gibbs_model import Prior, Random


@compiled
def pooled(moments: Floats, group: Ints) -> Floats:
    """Each group's moments, at its number."""
    groups = np.zeros(moments.shape)
    for a in range(len(group)):
        add_moments(groups, group[a], 1.0, moments, a)
    return groups


@inlined
def add_moments(groups: Floats, g: int, sign: float, moments: Floats, a: int) -> None:
    """Add arm ``a`` to group ``g``, or take it out."""
    d = moments.shape[2]
    for i in range(d + 1):
        for j in range(min(i + 1, d)):
            groups[g, i, j] += sign * moments[a, i, j]


@compiled
def clusters_evidence(moments: Floats, group: Ints, root: Floats) -> float:
    """The log marginal likelihood of all the groups."""
    groups, total = pooled(moments, group), 0.0
    for g in range(len(group)):
        if g in group:
            total += log_evidence(groups[g], groups[g], 0.0, root)
    return total


@inlined
def log_evidence(group: Floats, other: Floats, sign: float, root: Floats) -> float:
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
def scan(moments: Floats, group: Ints, prior: Prior, root: Floats, rng: Random) -> None:
    """Take out each arm in turn, and draw its group from the conditional distribution."""
    arms, groups, alone = len(group), pooled(moments, group), lgamma(1 + prior.evenness)
    sizes, own, joined, odds = np.zeros(arms), np.zeros(arms), np.empty(arms), np.empty(arms)
    count = 0
    for g in group:
        if sizes[g] == 0:
            count, own[g] = count + 1, log_evidence(groups[g], groups[g], 0.0, root)
        sizes[g] += 1
    for a in range(arms):
        home = group[a]
        joined[home], sizes[home] = own[home], sizes[home] - 1
        add_moments(groups, home, -1.0, moments, a)
        own[home] = log_evidence(groups[home], groups[home], 0.0, root) if sizes[home] else 0.0
        count, new = count - (sizes[home] == 0), home if sizes[home] == 0 else -1
        best = -np.inf
        odds[:] = 0.0
        for b in range(arms):
            odds[group[b]] += prior.affinity[a, b]
        for g in range(arms):
            new = g if new < 0 and sizes[g] == 0 else new
            if sizes[g] or g == new:
                if g != home:
                    joined[g] = log_evidence(groups[g], moments[a], 1.0, root)
                seats = prior.partitions[count + 1] - prior.partitions[count] + alone
                seats = np.log(sizes[g] + prior.evenness) if sizes[g] else seats
                odds[g] += joined[g] - own[g] + seats
                best = max(best, odds[g])
            else:
                odds[g] = -np.inf
        to = _choose(odds, best, rng)
        add_moments(groups, to, 1.0, moments, a)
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
def split_or_merge(moments: Floats, group: Ints, prior: Prior, root: Floats, rng: Random) -> None:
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
                add_moments(parts, s, 1.0, moments, a)
        if _odds_of_split(parts, side, fewer, prior, root) > bar:
            return
        parts, side = np.zeros(parts.shape), np.full(arms, -1)

    for i in range(arms):
        a = int(order[i])
        if group[a] in homes:
            first = log_evidence(parts[0], moments[a], 1.0, root)
            second = log_evidence(parts[1], moments[a], 1.0, root)
            s = i
            if i >= 2:
                lead = second - own[1] - first + own[0]
                lead += np.log((sizes[1] + prior.evenness) / (sizes[0] + prior.evenness))
                for b in order[:i]:
                    lead += prior.affinity[a, b] * ((side[b] == 1) - (side[b] == 0))
                drawn = rng.random() * (1 + np.exp(-lead)) < 1
                s = int(drawn if splitting else group[a] == homes[1])
                log_chance -= np.logaddexp(0.0, -lead if s else lead)
            add_moments(parts, s, 1.0, moments, a)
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
    odds -= log_evidence(parts[0], parts[1], 1.0, root) + lgamma(first + second + prior.evenness)
    for s, size in enumerate((first, second)):
        odds += log_evidence(parts[s], parts[s], 0.0, root) + lgamma(size + prior.evenness)
    return odds

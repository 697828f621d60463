"""Partitions of the arms: a local search for the likeliest, and an average over all likely ones.

Given the main effect, the evidence of a partition is a sum over its groups, each of which needs
only its modifiers' Gram matrix and their products with the residual. The prior on partitions is
the Chinese restaurant process: an arm joins a group at odds equal to the group's size.
"""

from math import lgamma

import numpy as np
from scipy.special import gammaln

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.scaf.ridge import Moments, Posterior, in_order, pool

_RATE = 0.1  # the odds at which an arm opens a group of its own
_OPEN_RATE = 1.0  # the same in the average, which loses little by doubting the groups
_TIE = 1e-7  # a gain below this is rounding error


def log_prior(labels: Ints, rate: float = _RATE) -> float:
    """The log probability of a partition."""
    constant = gammaln(rate) - gammaln(len(labels) + rate)
    return float((gammaln(np.bincount(labels)) + np.log(rate)).sum() + constant)


class Search:
    """Scores partitions with the main effect, the noise and the prior of ``given`` held fixed.

    With ``n_groups``, it improves any finer partition to one with exactly that many groups. Arms
    are visited in an order that comes from their data, so that labels decide nothing.
    """

    def __init__(self, moments: Moments, given: Posterior, n_groups: int | None = None) -> None:
        x, d = given.prior.x, len(given.prior.x)
        main = given.fit.main if moments.offset is None else np.zeros(moments.width)
        scale = np.sqrt(given.prior.centre)
        cross = moments.sums[:, x] * scale[:, None]
        products = cross @ np.append(-main, 1.0) / np.sqrt(given.noise)
        order = np.lexsort((moments.sums[:, 0, -1].round(5), -moments.sums[:, 0, 0].round(5)))
        # For each arm, the Gram matrix and below it the products with the residual.
        self.arms = np.empty((moments.n_arms, d + 1, d))
        self.arms[:, :d], self.arms[:, d] = (cross[:, :, x] * scale)[order], products[order]
        self.order, self.place, self.n_groups = order, np.argsort(order), n_groups
        self.units = scale * np.sqrt(given.noise)

    def score(self, labels: Ints) -> float:
        """The log posterior probability of a partition, up to a constant."""
        return float(_evidences(pool(self.arms, labels[self.order])).sum()) + log_prior(labels)

    def improve(self, labels: Ints) -> Ints:
        """Merge groups and move arms until neither raises the score."""
        labels = self._moved(self._merged(in_order(labels[self.order])))
        while (merged := self._merged(labels)).max() < labels.max():
            labels = self._moved(merged)
        return in_order(labels[self.place])

    def average(self, labels: Ints) -> Floats:
        """Each arm's coefficients, averaged over partitions by Gibbs sampling from ``labels``."""
        arms, rows, _ = self.arms.shape
        sweeps = int(np.clip(1e6 / (arms * (labels.max() + 3) * rows**2), 10, 200))
        draws = np.random.default_rng(0).random((sweeps, arms))
        coef = _sweep(self.arms, in_order(labels[self.order]), _OPEN_RATE, False, draws)
        return np.asarray(coef[self.place] * self.units)

    def _merged(self, labels: Ints) -> Ints:
        """The best stage of merging the best pair again and again."""
        pairs, gains = _merges(pool(self.arms, labels), np.bincount(labels), _RATE)
        best = np.append(0, np.cumsum(gains - _TIE)).argmax()
        group = np.arange(len(pairs) + 1)
        for kept, gone in pairs[: len(group) - self.n_groups if self.n_groups else best]:
            group[group == gone] = kept
        return in_order(group[labels])

    def _moved(self, labels: Ints) -> Ints:
        """Give each arm in turn its best place, until none moves."""
        labels, no_draws = labels.copy(), np.full((1, len(labels)), np.nan)
        for _ in range(len(labels)):
            before = labels.copy()
            _sweep(self.arms, labels, _RATE, bool(self.n_groups), no_draws)
            if np.array_equal(labels, before):
                break
        return in_order(labels)


@compiled
def _evidence(group: Floats, other: Floats, sign: float, root: Floats) -> float:
    """``(b' (I + G)^-1 b - log det(I + G)) / 2`` for ``group + sign * other``.

    ``root`` is left holding the Cholesky factor ``L`` of ``I + G``, and below it ``L^-1 b``.
    """
    d, total = root.shape[1], 0.0
    for j in range(d):
        for i in range(j, d + 1):
            entry = group[i, j] + sign * other[i, j]
            for k in range(j):
                entry -= root[i, k] * root[j, k]
            root[i, j] = np.sqrt(1 + max(entry, 0.0)) if i == j else entry / root[j, j]
        total += root[d, j] ** 2 / 2 - np.log(root[j, j])
    return total


@compiled
def _evidences(groups: Floats) -> Floats:
    root, found = np.empty(groups.shape[1:]), np.empty(len(groups))
    for g in range(len(groups)):
        found[g] = _evidence(groups[g], groups[g], 0.0, root)
    return found


@compiled
def _add(group: Floats, other: Floats, sign: float) -> None:
    for i in range(group.shape[0]):
        for j in range(group.shape[1]):
            group[i, j] += sign * other[i, j]


@compiled
def _merges(groups: Floats, sizes: Ints, rate: float) -> tuple[Ints, Floats]:
    """Merge the best pair until one group is left; return each pair and its gain in score."""
    count, own, root = len(groups), _evidences(groups), np.empty(groups.shape[1:])
    pairs, gains = np.empty((count - 1, 2), np.intp), np.empty(count - 1)
    price, kept = np.empty((count, count)), -1
    for step in range(count - 1):
        changed, gone, gains[step] = kept, 0, -np.inf
        for h in range(count):
            for g in range(h if sizes[h] else 0):
                if sizes[g] and (step == 0 or g == changed or h == changed):
                    joined = _evidence(groups[g], groups[h], 1.0, root) - own[g] - own[h]
                    prior = lgamma(sizes[g] + sizes[h]) - lgamma(sizes[g]) - lgamma(sizes[h])
                    price[h, g] = joined + prior - np.log(rate)
                if sizes[g] and price[h, g] > gains[step]:
                    kept, gone, gains[step] = g, h, price[h, g]
        own[kept] = _evidence(groups[kept], groups[gone], 1.0, root)
        _add(groups[kept], groups[gone], 1.0)
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0
        pairs[step, 0], pairs[step, 1] = kept, gone
    return pairs, gains


@compiled
def _sweep(arms: Floats, labels: Ints, rate: float, fixed: bool, draws: Floats) -> Floats:
    """For each row of uniform ``draws``, take out each arm in turn and place it again.

    The place is drawn from its posterior, or is the likeliest if the draw is NaN. With ``fixed``,
    no group is opened or emptied. Returns the arms' mean posterior coefficients.
    """
    count, d = len(arms), arms.shape[2]
    groups, roots, sizes = np.zeros(arms.shape), np.empty(arms.shape), np.zeros(count)
    for a in range(count):
        _add(groups[labels[a]], arms[a], 1.0)
        sizes[labels[a]] += 1
    own, joined, odds = _evidences(groups), np.empty(count), np.empty(count)
    coef = np.zeros((count, d))
    for sweep in range(len(draws)):
        for a in range(count):
            home = to = labels[a]
            if fixed and sizes[home] == 1:
                continue
            _add(groups[home], arms[a], -1.0)
            sizes[home] -= 1
            own[home] = _evidence(groups[home], arms[a], 0.0, roots[home])
            new = home if sizes[home] == 0 else -1
            for g in range(count):
                new = g if new < 0 and sizes[g] == 0 and not fixed else new
                odds[g] = -np.inf
                if sizes[g] or g == new:
                    joined[g] = _evidence(groups[g], arms[a], 1.0, roots[g])
                    odds[g] = joined[g] - own[g] + np.log(sizes[g] if sizes[g] else rate)
            for g in range(count):
                to = g if odds[g] > odds[to] + _TIE else to
            if not np.isnan(draws[sweep, a]):
                to = _draw(odds, to, draws[sweep, a], roots, 1 / len(draws), coef[a])
            _add(groups[to], arms[a], 1.0)
            labels[a], own[to], sizes[to] = to, joined[to], sizes[to] + 1
    return coef


@compiled
def _draw(odds: Floats, best: int, draw: float, roots: Floats, share: float, coef: Floats) -> int:
    """Draw a group by its log ``odds``, and add a share of the expected coefficients to coef."""
    top, total, d, drawn = odds[best], 0.0, len(coef), best
    for g in range(len(odds)):
        odds[g] = np.exp(odds[g] - top) if odds[g] > top - 12 else 0.0
        total += odds[g]
    for g in range(len(odds)):
        if odds[g]:
            root, chance = roots[g], odds[g] / total
            for j in range(d - 1, -1, -1):  # back substitution, in place
                for i in range(j + 1, d):
                    root[d, j] -= root[i, j] * root[d, i]
                root[d, j] /= root[j, j]
                coef[j] += share * chance * root[d, j]
            drawn, draw = g if draw >= 0 else drawn, draw - chance
    return drawn

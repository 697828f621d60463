"""A local search over partitions of the arms, by merges of groups and moves of one arm.

Given the main effect, the evidence of a partition is a sum over its groups, each of which needs
only its modifiers' Gram matrix and their products with the residual.
"""

import numpy as np
from scipy.special import gammaln

from fusionitr.arrays import Floats, Ints
from fusionitr.scaf.ridge import Moments, Posterior, in_order, pool

_LOG_RATE = np.log(0.25)  # what each further group costs
_TIE = 1e-7  # a gain below this is rounding error


def log_prior(labels: Ints) -> float:
    """The log probability of a partition under the Chinese restaurant process."""
    rate = np.exp(_LOG_RATE)
    constant = gammaln(rate) - gammaln(len(labels) + rate)
    return float((gammaln(np.bincount(labels)) + _LOG_RATE).sum() + constant)


class Search:
    """Scores partitions with the main effect, the noise and the prior of ``given`` held fixed.

    With ``n_groups``, it improves any finer partition to one with exactly that many groups.
    """

    def __init__(self, moments: Moments, given: Posterior, n_groups: int | None = None) -> None:
        self.n_groups = n_groups
        x, d = given.prior.x, len(given.prior.x)
        main = given.fit.main if moments.offset is None else np.zeros(moments.width)
        scale = np.sqrt(given.prior.centre)
        cross = moments.sums[:, x] * scale[:, None]
        # For each arm, the Gram matrix bordered by the products with the residual.
        self.arms = np.zeros((moments.n_arms, d + 1, d + 1))
        self.arms[:, :d, :d] = cross[:, :, x] * scale
        products = cross @ np.append(-main, 1.0) / np.sqrt(given.noise)
        self.arms[:, d, :d] = self.arms[:, :d, d] = products
        self.ridge = np.diag([1.0] * d + [1e200])

    def evidence(self, groups: Floats, sizes: Floats | Ints | int) -> Floats:
        """``(b' (I + G)^-1 b - log det(I + G)) / 2`` and the prior's term, for many groups."""
        root = np.linalg.cholesky(groups + self.ridge)
        border, diagonal = root[:, -1, :-1], np.einsum("gkk->gk", root)[:, :-1]
        fit = np.einsum("gk,gk->g", border, border) / 2 - np.log(diagonal).sum(axis=1)
        return fit + gammaln(np.maximum(sizes, 1)) + _LOG_RATE * np.minimum(sizes, 1)

    def score(self, labels: Ints) -> float:
        return float(self.evidence(pool(self.arms, labels), np.bincount(labels)).sum())

    def improve(self, labels: Ints) -> Ints:
        """Merge groups and move arms until neither raises the score."""
        labels = self.move(self.merge(labels))
        while (merged := self.merge(labels)).max() < labels.max():
            labels = self.move(merged)
        return labels

    def merge(self, labels: Ints) -> Ints:
        """Merge the best pair again and again, down to one group, and keep the best stage."""
        groups, sizes, labels = pool(self.arms, labels), np.bincount(labels), labels.copy()
        own, count = self.evidence(groups, sizes), len(groups)
        gains = np.full((count, count), -np.inf)

        def price(g: int, others: Ints) -> None:
            joined = self.evidence(groups[g] + groups[others], sizes[g] + sizes[others])
            gains[g, others] = gains[others, g] = joined - own[g] - own[others]

        for g in range(1, count):
            price(g, np.arange(g))
        best, ahead = labels.copy(), 0.0
        for _ in range(count - (self.n_groups or 1)):
            g, h = divmod(int(gains.argmax()), count)
            ahead += gains[g, h]
            groups[g] += groups[h]
            own[g] += own[h] + gains[g, h]
            sizes[g], sizes[h] = sizes[g] + sizes[h], 0
            labels[labels == h] = g
            gains[h] = gains[:, h] = -np.inf
            price(g, np.flatnonzero((sizes > 0) & (np.arange(count) != g)))
            if ahead > _TIE or self.n_groups:
                best, ahead = labels.copy(), 0.0
        return in_order(best)

    def move(self, labels: Ints) -> Ints:
        """Make the best move of one arm, to another group or a new one, until none helps."""
        labels, arms = labels.copy(), np.arange(len(labels))
        gains = self.placements(labels)
        for _ in range(5 * len(labels)):
            better = gains - gains[arms, labels, None]
            if self.n_groups:  # no group is opened or emptied
                better[:, -1] = better[np.bincount(labels)[labels] == 1] = 0
            arm, to = divmod(int(better.argmax()), gains.shape[1])
            if better[arm, to] <= _TIE:
                break
            source, labels[arm] = labels[arm], to
            if to == gains.shape[1] - 1:
                gains = np.column_stack([gains, gains[:, -1]])
            for g in (source, to):
                gains[:, g] = self._joining(labels == g)
        return in_order(labels)

    def placements(self, labels: Ints) -> Floats:
        """(M, K + 1): the gain from putting each arm, once taken out, in each group or alone."""
        return np.column_stack([self._joining(labels == g) for g in range(labels.max() + 2)])

    def _joining(self, members: np.ndarray) -> Floats:
        group, size = self.arms[members].sum(axis=0), int(members.sum())
        sign = np.where(members, -1, 1)
        changed = np.concatenate([group + sign[:, None, None] * self.arms, group[None]])
        scores = self.evidence(changed, np.append(size + sign, size))
        return sign * (scores[:-1] - scores[-1])

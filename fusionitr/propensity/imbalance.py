"""Tests of whether the arms saw like patients. They spare a randomised trial any further search."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, rel_entr

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.bases import Features, knots_of
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial

LEVEL = 0.01
"""The chance that one of these tests finds anything in a randomised trial."""

_MOST_ROWS, _ROWS_AN_ARM = 30_000, 200  # the larger of the two is enough for a histogram
_FEWEST_ROWS = 10  # on each side of a cut


@dataclass(frozen=True)
class Anova:
    """How far the features' means differ between arms.

    ``explained`` is the share of each feature's variance that lies between arms, beyond chance.
    ``p_value`` joins two analyses of variance: of the worst feature, and of all together.
    """

    explained: Floats
    variance: Floats
    p_value: float

    @classmethod
    def of(cls, trial: Trial, features: Features) -> "Anova":
        width = features(trial.X[:1]).shape[1]
        sums, products = np.zeros((trial.n_arms, width)), np.zeros((width, width))
        for arm, rows in enumerate(rows_by_arm(trial.arm, trial.n_arms)):
            for weight, X in blocks_of(trial, rows):
                block = features(X)
                sums[arm] += weight @ block
                block *= np.sqrt(weight)[:, None]
                products += block.T @ block
        sizes, n = trial.arm_sizes, trial.weight.sum()
        mean, seen = sums.sum(axis=0) / n, sizes > 0
        covariance = products / n - np.outer(mean, mean)
        varies = np.diag(covariance) > 1e-9
        variance = np.where(varies, np.diag(covariance), np.inf)
        if not varies.any():
            return cls(np.zeros(width), variance, 1.0)
        chi2 = sizes[seen] @ (sums[seen] / sizes[seen, None] - mean) ** 2 / variance
        df, tests = np.count_nonzero(seen) - 1, np.count_nonzero(varies)
        # Correlated features spread their sum like fewer, larger ones (Satterthwaite).
        spread = (covariance**2 / np.outer(variance, variance)).sum() / tests
        together = chdtrc(df * tests / spread, chi2.sum() / spread)
        p_value = 2 * min(tests * chdtrc(df, chi2.max()), together)
        return cls(np.maximum(chi2 - df, 0) / n, variance, float(p_value))


def blocks_of(trial: Trial, rows: Ints) -> Iterator[tuple[Floats, Floats]]:
    """Yield the weights and covariates of these rows, a few at a time."""
    for part in chunks(len(rows), 2 * trial.X.shape[1]):
        yield trial.weight[rows[part]], trial.X[rows[part]]


def uneven_columns(trial: Trial) -> list[int]:
    """The columns of more than two values whose distribution differs between arms, worst first.

    For each range of a column, the arms' counts in and out of it are compared by the smaller of
    the deviance and Pearson's statistic, each of which runs high in some sparse tables.
    """
    worst, tests = {}, 0
    for column, counts, expected in _ranges(trial, trial.weight):
        if len(counts[0]) > 1:
            deviance = 2 * rel_entr(counts, expected).sum(axis=(0, 2))
            pearson = ((counts - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=(0, 2))
            worst[column], tests = np.minimum(deviance, pearson).max(), tests + len(deviance)
    critical = chdtri(trial.n_arms - 1, LEVEL / max(tests, 1))
    return sorted((j for j in worst if worst[j] > critical), key=lambda j: -worst[j])


def depleted_arms(trial: Trial, weight: Floats) -> Bools:
    """The arms with suspiciously few patients in some range of some column.

    This is a screen, and lets an arm through in up to a third of randomised trials.
    """
    worst = np.zeros(trial.n_arms)
    for _, counts, expected in _ranges(trial, weight):
        deviance = 2 * rel_entr(counts, expected).sum(axis=0)
        worst = np.maximum(worst, deviance.max(axis=0))
    return worst > 6 + 2 * np.log(trial.n_arms * max(trial.X.shape[1], 1))


def _ranges(trial: Trial, weight: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield a column, its counts and those expected of a randomised trial.

    The counts are (2, ranges, M): inside and outside each range between two knots, in each arm.
    """
    rows: Ints | slice = slice(None)
    if len(trial) > (most := max(_MOST_ROWS, _ROWS_AN_ARM * trial.n_arms)):
        rows = np.sort(np.random.default_rng(0).choice(len(trial), most, replace=False))
    X, arm, weight, arms = trial.X[rows], trial.arm[rows], weight[rows], trial.n_arms
    sizes = np.bincount(arm, weight, arms)
    rarer = np.minimum(weight @ (X.min(axis=0) < X), weight @ (X.max(axis=0) > X))
    for column in np.flatnonzero(rarer >= _FEWEST_ROWS).tolist():
        knots = knots_of(X[:, column], weight)
        cell = np.searchsorted(knots, X[:, column]) * arms + arm
        below = np.bincount(cell, weight, len(knots) * arms).reshape(-1, arms).cumsum(axis=0)
        # The ranges that start at the minimum are the outsides of those that end at the maximum.
        first, last = np.nonzero(np.tri(len(knots), k=-1).T)
        inside = below[last] - below[first]
        counts = np.maximum([inside, sizes - inside], 0)
        yield column, counts, counts.sum(axis=2, keepdims=True) * (sizes / sizes.sum())

"""What the default models of the propensity and of the outcome are linear in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial

_MOST_SQUARED = 200  # with more columns than this, their squares and products are left out
_MOST_PRODUCTS = 20
_LEVEL = 0.01  # the chance that a randomised trial gets any product


@dataclass(frozen=True)
class Features:
    """Standardised covariates and their squares, cut off where an outlier would dominate."""

    mean: Floats
    inverse_scale: Floats
    pairs: tuple[tuple[int, int], ...] = ()
    """The covariates whose products are features too."""

    @classmethod
    def fit(cls, trial: Trial) -> "Features":
        weight = trial.weight / trial.weight.sum()
        parts = list(chunks(*trial.X.shape))
        # Measured from one row, a constant column has a variance of exactly 0.
        mean = trial.X[0] + sum(weight[rows] @ (trial.X[rows] - trial.X[0]) for rows in parts)
        scale = np.sqrt(sum(weight[rows] @ (trial.X[rows] - mean) ** 2 for rows in parts))
        return cls(mean, np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0))

    def __call__(self, X: Floats) -> Floats:
        Z = self.standardised(X)
        if Z.shape[1] > _MOST_SQUARED:
            return Z
        return np.column_stack([Z, Z * Z - 1, *(Z[:, j] * Z[:, k] for j, k in self.pairs)])

    def standardised(self, X: Floats) -> Floats:
        return np.asarray(np.clip((X - self.mean) * self.inverse_scale, -4, 4))

    def with_products(self, trial: Trial) -> "Features":
        """These features, and the products of covariates whose covariance differs between arms.

        Only such a product can confound in a way that the covariates' own terms miss. The choice
        is an analysis of variance for each pair, and does not look at the outcome.
        """
        p, sizes = trial.X.shape[1], trial.arm_sizes
        arms = np.flatnonzero(sizes > 1)
        if not 2 <= p <= _MOST_SQUARED or len(arms) < 2:
            return self
        totals, between, fourth = np.zeros((3, p, p))
        own = rows_by_arm(trial.arm, trial.n_arms)
        for arm in arms:
            first, second = np.zeros(p), np.zeros((p, p))
            for weight, X in blocks_of(trial, own[arm]):
                Z, root = self.standardised(X), np.sqrt(weight)[:, None]
                first += weight @ Z
                second += (rows := root * Z).T @ rows
                fourth += (rows := rows * Z).T @ rows
            second -= np.outer(first, first) / sizes[arm]
            totals += second
            between += second**2 / (sizes[arm] - 1)
        df = (sizes[arms] - 1).sum()
        variance = fourth / sizes[arms].sum() - (totals / df) ** 2
        chi2 = (between - totals**2 / df) / np.where(variance > 1e-9, variance, np.inf)
        chi2 = np.triu(chi2, 1).round(6).ravel()
        best = np.argsort(-chi2, kind="stable")[:_MOST_PRODUCTS]
        best = best[chi2[best] > chdtri(len(arms) - 1, _LEVEL / (p * (p - 1) / 2))]
        return replace(self, pairs=tuple(divmod(k, p) for k in sorted(best.tolist())))


def blocks_of(trial: Trial, rows: Ints) -> Iterator[tuple[Floats, Floats]]:
    """Yield the weights and covariates of these rows, a few at a time."""
    for part in chunks(len(rows), 2 * trial.X.shape[1]):
        yield trial.weight[rows[part]], trial.X[rows[part]]

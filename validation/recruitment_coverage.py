"""How often the planner's intervals cover the truth after adaptive recruitment."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fusionitr.allocation import simulate_trial
from fusionitr.allocation.evidence import Evidence

SKEWED = (np.ones((3, 2)), [[1, 3], [2, 2], [2.5, 1]], [[1, 2, 3], [2, 2, 2], [3, 1, 1.5]])
RATES = (
    np.full((3, 2), 0.1),
    [[0.1, 0.1], [0.1, 0.5], [0.9, 0.7]],
    [[0.1, 0.9], [0.5, 0.5], [0.2, 0.1]],
    [[0.1, 0.3, 0.5], [0.9, 0.9, 0.1]],
)
CASES = [
    (outcomes, np.array(means, dtype=float))
    for outcomes, tables in (("normal", SKEWED), ("exponential", SKEWED), ("binary", RATES))
    for means in tables
]


def coverage(outcomes: str, means: np.ndarray, per_cell: int, runs: int) -> pd.DataFrame:
    """A row for each pair of arms in each subpopulation; a standard deviation equals its mean.

    ``per_cell`` is an average, since the policy sets the counts. ``coverage_30`` keeps only the
    runs in which both cells have 30 patients, and ``width`` is the mean width over Welch's.
    """
    variances = None if outcomes == "binary" else means**2
    result = simulate_trial(
        means, variances, per_cell * means.size, outcomes=outcomes, runs=runs, random_state=1
    )
    subpopulations, arms = means.shape
    n, spread = result.counts, result.variances / result.counts
    squares = result.variances * (n - 1)
    values = np.array([0.0, 1.0] if outcomes == "binary" else [0.0, 1.0, 2.0])
    first, second = np.triu_indices(arms, 1)
    i = np.repeat(np.arange(subpopulations), len(first))
    j, k = np.tile(first, subpopulations), np.tile(second, subpopulations)

    ends = []
    for moments in zip(n, result.means, squares, strict=True):
        interval = Evidence.of(*moments, values, level=0.95).compare(i, j, k)
        ends.append([interval["lower"], interval["upper"]])
    lower, upper = np.swapaxes(ends, 0, 1)

    truth, total = means[i, j] - means[i, k], spread[:, i, j] + spread[:, i, k]
    with np.errstate(invalid="ignore"):
        freedom = total**2 / sum(spread[:, i, a] ** 2 / (n[:, i, a] - 1) for a in (j, k))
    welch = np.nan_to_num(stdtrit(freedom, 0.975) * np.sqrt(total))
    error = np.abs(result.means[:, i, j] - result.means[:, i, k] - truth)
    covered = pd.DataFrame((lower <= truth) & (truth <= upper), dtype=float)
    large = covered.where(np.minimum(n[:, i, j], n[:, i, k]) >= 30)
    return pd.DataFrame(
        {
            "coverage": covered.mean(),
            "coverage_30": large.mean().where(large.count() >= runs / 10),
            "welch_coverage": (error <= welch).mean(axis=0),
            "width": (upper - lower).mean(axis=0) / (2 * welch.mean(axis=0)),
        }
    )

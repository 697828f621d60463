"""Whether to weight the rows so that every arm has the same patients.

Where the linear model holds, weights only add variance. Where it does not, each arm's line is
fitted to its own kind of patient, and equal arms get different lines. DuMouchel and Duncan (1983)
tell the two apart by asking whether the weights, times the regressors, explain the residual.
"""

import numpy as np
from scipy.special import fdtrc

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.learners import chunks
from fusionitr.losses import arm_moments
from fusionitr.scaf.table import Table

_LEVEL = 0.05


def weights_matter(
    table: Table, columns: Ints, propensity: Floats, residual: Floats, weight: Floats
) -> bool:
    """Whether these columns times the log propensity explain the residual within arms."""
    trial, d = table.trial, len(columns)
    sums = np.zeros((trial.n_arms, 2 * d + 1, 2 * d + 1))
    for rows in chunks(len(trial), len(table.block), 2_000_000):
        x = table.dense(rows, columns)
        both = np.column_stack([x, x * np.log(propensity[rows, None]), residual[rows]])
        sums += arm_moments(both, trial.arm[rows], trial.n_arms, weight[rows])
    (plain, plain_rank), (tilted, rank) = _unexplained(sums, d), _unexplained(sums, 2 * d)
    added, spare = rank - plain_rank, trial.weight.sum() - rank
    if added <= 0 or spare <= 0 or tilted <= 1e-9 * spare:
        return False
    return bool(fdtrc(added, spare, (plain / tilted - 1) * spare / added) < _LEVEL)


def _unexplained(sums: np.ndarray, d: int) -> tuple[float, int]:
    """The residual sum of squares and the rank of each arm's regression on ``d`` columns, added."""
    values, vectors = np.linalg.eigh(sums[:, :d, :d])
    kept = values > 1e-9 * values[:, -1:]
    along = (sums[:, None, -1, :d] @ vectors)[:, 0]
    return float(sums[:, -1, -1].sum() - (along[kept] ** 2 / values[kept]).sum()), int(kept.sum())

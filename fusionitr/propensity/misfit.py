"""Whether to weight the rows so that every arm has the same patients.

Where the linear model holds, weights only add variance. Where it does not, each arm's line is
fitted to its own kind of patient, and equal arms get different lines. DuMouchel and Duncan (1983)
tell the two apart by asking whether the weights, times the regressors, explain the residual.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import fdtrc

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.table import Table
from fusionitr.losses import arm_moments

_LEVEL = 0.05
_UNEXPLAINED = 0.25  # of the log propensity's variance within arms
_MOST_COLUMNS = 60


def weights_matter(
    table: Table, columns: Ints, propensity: Floats, residual: Floats, weight: Floats
) -> bool:
    """Whether these columns times the log propensity explain the residual within arms."""

    def tilted(x: Floats, rows: slice) -> list[Floats]:
        return [x, x * np.log(propensity[rows, None]), residual[rows]]

    sums, d = _sums(table, columns, tilted, weight), len(columns)
    (plain, plain_rank), (left, rank) = _unexplained(sums, d), _unexplained(sums, 2 * d)
    added, spare = rank - plain_rank, table.trial.weight.sum() - rank
    if added <= 0 or spare <= 0 or left <= 1e-9 * spare:
        return False
    return bool(fdtrc(added, spare, (plain / left - 1) * spare / added) < _LEVEL)


def assigned_by_more(table: Table, propensity: Floats) -> bool:
    """Whether known propensities vary with something besides the covariates.

    In an adaptive trial that is time. No model of the covariates can then stand in for the weights.
    """
    weight, columns = table.trial.weight, np.arange(min(len(table.block), _MOST_COLUMNS))
    sums = _sums(table, columns, lambda x, rows: [x, np.log(propensity[rows])], weight)
    (total, arms), (left, rank) = _unexplained(sums, 1), _unexplained(sums, len(columns))
    return bool(left * (weight.sum() - arms) >= _UNEXPLAINED * total * (weight.sum() - rank))


def _sums(
    table: Table, columns: Ints, made: Callable[[Floats, slice], list[Floats]], weight: Floats
) -> Any:
    """Each arm's sums of products of what is ``made`` from these columns."""
    trial = table.trial
    return sum(
        arm_moments(
            np.column_stack(made(table.dense(rows, columns), rows)),
            trial.arm[rows],
            trial.n_arms,
            weight[rows],
        )
        for rows in chunks(len(trial), len(table.block), 2_000_000)
    )


def _unexplained(sums: np.ndarray, d: int) -> tuple[float, int]:
    """The residual sum of squares and the rank of each arm's regression on ``d`` columns, added."""
    values, vectors = np.linalg.eigh(sums[:, :d, :d])
    kept = values > 1e-9 * values[:, -1:]
    along = (sums[:, None, -1, :d] @ vectors)[:, 0]
    return float(sums[:, -1, -1].sum() - (along[kept] ** 2 / values[kept]).sum()), int(kept.sum())

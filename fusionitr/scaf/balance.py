"""Whether to weight the rows so that every arm has the same patients.

Where the linear model holds, weights only add variance. Where it does not, each arm's line is
fitted to its own kind of patient, and equal arms get different lines. DuMouchel and Duncan (1983)
tell the two apart by asking whether the weights, times the regressors, explain the residual.
"""

import numpy as np
from scipy.special import fdtrc

from fusionitr.losses import arm_moments
from fusionitr.scaf.design import Rows
from fusionitr.scaf.pilot import Pilot

_LEVEL = 0.05


def weights_matter(rows: Rows, pilot: Pilot) -> bool:
    """Whether the modifiers times the log propensity explain the residual within arms."""
    trial, x, d = rows.trial, pilot.x, len(pilot.x)
    sums = np.zeros((trial.n_arms, 2 * d + 1, 2 * d + 1))
    for part in rows.parts():
        table, arm = pilot.design.table_of(rows, part), trial.arm[part]
        tilted = table[:, x] * np.log(rows.propensity[part, None])
        residual = pilot.unfused.posterior.fit.residuals(table, arm)
        columns = np.column_stack([table[:, x], tilted, residual])
        sums += arm_moments(columns, arm, trial.n_arms, trial.weight[part])
    (plain, plain_rank), (tilted_error, rank) = _unexplained(sums, d), _unexplained(sums, 2 * d)
    added, spare = rank - plain_rank, sums[:, 0, 0].sum() - rank - pilot.moments.width
    if added <= 0 or spare <= 0 or tilted_error <= 1e-9 * spare:
        return False
    return bool(fdtrc(added, spare, (plain / tilted_error - 1) * spare / added) < _LEVEL)


def _unexplained(sums: np.ndarray, d: int) -> tuple[float, int]:
    """The residual sum of squares and the rank of each arm's regression on ``d`` columns, added."""
    values, vectors = np.linalg.eigh(sums[:, :d, :d])
    kept = values > 1e-9 * values[:, -1:]
    along = (sums[:, None, -1, :d] @ vectors)[:, 0]
    return float(sums[:, -1, -1].sum() - (along[kept] ** 2 / values[kept]).sum()), int(kept.sum())

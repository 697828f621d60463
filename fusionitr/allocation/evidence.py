"""Which arm leads in each subpopulation, and how sure that is.

A cell whose first outcomes lie close together gets few patients, so the policy leaves sample
variances too small, and skewed means off centre. Welch's interval then covers too rarely. We
multiply each cell's variance by ``1 + 2 / sqrt(d)``, for d degrees of freedom, but by 1.6 at most.
For an outcome with two values we take Agresti and Caffo's interval, which adds one outcome of
each kind to each cell.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from fusionitr.allocation.cells import Cells
from fusionitr.inputs.arrays import Floats, Ints

NODES = 400


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each cell: its sample mean, and its interval's centre, variance and degrees of freedom.

    The variance is NaN until the cell has two outcomes.
    """

    means: Floats
    centres: Floats
    spread: Floats
    freedom: Floats
    level: float

    @classmethod
    def of(
        cls, n: Floats, means: Floats, squares: Floats, outcomes: Floats, level: float
    ) -> "Evidence":
        """From each cell's count, mean and sum of squares, and the values that outcomes took."""
        means = np.where(n > 0, means + 0.0, np.nan)
        freedom = np.where(n > 1, n - 1, np.nan)
        if (values := _two_values(outcomes)) is not None:
            low, high = values
            centres = (n * means + low + high) / (n + 2)
            spread = np.where(n > 1, (centres - low) * (high - centres) / (n + 2), np.nan)
            return cls(means, centres, spread, np.full(n.shape, 1e12), level)
        alike = 3 * squares.sum() / np.nansum(freedom) if squares.any() else np.nan
        caution = np.minimum(1 + 2 / np.sqrt(freedom), 1.6)
        variances = np.where(squares > 0, squares, alike) / freedom * caution
        return cls(means, means, variances / n, freedom, level)

    def compare(self, i: Ints, j: Ints, k: Ints) -> dict[str, Floats]:
        """The mean of arm j less that of arm k in subpopulation i, with its interval."""
        spread = self.spread[i, j] + self.spread[i, k]
        welch = sum((self.spread[i, a] / spread) ** 2 / self.freedom[i, a] for a in (j, k))
        half = stdtrit(1 / welch, (1 + self.level) / 2) * np.sqrt(spread)
        centre = self.centres[i, j] - self.centres[i, k]
        difference = self.means[i, j] - self.means[i, k]
        return {"difference": difference, "lower": centre - half, "upper": centre + half}

    def differences(self, cells: Cells) -> pd.DataFrame:
        """Every pair of arms in every subpopulation."""
        first, second = np.triu_indices(cells.shape[1], 1)
        i = np.repeat(np.arange(cells.shape[0]), len(first))
        j, k = np.tile(first, cells.shape[0]), np.tile(second, cells.shape[0])
        arms = np.array(cells.treatments, dtype=object)
        labels = {"treatment": arms[j], "versus": arms[k]}
        where = np.array(cells.subpopulations, dtype=object)[i]
        return pd.DataFrame({"subpopulation": where, **labels, **self.compare(i, j, k)})

    def best(self, cells: Cells, sign: float) -> pd.DataFrame:
        """Each subpopulation's leading arm, against the runner-up.

        ``confidence`` is the chance that the leader is the best of all, if each true mean is
        normal around its centre.
        """
        i = np.arange(cells.shape[0])
        j, k = np.argsort(-sign * self.means, axis=1, kind="stable")[:, :2].T
        centres, sd = sign * self.centres, np.sqrt(self.spread)
        draws = centres[i, j] + sd[i, j] * ndtri((np.arange(NODES) + 0.5) / NODES)[:, None]
        beats = ndtr((draws[..., None] - centres) / sd)
        beats[:, i, j] = 1.0
        arms = np.array(cells.treatments, dtype=object)
        first, second = (np.where(np.isnan(self.means[i, a]), None, arms[a]) for a in (j, k))
        return pd.DataFrame(
            {
                "subpopulation": cells.subpopulations,
                "best": pd.Series(first, dtype=object),
                "runner_up": pd.Series(second, dtype=object),
                **self.compare(i, j, k),
                "confidence": beats.prod(axis=2).mean(axis=0),
            }
        )


def _two_values(outcomes: Floats) -> tuple[float, float] | None:
    if np.isin(outcomes, (0, 1)).all():
        return 0.0, 1.0
    low, high = outcomes.min(), outcomes.max()
    return (low, high) if low < high and np.isin(outcomes, (low, high)).all() else None

"""Which arm leads in each subpopulation, and whether that is settled.

The error rate is shared equally among all pairs of arms in all subpopulations (Bonferroni), so
the intervals hold together, for whichever arm turns out to lead.

A cell whose first outcomes lie close together gets few patients, so the policy leaves sample
variances too small, and skewed means off centre. We therefore multiply each cell's variance by
``1 + 2 / sqrt(d)``, for d degrees of freedom, but by 1.6 at most. Skewness g lengthens one tail of
the t statistic, by a factor near ``1 + g t / (3 sqrt(n))`` in Edgeworth's expansion; for t near 3
we multiply the variance by ``1 + 2 |g| / sqrt(n)`` as well. For an outcome with two values, adding
one outcome of each kind to each cell takes the place of that factor, as in Agresti and Caffo's
interval.
"""

from dataclasses import dataclass
from math import comb

import numpy as np
import pandas as pd

from fusionitr.allocation.boundaries import EveryLook, OneLook
from fusionitr.allocation.cells import Cells
from fusionitr.inputs.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each cell's count and sample mean, and the centre and variance of its interval.

    The arrays are (subpopulations, arms), or (runs, subpopulations, arms) for many trials. The
    count and variance are NaN until the cell has two outcomes.
    """

    n: Floats
    means: Floats
    centres: Floats
    spread: Floats
    level: float
    boundary: EveryLook | OneLook

    @classmethod
    def of(
        cls,
        n: Floats,
        means: Floats,
        squares: Floats,
        cubes: Floats,
        outcomes: Floats,
        level: float,
        single_look: bool = False,
    ) -> "Evidence":
        """From each cell's count, mean and sums of powers of deviations, and the outcomes seen."""
        centres = means = np.where(n > 0, means + 0.0, np.nan)
        n = np.where(n > 1, n, np.nan)
        if (values := _two_values(outcomes)) is not None:
            low, high = values
            centres = (n * means + low + high) / (n + 2)
            spread = (centres - low) * (high - centres) / (n + 2)
        else:
            total, freedom = (np.nansum(x, (-2, -1), keepdims=True) for x in (squares, n - 1))
            alike = 3 * total / np.where(total > 0, freedom, np.nan)
            squares = np.where(squares > 0, squares, alike)
            spread = squares / (n - 1) / n * (1 + 2 * np.abs(cubes) / squares**1.5)
        spread *= np.minimum(1 + 2 / np.sqrt(n - 1), 1.6)
        boundary = OneLook() if single_look else EveryLook()
        return cls(n, means, centres, spread, level, boundary)

    @property
    def comparisons(self) -> int:
        return self.n.shape[-2] * comb(self.n.shape[-1], 2)

    def compare(self, j: Ints, k: Ints) -> dict[str, Floats]:
        """The means of arms j less those of arms k, with intervals; j and k index the last axis."""
        centre, error, freedom, size = self._contrast(j, k)
        half = error * self.boundary.critical((1 - self.level) / self.comparisons, freedom, size)
        difference = _at(self.means, j) - _at(self.means, k)
        return {"difference": difference, "lower": centre - half, "upper": centre + half}

    def ranking(self, sign: float) -> Ints:
        """The arms from best to worst by sample mean; ``sign`` is -1 if smaller is better."""
        return np.argsort(-sign * self.means, axis=-1, kind="stable")

    def confidence(self, sign: float, margin: float) -> Floats:
        """The highest level at which no other arm can beat the leader by ``margin`` or more."""
        order = self.ranking(sign)
        centre, error, freedom, size = self._contrast(order[..., :1], order[..., 1:])
        t = np.maximum(sign * centre + margin, 0) / error
        doubt = self.boundary.p_value(t, freedom, size).max(axis=-1)
        return np.maximum(1 - self.comparisons * doubt, 0)

    def differences(self, cells: Cells) -> pd.DataFrame:
        """Every pair of arms in every subpopulation."""
        j, k = np.tile(np.array(np.triu_indices(cells.shape[1], 1))[:, None], (cells.shape[0], 1))
        arms = np.array(cells.treatments, dtype=object)
        where = np.repeat(np.array(cells.subpopulations, dtype=object), j.shape[1])
        columns = {"subpopulation": where, "treatment": arms[j], "versus": arms[k]}
        return pd.DataFrame({name: x.ravel() for name, x in (columns | self.compare(j, k)).items()})

    def best(self, cells: Cells, sign: float, margin: float) -> pd.DataFrame:
        """Each subpopulation's leading arm, against the runner-up."""
        top = self.ranking(sign)[:, :2]
        arms = np.array(cells.treatments, dtype=object)
        first, second = np.where(np.isnan(_at(self.means, top)), None, arms[top]).T  # type: ignore[call-overload]
        confidence = self.confidence(sign, margin)
        return pd.DataFrame(
            {
                "subpopulation": cells.subpopulations,
                "best": pd.Series(first, dtype=object),
                "runner_up": pd.Series(second, dtype=object),
                **{name: x.ravel() for name, x in self.compare(top[:, :1], top[:, 1:]).items()},
                "confidence": confidence,
                "settled": confidence > self.level,
            }
        )

    def _contrast(self, j: Ints, k: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """The centre, standard error, Welch's degrees of freedom and size of j against k."""
        spread = _at(self.spread, j) + _at(self.spread, k)
        one, other = ((_at(self.spread, a) / spread) ** 2 / (_at(self.n, a) - 1) for a in (j, k))
        size = 1 / (1 / _at(self.n, j) + 1 / _at(self.n, k))
        return _at(self.centres, j) - _at(self.centres, k), np.sqrt(spread), 1 / (one + other), size


def _at(values: Floats, arms: Ints) -> Floats:
    return np.take_along_axis(values, arms, axis=-1)


def _two_values(outcomes: Floats) -> tuple[float, float] | None:
    if np.isin(outcomes, (0, 1)).all():
        return 0.0, 1.0
    low, high = outcomes.min(), outcomes.max()
    return (low, high) if low < high and np.isin(outcomes, (low, high)).all() else None

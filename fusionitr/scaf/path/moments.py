"""Least squares on groups of arms, from each arm's sums of products."""

from dataclasses import dataclass

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.losses import LeastSquares


@dataclass(frozen=True, eq=False)
class Moments:
    """Each arm's weighted sums of products of some columns, the outcome last.

    The rows are worth ``n`` patients, and the columns ``shared`` make the main effect.
    """

    sums: Floats
    n: float
    shared: Ints

    def loss(self, x: Ints) -> LeastSquares:
        """The loss with a coefficient for each arm on the columns ``x``."""
        return LeastSquares.from_moments(self.sums, self.total, x=x, shared=self.shared)

    @property
    def total(self) -> float:
        return float(self.sums[:, 0, 0].sum())

    def refit(self, labels: Ints, x: Ints, ridge: float = 1e-9) -> tuple[Floats, float]:
        """Each arm's coefficients on ``x``, alike within a group, and the mean squared residual.

        ``ridge`` is in rows. Each group's regression leaves a Schur complement of the sums.
        """
        rest, ridge = np.append(self.shared, -1), ridge * self.total / self.n
        member = np.arange(labels.max() + 1)[:, None] == labels
        cross = np.tensordot(member, self.sums[:, x], 1)
        slopes = np.linalg.solve(cross[:, :, x] + ridge * np.eye(len(x)), cross[:, :, rest])
        left = self.sums.sum(axis=0)[np.ix_(rest, rest)]
        left -= np.tensordot(cross[:, :, rest], slopes, ([0, 1], [0, 1]))
        ridged = left[:-1, :-1] + 1e-9 * self.total * np.eye(len(rest) - 1)
        change = np.append(-np.linalg.solve(ridged, left[:-1, -1]), 1.0)
        return (slopes @ change)[labels], max(float(left[-1] @ change) / self.total, self.least)

    @property
    def least(self) -> float:
        """A mean squared residual below this is rounding error."""
        return 1e-7 * float(self.sums[:, -1, -1].sum()) / self.total + 1e-300

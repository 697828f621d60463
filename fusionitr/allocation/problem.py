"""An allocation problem: a criterion, and what limits the plan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionitr.allocation.criteria import Criterion
from fusionitr.allocation.shares import lift_counts
from fusionitr.inputs.arrays import Floats

SLACK = 1e-13
"""Sums of costs carry rounding: a plan may pass its budget by this share."""


@dataclass(frozen=True, eq=False)
class Problem:
    """``lower`` and ``costs`` are (subpopulations, arms); ``caps`` is (subpopulations,).

    ``shares`` are the arms' least shares of a subpopulation, which ``lower`` keeps.
    """

    criterion: Criterion
    lower: Floats
    caps: Floats
    costs: Floats
    shares: Floats

    def __getitem__(self, rows: Any) -> "Problem":
        limits = self.lower[rows], self.caps[rows], self.costs[rows]
        return Problem(self.criterion[rows], *limits, self.shares)

    def cost(self, counts: Floats) -> float:
        return float((self.costs * counts).sum())

    def shortfall(self, counts: Floats) -> Floats:
        """How many patients each cell lacks of its least share; negative if it has more."""
        return self.shares * counts.sum(axis=-1, keepdims=True) - counts

    def closed_form(self) -> Floats:
        """The counts for a budget of 1 that minimise ``"variance"``, ignoring bounds and caps.

        With unit costs they are ``s[i, j] * S[i] / sum(S**2)``, where s is the standard deviation
        and ``S[i] = sum_j s[i, j]``. For the criteria about errors, each variance is divided by
        its squared gap first, which gives the exact ``"worst-error"`` plan for two arms.
        """
        sd, gaps = np.sqrt(self.criterion.variances), self.criterion.gaps
        if gaps is not None:
            sd = sd / np.where(np.isinf(gaps), gaps.min(axis=1, keepdims=True), gaps)
        sd = sd / sd.max() if sd.any() else np.ones_like(sd)
        root_cost = np.sqrt(self.costs)
        counts = sd / root_cost * (sd * root_cost).sum(axis=1, keepdims=True)
        return counts / self.cost(counts)

    def allowed(self, counts: Floats) -> Floats:
        """The counts, raised to their lower bounds and shares, then scaled down to their caps."""
        extra = lift_counts(np.maximum(counts, self.lower), self.shares) - self.lower
        room, wanted = self.caps - self.lower.sum(axis=1), extra.sum(axis=1)
        kept = np.divide(room, wanted, out=np.ones_like(room), where=wanted > room)
        return self.lower + extra * kept[:, None]

    def spending(self, extra: Floats, budget: float) -> Floats:
        """The lower bounds and as large a multiple of ``extra`` as budget and caps allow."""
        room = (self.caps - self.lower.sum(axis=1)) / extra.sum(axis=1)
        prices, left = (self.costs * extra).sum(axis=1), max(budget - self.cost(self.lower), 0)
        full = np.zeros(len(room), dtype=bool)
        while not full.all():
            multiple = (left - prices[full] @ room[full]) / prices[~full].sum()
            if not (multiple > room)[~full].any():
                break
            full |= multiple > room
        return self.lower + extra * np.where(full, room, multiple)[:, None]


def sliver(counts: Floats) -> Floats:
    """The counts, with a trace in each empty cell so that it can be scaled."""
    return np.where(counts > 0, counts, 1e-9 * counts[counts > 0].min(initial=1.0))

"""The ``"variance"`` oracle under lower bounds and caps, without a solver.

At the optimum ``T[i, j] = max(lower[i, j], t[i] * sd[i, j] / sqrt(cost[i, j]))``, where ``t[i]``
brings subpopulation i to a common level of loss, or to its cap if that comes first. As ``t[i]``
grows its cells leave their bounds one by one, and between those points its loss is
``a / t[i] + b``, which inverts. Only the level is left to find.
"""

import numpy as np

from fusionitr.allocation.criteria import variance_of_means
from fusionitr.allocation.problem import Problem, sliver
from fusionitr.inputs.arrays import Floats


def can_fill(problem: Problem) -> bool:
    """Least shares, or a cap on arms of unequal cost, change the split and need the program."""
    capped = problem.costs[np.isfinite(problem.caps)]
    plain = (capped == capped[:, :1]).all() and not problem.shares.any()
    return problem.criterion.name == "variance" and bool(plain)


class Filling:
    """Column k of each array is for the piece on which the first k + 1 cells are free."""

    def __init__(self, problem: Problem) -> None:
        self.problem, variances, lower = problem, problem.criterion.variances, problem.lower
        self.slopes = np.sqrt(variances / problem.costs)
        leaves = np.divide(lower, self.slopes, np.full(lower.shape, np.inf), where=variances > 0)
        order = np.arange(len(lower))[:, None], leaves.argsort(axis=1)

        def of_free(values: Floats) -> Floats:
            return values[order].cumsum(axis=1)

        def of_bound(values: Floats) -> Floats:
            sums = np.zeros(values.shape)
            sums[:, :-1] = values[order][:, :0:-1].cumsum(axis=1)[:, ::-1]
            return sums

        self.a = of_free(self.slopes * problem.costs)
        self.b = of_bound(variance_of_means(variances, lower))
        room, growth = problem.caps[:, None] - of_bound(lower), of_free(self.slopes)
        self.at_cap = np.divide(room, growth, np.zeros_like(room), where=growth > 0).min(axis=1)

    def at_level(self, level: float) -> Floats:
        """The cheapest counts that bring each subpopulation to this loss, or to its cap."""
        t = np.divide(self.a, level - self.b, np.full(self.a.shape, np.inf), where=level > self.b)
        t = np.minimum(t.min(axis=1), self.at_cap)
        return np.maximum(self.problem.lower, t[:, None] * self.slopes)

    def within(self, budget: float) -> Floats:
        """The counts at the lowest level that the budget buys."""
        from scipy.optimize import brentq

        def overspent(log_level: float) -> float:
            return self.problem.cost(self.at_level(np.exp(log_level))) / budget - 1

        counts = self.problem.lower
        if self.a.any():
            unbounded = 2 * np.log(self.a.max()) - np.log(budget)
            ends = (unbounded + reach * np.array([-1, 1]) for reach in (2, 8, 30, 100))
            for low, high in ends:
                if overspent(low) > 0 > overspent(high):
                    low = brentq(overspent, low, high, xtol=1e-13)
                    break
            counts = self.at_level(np.exp(low))
        return self.problem.spending(sliver(counts - self.problem.lower), budget)

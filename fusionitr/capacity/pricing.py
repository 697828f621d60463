"""A budget, and groups that partly overlap: limits that are no network flow.

They are priced by Dantzig and Wolfe's decomposition. A small linear program mixes the assignments
found so far; its multipliers, charged as costs, give the next one. The best mixture splits few
patients between arms. Those, and the patients nearest to changing arm, go to the integer program.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linprog

from fusionitr.capacity.limits import charges, chosen, unmet
from fusionitr.capacity.nested import Nested
from fusionitr.capacity.program import best_arms
from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats, Ints

TOLERANCE = 1e-9
OPTIONS = 500
"""How many other arms, over all patients, the integer program may choose from at first."""


def solve_priced(gains: Floats, nested: Nested) -> tuple[Ints, Floats]:
    """Each patient's arm, and the shadow prices of ``nested.limits`` and then ``nested.others``.

    The gains must be of order 1.
    """
    mixture = _Mixture(gains, nested)
    mixture.make_feasible()
    weights, prices = mixture.optimise()
    plans = np.array(mixture.plans)[weights > 0]
    return _whole(gains, nested, plans, weights[weights > 0], prices), prices


class _Mixture:
    """Assignments that keep the nested limits, each with its value and its excess over the others.

    A limit's excess is in units of its largest use.
    """

    def __init__(self, gains: Floats, nested: Nested) -> None:
        self.gains, self.nested = gains, nested
        self.units = np.array([limit.use.max() or 1.0 for limit in nested.others])
        self.plans: list[Ints] = []
        self.values: list[float] = []
        self.excess: list[Floats] = []
        self._add(gains, np.zeros(len(self.units)))

    def make_feasible(self) -> None:
        """Lower the largest excess of a mixture to 0, or show that it cannot be."""
        indifferent = np.where(np.isfinite(self.gains), 0.0, -np.inf)
        while True:
            rows = np.c_[np.transpose(self.excess), -np.ones(len(self.units))]
            weights, multipliers = self._master(np.r_[np.zeros(len(self.plans)), -1.0], rows)
            if weights[-1] <= TOLERANCE:
                return
            prices = self._add(indifferent, multipliers)
            if multipliers @ self.excess[-1] > TOLERANCE:  # Farkas's lemma
                limits = self.nested.limits + self.nested.others
                culprits = [limits[k] for k in np.flatnonzero(prices > 0)]
                cheapest = culprits[-1].used(self.plans[-1]).sum()
                alone = len(np.flatnonzero(multipliers)) == 1
                raise unmet(culprits, f": it takes at least {cheapest:,.10g}" * alone)

    def optimise(self) -> tuple[Floats, Floats]:
        """The best mixture's weights, and every limit's shadow price."""
        while True:
            weights, multipliers = self._master(np.array(self.values), np.transpose(self.excess))
            prices = self._add(self.gains, multipliers)
            *earlier, newest = np.array(self.values) - np.array(self.excess) @ multipliers
            if newest <= max(earlier) + TOLERANCE:
                return np.append(weights, 0), prices

    def _add(self, gains: Floats, multipliers: Floats) -> Floats:
        """Add the best assignment under these charges; return every limit's price."""
        others, prices = self.nested.others, multipliers / self.units
        arm, nested_prices = self.nested.solve(gains - charges(others, prices))
        self.plans.append(arm)
        self.values.append(chosen(self.gains, arm).sum())
        self.excess.append([limit.used(arm).sum() - limit.size for limit in others] / self.units)
        return np.r_[nested_prices, prices]

    def _master(self, values: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Maximise ``values @ w`` with ``rows @ w <= 0``, where the plans' weights sum to 1."""
        is_plan = np.arange(len(values)) < len(self.plans)
        result = linprog(-values, rows, np.zeros(len(rows)), is_plan[None], [1])
        if not result.success:
            raise SolverError(f"HiGHS failed to price the limits: {result.message}")
        return result.x, np.maximum(-result.ineqlin.marginals, 0)


def _whole(gains: Floats, nested: Nested, plans: Ints, weights: Floats, prices: Floats) -> Ints:
    """Whole patients from a mixture of plans."""
    limits, patients = nested.limits + nested.others, np.arange(len(gains))
    arm = _dealt(plans, weights)
    net = gains - charges(limits, prices)
    regret = net.max(axis=1, keepdims=True) - net
    regret[patients[arm >= 0], arm[arm >= 0]] = np.inf
    options = OPTIONS
    while True:
        open_ = np.zeros(gains.shape, dtype=bool)
        open_.flat[np.argpartition(regret, min(options, regret.size - 1), None)[:options]] = True
        free = open_.any(axis=1) | (arm < 0)
        open_[patients, plans] = True
        left = [
            replace(
                limit,
                use=np.broadcast_to(limit.use, gains.shape)[free] / (unit := limit.use.max() or 1),
                size=(limit.size - limit.used(arm)[~free].sum()) / unit,
            )
            for limit in limits
        ]
        if (found := best_arms(np.where(open_, gains, -np.inf)[free], left)) is not None:
            arm[free] = found
            return arm
        if options >= regret.size:
            raise unmet(limits, " in whole patients")
        options *= 4


def _dealt(plans: Ints, weights: Floats) -> Ints:
    """Share out the patients whom each plan treats alike, by the plans' weights; -1 for the rest.

    Ties can make thousands of patients differ between the plans, and this leaves only a few.
    """
    arm = plans[0].copy()
    disputed = np.flatnonzero((plans != arm).any(axis=0))
    patterns, kind = np.unique(plans[:, disputed], axis=1, return_inverse=True)
    arm[disputed] = -1
    for k, pattern in enumerate(patterns.T):
        alike = disputed[kind.ravel() == k]
        dealt = np.repeat(pattern, (weights * len(alike)).astype(int))
        arm[alike[: len(dealt)]] = dealt
    return arm

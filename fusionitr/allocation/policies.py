"""Recruitment policies. Each maps a :class:`TrialState` to a weight for every cell.

A policy of your own is a function of the same form:

>>> def fewest_first(state):
...     return state.counts == state.counts.min(axis=(1, 2), keepdims=True)
"""

from dataclasses import dataclass

import numpy as np

from fusionitr.allocation.assignment import Policy, favour_neediest
from fusionitr.allocation.cells import positive
from fusionitr.allocation.criteria import gaps_to_best
from fusionitr.allocation.state import TrialState
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled

POLICIES = ("optimistic", "areoa", "random", "gafs-max", "worst-error", "most-found")


@dataclass(frozen=True)
class Optimistic:
    """Recruit where the loss is largest, under variances that allow for bad luck so far.

    A cell whose variance is underestimated gets few patients, and so stays underestimated. With
    d degrees of freedom and a sum of squares SS, we therefore take its variance to be
    ``v = (SS + pooled * sqrt(m) / 20) / d * (1 + optimism / d)``. Here m is the mean number of
    patients a cell, so a cell that is left behind gets another look. If all its outcomes are
    equal, as a few binary ones often are, SS is replaced by three times the pooled variance.

    The subpopulation with the largest ``sum_j v / T`` gives the next patient. Each of its K arms
    has probability ``floor / K``, and the rest goes to the one with the largest
    ``v / (T (T + 1))``, the fall in loss from one more patient.
    """

    optimism: float = 2.0
    floor: float = 0.4

    def __post_init__(self) -> None:
        if not (0 <= self.optimism < np.inf and 0 <= self.floor <= 1):
            raise InputError("optimism must be at least 0, and floor between 0 and 1.")

    def __call__(self, state: TrialState) -> Floats:
        losses, gains = self._needs(state)
        return favour_neediest(state, losses, gains, self.floor)

    def _needs(self, state: TrialState) -> tuple[Floats, Floats]:
        losses, gains = np.zeros(state.open.shape, order="F"), np.empty_like(state.counts)
        totals = state.counts, state.observed, state.squares, state.pooled_variance
        doubt = (state.recruited / state.counts[0].size) ** 0.5 / 20
        _losses_and_gains(*totals, doubt, float(self.optimism), losses, gains)
        return losses, gains


@dataclass(frozen=True, kw_only=True)
class WorstError(Optimistic):
    """Recruit in the subpopulation whose chance of choosing a wrong arm looks largest.

    The chance is the ``"worst-error"`` bound at the sample means and optimistic variances. A lead
    that is wide by luck would end recruitment where it is most needed, so each gap is cut by
    ``caution`` standard errors, but not below ``margin``. The favoured arm is the one that lowers
    the bound fastest.
    """

    margin: float
    caution: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        positive(self.margin, "margin")
        if not 0 <= self.caution < np.inf:
            raise InputError("caution must be at least 0.")

    def __call__(self, state: TrialState) -> Floats:
        from scipy.special import log_ndtr

        z, slopes, _ = self._scores(state)
        log_error = np.logaddexp.reduce(log_ndtr(-z), axis=2)
        return favour_neediest(state, log_error, slopes, self.floor)

    def _scores(self, state: TrialState) -> tuple[Floats, Floats, Floats]:
        """The z-scores; the fall in the bound per patient, over a factor; that factor's log."""
        gains = self._needs(state)[1]
        spread, gaps = gains * (state.counts + 1), gaps_to_best(state.means, 0.0)
        best = np.isinf(gaps)
        pair = spread + (spread * best).sum(axis=2, keepdims=True)
        error = np.sqrt(pair)
        z = np.maximum(gaps / error - self.caution, self.margin / error)
        nearest = z.min(axis=2, keepdims=True)
        by_pair = np.exp((nearest**2 - z**2) / 2) * np.where(best, 0.0, z) / pair
        slopes = gains * (by_pair + best * by_pair.sum(axis=2, keepdims=True))
        return z, slopes, -(nearest[..., 0] ** 2) / 2


@dataclass(frozen=True, kw_only=True)
class MostFound(WorstError):
    """Recruit where one more patient most lowers the sum of the bounds of :class:`WorstError`."""

    caution: float = 0.0

    def __call__(self, state: TrialState) -> Floats:
        _, slopes, log_factor = self._scores(state)
        return favour_neediest(state, np.log(slopes.max(axis=2)) + log_factor, slopes, self.floor)


@dataclass(frozen=True)
class Areoa:
    """The policy of Deng, Pineau and Murphy (2011).

    Draw a cell from the oracle's shares at the sample variances, or with probability ``epsilon``
    uniformly.
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon <= 1:
            raise InputError("epsilon must be between 0 and 1.")

    def __call__(self, state: TrialState) -> Floats:
        sd = np.sqrt(state.variances)
        shares = sd * (sd.sum(axis=2) * state.open)[..., None]
        total = shares.sum(axis=(1, 2), keepdims=True)
        cells = state.open.sum(axis=1)[:, None, None] * sd.shape[2]
        shares *= (1 - self.epsilon) / np.where(total > 0, total, np.inf)
        shares += np.where(total > 0, self.epsilon, 1.0) / cells
        return shares


def random_arrival(state: TrialState) -> Floats:
    """AARandom: patients come as they do in the population, and arms are equally likely."""
    return state.prevalence[:, None]


def gafs_max(state: TrialState) -> Floats:
    """Take the emptiest cell while it has under ``sqrt(t) + 1`` of the t patients so far.

    Otherwise take the cell whose mean has the largest estimated variance.
    """
    counts = np.where(state.open[..., None], state.counts, np.inf)
    starved = counts.min(axis=(1, 2), keepdims=True) < np.sqrt(state.recruited) + 1
    need = np.where(starved, -state.counts, state.variances / state.counts)
    return favour_neediest(state, need.max(axis=2), need, floor=0.0)


def as_policy(policy: str | Policy, margin: float | None) -> tuple[str, Policy]:
    """A policy's name and the policy, from either."""
    if isinstance(policy, type):
        raise InputError(f"The policy is a class. Give an instance: {policy.__name__}().")
    if callable(policy):
        return getattr(policy, "__name__", type(policy).__name__), policy
    if policy not in POLICIES:
        raise InputError(
            f"There is no policy {policy!r}; choose from {', '.join(POLICIES)}, or give a function."
        )
    if policy in ("worst-error", "most-found"):
        if margin is None:
            raise InputError(
                f"The policy {policy!r} needs a margin: the smallest difference that matters."
            )
        return policy, (WorstError if policy == "worst-error" else MostFound)(margin=margin)
    plain: dict[str, Policy] = {
        "optimistic": Optimistic(),
        "areoa": Areoa(),
        "random": random_arrival,
        "gafs-max": gafs_max,
    }
    return policy, plain[policy]


@compiled
def _losses_and_gains(
    counts: Floats,
    observed: Floats,
    squares: Floats,
    pooled: Floats,
    doubt: float,
    optimism: float,
    losses: Floats,
    gains: Floats,
) -> None:
    runs, subpopulations, arms = counts.shape
    for i in range(subpopulations):
        for j in range(arms):
            for run in range(runs):
                count, own = counts[run, i, j], squares[run, i, j]
                freedom = max(observed[run, i, j] - 1.0, 1.0)
                guarded = (own if own > 0 else 3 * pooled[run]) + doubt * pooled[run]
                gain = guarded * (freedom + optimism) / (freedom**2 * count * (count + 1))
                gains[run, i, j] = gain
                losses[run, i] += gain * (count + 1)

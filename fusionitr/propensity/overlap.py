"""Patients who had almost no chance of an arm. The data cannot say how they would fare on it."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.folds import shuffled_rows
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial, propensity_by_arm

NEAR_ZERO = 0.02
"""A propensity is near 0 below this share of its arm's mean, so a rare arm is not a gap."""

MATERIAL = 0.05
"""A value is not identified if a rule sends this share of the patients into gaps."""

# The patients that an arm must lack in a region of 0, 1, 2, 3 or more cuts, for that not to be
# luck. With more cuts a tree can steer round the few patients of an arm that is only less likely.
_EXPECTED = np.array([25, 25, 45, 60])
_ENOUGH = 30  # patients in a gap who did receive the arm, for known propensities to bridge it
_REGIONS = 8
_MOST_ROWS = 2_000  # of the arm, and of the others, on which the regions are drawn


@dataclass(frozen=True, eq=False)
class Overlap:
    """The rows whose propensity is near 0, for each arm that has any.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> old, arm = np.repeat([0, 1], 150), list("ABC") * 50 + list("AB") * 75
    >>> Overlap.find(as_trial({"old": old}, np.arange(300), arm)).shares
    array([0. , 0. , 0.5])
    """

    trial: Trial
    gaps: dict[int, Bools]

    @classmethod
    def find(cls, trial: Trial) -> "Overlap":
        """Read the gaps from a known table of propensities, or else search the covariates."""
        known, table = trial.propensity, trial.propensity_table
        if known is not None and propensity_by_arm(known, trial.arm) is not None:
            return cls(trial, {})  # randomised alike for everyone
        count = _patients(trial)
        order = shuffled_rows(trial, np.random.default_rng(0))
        gaps = {}
        for arm in range(trial.n_arms):
            given = trial.arm == arm
            if table is None:
                gap = _search(trial.X, given, count, order)
            else:
                gap = table[:, arm] < NEAR_ZERO * np.average(table[:, arm], weights=trial.weight)
            if gap.any() and (known is None or count @ (gap & given) < _ENOUGH):
                gaps[arm] = gap
        return cls(trial, gaps)

    @property
    def shares(self) -> Floats:
        """For each arm, the share of the patients who had almost no chance of it."""
        shares = np.zeros(self.trial.n_arms)
        for arm, gap in self.gaps.items():
            shares[arm] = np.average(gap, weights=self.trial.weight)
        return shares

    def objection(self, policy: np.ndarray) -> str | None:
        """Why the policy's value is not identified, if it is not."""
        sent = {}
        for arm, gap in self.gaps.items():
            chance = policy == arm if policy.ndim == 1 else policy[:, arm]
            if share := np.average(gap * chance, weights=self.trial.weight):
                sent[self.trial.treatments[arm]] = share
        if (total := sum(sent.values())) < MATERIAL:
            return None
        return (
            f"not identified, since {total:.0%} of the patients are recommended an arm that "
            f"patients like them almost never received ({listed(list(sent))}); say who is "
            "eligible for it when predicting, or analyse those patients apart"
        )


def _patients(trial: Trial) -> Floats:
    """Row weights under which the rows that a subject has in one arm count once."""
    if trial.subject is None:
        return trial.weight
    pair = np.unique(trial.subject * trial.n_arms + trial.arm, return_inverse=True)[1]
    return np.asarray(trial.weight / np.bincount(pair, trial.weight)[pair])


def _search(X: Floats, given: Bools, count: Floats, order: Ints) -> Bools:
    """The rows in those leaves of a small tree where the arm is all but absent.

    A smooth model of the propensity would blur the sharp edge that a contraindication makes.
    """
    size = count @ given
    if size <= _EXPECTED[0] or not X.shape[1]:
        return np.zeros(len(X), dtype=bool)
    rows = np.concatenate([order[given[order] == side][:_MOST_ROWS] for side in (True, False)])
    centre = np.median(X[rows], axis=0)
    scale = np.abs(X[rows] - centre).max(axis=0) + np.finfo(float).tiny

    def single(part: Floats) -> Floats:  # trees work in single precision
        return np.asarray(np.clip(part - centre, -scale, scale) / scale * 1e12)

    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=_REGIONS, random_state=0)
    tree.fit(single(X[rows]), given[rows], count[rows])
    leaf = np.concatenate([tree.apply(single(X[part])) for part in chunks(*X.shape)])
    expected = np.bincount(leaf, count) * size / count.sum()
    absent = np.bincount(leaf, count * given) < NEAR_ZERO * expected
    cuts = tree.tree_.compute_node_depths()[: len(expected)] - 1
    return np.asarray((absent & (expected >= _EXPECTED.take(cuts, mode="clip")))[leaf])

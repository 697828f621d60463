"""Patients who had almost no chance of an arm. The data cannot say how they would fare on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.folds import shuffled_rows
from fusionitr.inputs.regions import Bounds, Region
from fusionitr.inputs.trial import Trial, propensity_by_arm
from fusionitr.propensity.imbalance import depleted_arms
from fusionitr.propensity.strata import randomisation_strata

NEAR_ZERO = 0.02
"""A propensity is near 0 below this share of its arm's mean, so a rare arm is not a gap."""

MATERIAL = 0.05
"""A value is not identified if a rule sends this share of the patients into gaps."""

# The patients that an arm must lack in a region of 0, 1, 2, 3 or more cuts, for that not to be
# luck. With more cuts a tree can steer round the few patients of an arm that is only less likely.
_EXPECTED = (25, 25, 45, 60)
_ENOUGH = 30  # patients in a gap who did receive the arm, for known propensities to bridge it
_LEAVES = 8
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

    weight: Floats
    treatments: list[Any]
    gaps: dict[int, Bools]

    @classmethod
    def find(cls, trial: Trial) -> "Overlap":
        """Read the gaps from known propensities if they tell, or else search the covariates."""
        gaps: dict[int, Bools] = {}
        if (table := trial.propensity_table) is not None:
            least = NEAR_ZERO * np.einsum("i,ia->a", trial.weight, table) / trial.weight.sum()
            count = _patients(trial)
            for arm in np.flatnonzero(table.min(axis=0) < least).tolist():
                gap = table[:, arm] < least[arm]
                if count @ (gap & (trial.arm == arm)) < _ENOUGH:
                    gaps[arm] = gap
        elif (strata := randomisation_strata(trial)) is not None:
            for arm in range(trial.n_arms):
                if (gap := ~np.isin(strata, np.unique(strata[trial.arm == arm]))).any():
                    gaps[arm] = gap
        else:
            for region in find_regions(trial):
                gaps[region.arm] = region.contains(trial.X) | gaps.get(region.arm, False)
        return cls(trial.weight, trial.treatments, gaps)

    @property
    def shares(self) -> Floats:
        """For each arm, the share of the patients who had almost no chance of it."""
        shares = np.zeros(len(self.treatments))
        for arm, gap in self.gaps.items():
            shares[arm] = np.average(gap, weights=self.weight)
        return shares

    def objection(self, policy: np.ndarray) -> str | None:
        """Why the policy's value is not identified, if it is not."""
        sent = {}
        for arm, gap in self.gaps.items():
            chance = policy == arm if policy.ndim == 1 else policy[:, arm]
            if share := np.average(gap * chance, weights=self.weight):
                sent[self.treatments[arm]] = share
        if (total := sum(sent.values())) < MATERIAL:
            return None
        return (
            f"not identified, since {total:.0%} of the patients are recommended an arm that "
            f"patients like them almost never received ({listed(list(sent))}); say who is "
            "eligible for it when predicting, or analyse those patients apart"
        )


def find_regions(trial: Trial) -> tuple[Region, ...]:
    """The boxes of the encoded covariates in which an arm has under 2% of its usual share.

    They are leaves of a small tree for each arm, since a smooth model of the propensity would
    blur the sharp edge that a contraindication makes.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> age, arm = np.repeat([60, 70], 150), list("ABC") * 50 + list("AB") * 75
    >>> find_regions(as_trial({"age": age}, np.arange(300), arm))
    (Region(arm=2, bounds=((0, 65.0, inf),)),)
    """
    known = trial.propensity
    if known is not None and propensity_by_arm(known, trial.arm) is not None:
        return ()  # randomised alike for everyone
    count = _patients(trial)
    sizes = np.bincount(trial.arm, count, trial.n_arms)
    # An arm with no patients among a share q of the rows lacks q times its size.
    if not (large := sizes > _EXPECTED[0]).any():
        return ()
    if not (arms := np.flatnonzero(large & depleted_arms(trial, count)).tolist()):
        return ()
    order = shuffled_rows(trial, 0) if len(trial) > _MOST_ROWS else np.arange(len(trial))
    found, shuffled_arm = [], trial.arm[order]
    for arm in arms:
        given = shuffled_arm == arm
        rows = np.concatenate([order[side][:_MOST_ROWS] for side in (given, ~given)])
        for bounds, cuts in _sparse_leaves(trial.X[rows], trial.arm[rows] == arm, count[rows]):
            inside = (region := Region(arm, bounds)).contains(trial.X)
            expected = sizes[arm] * np.average(inside, weights=count)
            most = min(NEAR_ZERO * expected, np.inf if known is None else _ENOUGH)
            if count @ (inside & (trial.arm == arm)) < most and expected >= _EXPECTED[min(cuts, 3)]:
                found.append(_widened(region, trial))
    return tuple(dict.fromkeys(found))


def _widened(region: Region, trial: Trial) -> Region:
    """Move each side of the box out to the arm's next patient. A side that meets none opens.

    A tree's early cuts are made for other leaves too, so they may be misplaced or needless here.
    """
    own, box = trial.X[trial.arm == region.arm], list(region.bounds)
    for k, (column, low, high) in enumerate(box):
        beside = own[Region(region.arm, (*box[:k], *box[k + 1 :])).contains(own), column]
        x = trial.X[:, column]
        below, above = (
            beside[beside <= low].max(initial=-np.inf),
            beside[beside > high].min(initial=np.inf),
        )
        box[k] = (
            column,
            float(below + x[x > below].min()) / 2,
            float(above + x[x < above].max()) / 2,
        )
    return Region(region.arm, tuple(side for side in box if np.isfinite(side[1:]).any()))


def _patients(trial: Trial) -> Floats:
    """Row weights under which the rows that a subject has in one arm count once."""
    if trial.subject is None:
        return trial.weight
    pair = np.unique(trial.subject * trial.n_arms + trial.arm, return_inverse=True)[1]
    return np.asarray(trial.weight / np.bincount(pair, trial.weight)[pair])


def _sparse_leaves(X: Floats, given: Bools, count: Floats) -> Iterator[tuple[Bounds, int]]:
    """Yield the bounds, and the number of cuts, of a tree's leaves in which the arm is rare."""
    centre = np.median(X, axis=0)
    scale = (np.abs(X - centre).max(axis=0) + 1e-280) / 1e12  # trees work in single precision
    model = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=_LEAVES, random_state=0)
    tree = model.fit((X - centre) / scale, given, count).tree_
    nodes: list[tuple[int, int, dict[int, tuple[float, float]]]] = [(0, 0, {})]
    while nodes:
        node, cuts, box = nodes.pop()
        if (column := int(tree.feature[node])) >= 0:
            low, high = box.get(column, (-np.inf, np.inf))
            cut = float(centre[column] + scale[column] * tree.threshold[node])
            nodes.append((tree.children_left[node], cuts + 1, box | {column: (low, cut)}))
            nodes.append((tree.children_right[node], cuts + 1, box | {column: (cut, high)}))
        elif tree.value[node, 0, 1] < 5 * NEAR_ZERO * tree.value[0, 0, 1]:
            yield tuple((column, *box[column]) for column in sorted(box)), cuts

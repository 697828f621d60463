"""Folds that depend on the seed and the data's ranks, and on nothing else.

Sorting the rows, changing a unit, shifting a column or renaming arms and subjects leaves each
row in its fold. The ranks only supply an order to shuffle, so the folds are still random.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.labels import encode_labels
from fusionitr.inputs.trial import Trial, as_column


def make_folds(trial: Trial, cv: Any = 5, random_state: Any = None) -> Ints:
    """Return each row's fold, numbered from 0. No fold is empty and no subject is split.

    Parameters
    ----------
    cv : int, splitter, list of (train, test) positions, or one fold label a row
        A number of folds gives random ones, balanced over the arms; with fewer subjects than
        that, each is its own fold. The user's own folds must hold out each row exactly once.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> trial = as_trial(np.arange(6.0)[:, None], [3, 1, 4, 1, 5, 9], list("aaabbb"))
    >>> folds = make_folds(trial, 3, random_state=0)
    >>> sorted(folds[trial.arm == 0].tolist())
    [0, 1, 2]
    """
    if not isinstance(cv, Integral):
        return _own_folds(trial, cv)
    if int(cv) < 2:
        raise InputError(f"cv must be at least 2 folds, but is {cv}.")
    unit, order, rarest_arm = _shuffled_units(trial, random_state)
    if len(order) < 2:
        raise InputError("All rows belong to one subject, so there is nothing to hold out.")
    order = order[np.argsort(rarest_arm[order], kind="stable")]
    fold = np.empty(len(order), dtype=np.intp)
    fold[order] = np.arange(len(order)) % int(cv)
    return fold[unit]


def shuffled_rows(trial: Trial, random_state: Any = None) -> Ints:
    """Return the rows in a random order that does not depend on the order they came in.

    Give a learner that draws at random its rows in this order. Its start is a random subsample.
    """
    order = np.argsort(_row_keys(trial)[0] * trial.weight)
    return as_generator(random_state).permutation(order)


def shuffled_subjects(trial: Trial, random_state: Any = None) -> Ints:
    """Return for each row its subject's place in a random order, for resampling subjects."""
    unit, order, _ = _shuffled_units(trial, random_state)
    return np.argsort(order)[unit]


def as_generator(random_state: Any) -> np.random.Generator:
    """Accept a seed, None, a ``Generator`` or scikit-learn's ``RandomState``."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be None or a whole number from 0, but is {random_state!r}."
        ) from error


def _shuffled_units(trial: Trial, random_state: Any) -> tuple[Ints, Ints, np.ndarray]:
    """Each row's unit (its subject, or itself), the units shuffled, and each one's rarest arm."""
    key, arm = _row_keys(trial)
    unit = np.arange(len(trial)) if trial.subject is None else trial.subject
    order = as_generator(random_state).permutation(
        np.argsort(np.bincount(unit, key * trial.weight))
    )
    rarest_arm = np.full(len(order), trial.n_arms, dtype=np.int16)
    np.minimum.at(rarest_arm, unit, arm.astype(np.int16))
    return unit, order, rarest_arm


def _row_keys(trial: Trial) -> tuple[Floats, Ints]:
    """A number that only identical rows share, and arm codes from rarest to commonest.

    Weighted sums of such numbers identify an arm or a subject by its rows, without its label.
    """
    columns = [trial.y, *trial.X.T, *([] if trial.propensity is None else [trial.propensity])]
    rank = _lexical_ranks(columns, len(trial))
    contents = np.bincount(trial.arm, _scatter(rank) * trial.weight, trial.n_arms)
    sizes = np.round(trial.arm_sizes / trial.weight.sum(), 10)
    arm = np.argsort(np.lexsort((contents, sizes)))[trial.arm]
    return _scatter(rank * trial.n_arms + arm), arm


def _lexical_ranks(columns: Iterable[Floats], n: int) -> Ints:
    """Rank rows by the first column, ties by the next, and so on. Only ties are sorted again."""
    rank = np.zeros(n, dtype=np.intp)
    tied = np.arange(n)
    for column in columns:
        if len(tied) == 0:
            break
        within = _ranks(column[tied], resolution=1e-9 * np.ptp(column))
        rank *= within.max() + 1
        rank[tied] += within
        _, rank, counts = np.unique(rank, return_inverse=True, return_counts=True)
        tied = np.flatnonzero(counts[rank] > 1)
    return rank


def _ranks(values: Floats, resolution: float) -> Ints:
    """Dense ranks. Near ties are ties: 0.1 + 0.2 exceeds 0.3 in one unit and not in another."""
    order = np.argsort(values)
    rank = np.zeros(len(values), dtype=np.intp)
    rank[order[1:]] = np.cumsum(np.diff(values[order]) > resolution)
    return rank


def _scatter(integers: Ints) -> Floats:
    """Map integers to erratic numbers in [1, 2), by the SplitMix64 mixing function."""
    bits = integers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(1 + (bits ^ (bits >> np.uint64(31))) / 2.0**64, dtype=float)


def _own_folds(trial: Trial, cv: Any) -> Ints:
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            "cv must be a number of folds, a scikit-learn splitter, a list of (train, test) "
            f"positions or one fold label a row, but is {cv!r}."
        )
    if hasattr(cv, "test_fold"):  # a PredefinedSplit counts the rows as they were given
        cv = cv.split()
    if hasattr(cv, "split"):
        try:
            splits = list(cv.split(trial.X, trial.arm, trial.subject))
        except ValueError as error:
            raise InputError(f"cv cannot split these data: {error}") from error
        labels: np.ndarray = _fold_labels(splits, len(trial))
    elif (items := list(cv)) and isinstance(items[0], tuple | list):
        labels = _fold_labels(items, trial.n_given)[trial.rows]
    else:
        labels = as_column(items, "cv", trial.n_given)[trial.rows]
    names, folds = encode_labels(labels, "cv")
    if len(names) < 2:
        raise InputError("cv must have at least 2 folds.")
    if trial.subject is not None:
        spans = np.bincount(np.unique(trial.subject * len(names) + folds) // len(names))
        if split := np.count_nonzero(spans > 1):
            raise InputError(
                f"cv puts the rows of {split:,} subjects in different folds, which would leak. "
                "Use a number of folds, or a splitter such as GroupKFold."
            )
    return folds


def _fold_labels(splits: list[Any], n: int) -> Ints:
    folds, times_held_out = np.zeros(n, dtype=np.intp), np.zeros(n, dtype=np.intp)
    for k, split in enumerate(splits):
        try:
            train, test = (np.arange(n)[np.asarray(part)] for part in split)
        except (IndexError, ValueError) as error:
            raise InputError(f"Split {k} of cv is not two lists of rows below {n:,}.") from error
        if (np.bincount(np.concatenate([train, test]), minlength=n) != 1).any():
            raise InputError(f"Split {k} of cv must train on all rows that it does not hold out.")
        folds[test] = k
        times_held_out[test] += 1
    if wrong := np.count_nonzero(times_held_out != 1):
        raise InputError(f"cv must hold out each row exactly once, but does not for {wrong:,}.")
    return folds

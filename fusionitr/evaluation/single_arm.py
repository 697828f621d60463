"""The best single arm, chosen for each fold on the other folds."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.trial import Trial

_FEWEST_ROWS = 5  # for an arm to be chosen


@dataclass(frozen=True)
class SingleArms:
    """Each fold's arm, the arm that all rows choose, and every arm's value on all rows.

    Where arms are about equally good, one that was lucky in a fold is chosen for the others, so
    the folds' errors are correlated. That multiplies the variance by ``inflation``.
    """

    by_fold: Ints
    overall: int
    values: Floats
    inflation: float


def choose_single_arms(
    trial: Trial,
    folds: Ints,
    propensity: Floats,
    modelled: Floats,
    residual: Floats,
    sign: float,
    identified: Bools,
) -> SingleArms:
    """Rank the arms by mean modelled outcome plus weighted mean residual, times ``sign``.

    ``modelled`` holds, for each fold and arm, the total of the modelled outcomes. An arm that
    is not ``identified`` has no value, and is chosen only if no arm is.
    """

    def without_each_fold(sums: np.ndarray) -> Floats:  # the last row leaves nothing out
        return np.vstack([sums.sum(axis=0) - sums, sums.sum(axis=0)])

    def by_arm(values: Floats) -> Floats:
        sums = np.bincount(folds * trial.n_arms + trial.arm, values, modelled.size)
        return without_each_fold(sums.reshape(modelled.shape))

    sizes = by_arm(trial.weight)
    totals = np.where(sizes > 0, by_arm(trial.weight / propensity), 1)
    corrections = by_arm(trial.weight * residual / propensity) / totals
    values = without_each_fold(modelled) / sizes.sum(axis=1, keepdims=True) + corrections
    if identified.any():
        sizes = np.where(identified, sizes, -1)
    enough = sizes >= np.minimum(_FEWEST_ROWS, sizes.max(axis=1, keepdims=True))
    merit = np.where(enough, sign * values, -np.inf)
    *by_fold, best = merit.argmax(axis=1)

    errors = (residual - corrections[-1, trial.arm]) / propensity / totals[-1, trial.arm]
    variances = _variance_by_arm(trial, errors)
    contenders = merit[-1, best] - merit[-1] <= 2 * np.sqrt(variances[best] + variances)
    inflation = tie_inflation(min(int(contenders.sum()), 50), min(len(modelled), 50))
    return SingleArms(
        np.array(by_fold), int(best), np.where(identified, values[-1], np.nan), inflation
    )


@cache
def tie_inflation(arms: int, folds: int) -> float:
    """The variance of the cross-fitted best of equal arms, over that of one arm, by simulation.

    >>> tie_inflation(1, 5), round(tie_inflation(5, 5), 1)
    (1.0, 1.8)
    """
    if arms == 1:
        return 1.0
    errors = np.random.default_rng(0).standard_normal((20_000 // folds, folds, arms))
    chosen = (errors.sum(axis=1, keepdims=True) - errors).argmax(axis=2, keepdims=True)
    held_out = np.take_along_axis(errors, chosen, axis=2)
    return float(np.sum(held_out.sum(axis=1) ** 2) / np.sum(held_out**2))


def _variance_by_arm(trial: Trial, errors: Floats) -> np.ndarray:
    """Of each arm's total error. The rows that a subject has in one arm count once."""
    if trial.subject is None:
        return np.bincount(trial.arm, trial.weight * errors**2)
    pairs, pair = np.unique(trial.subject * trial.n_arms + trial.arm, return_inverse=True)
    return np.bincount(pairs % trial.n_arms, np.bincount(pair, trial.weight * errors) ** 2)

"""Checks of the propensities that a user gives against who was treated."""

import numpy as np
from scipy.special import gammaincinv, ndtri

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.trial import Trial, propensity_by_arm
from fusionitr.propensity.overlap import Overlap

_LEVEL = 0.002  # of each check, over all arms
_CRITICAL = -ndtri(_LEVEL / 4)
_SLACK = 1.1  # for rounded propensities, and for rows that were lost after randomisation
_ADVICE = (
    "Give each row's chance of the arm it received, which is 1/{arms} under equal randomisation, "
    "or leave propensity out to have it estimated."
)


def check_propensities(trial: Trial, received: Floats) -> None:
    """Raise if the known propensities cannot be those under which these patients were treated.

    Weighted by 1 / propensity, each arm stands for all the patients to whom it was open. If the
    rows are part of a larger trial, each stands for the same multiple of them.
    """
    arms, advice = trial.n_arms, _ADVICE.format(arms=trial.n_arms)
    if (by_arm := propensity_by_arm(received, trial.arm)) is not None and by_arm.sum() > _SLACK:
        raise InputError(
            f"propensity is too large: the chances of the {arms:,} arms add up to "
            f"{by_arm.sum():.3g}. {advice} If patients had different arms open to them, analyse "
            "them apart."
        )
    ratio = _representation(trial, received)
    if trial.propensity_table is not None and by_arm is None:
        _refuse_misplaced_columns(trial, received, trial.propensity_table)
    elif arms == 2 and by_arm is None:
        _refuse_chance_of_one_arm(trial, received, ratio)
    if not _consistent(ratio) and trial.propensity_table is None:
        ratio = ratio / np.maximum(1 - Overlap.find(trial).shares, 1e-9)
    if _consistent(ratio):
        return
    if (ratio[2] < 1).all():
        raise InputError(
            f"propensity is too large: 1 / propensity averages {ratio[1].sum():.3g}, and should be "
            f"near the {arms:,} arms. {advice}"
        )
    short, long = ratio[2].argmin(), ratio[0].argmax()
    first, second = (listed([trial.treatments[arm]]) for arm in (short, long))
    raise InputError(
        f"propensity does not agree with who was treated: the arm {first} has "
        f"{ratio[1, short]:.0%} of the patients that it implies, and {second} has "
        f"{ratio[1, long]:.0%}. {advice} If an arm opened late or closed early, add the period as "
        "a covariate, so that drift over time is not taken for its effect."
    )


def _representation(trial: Trial, received: Floats) -> Floats:
    """For each arm, its patients over those implied: a lower limit, the ratio, an upper limit.

    The limits are those of a Poisson count as large as the arm's effective number of subjects.
    The upper one allows for patients of small propensity of whom, by luck, the arm has none.
    """
    if (table := trial.propensity_table) is None:
        terms, implied = trial.weight / np.maximum(received, 1e-100), trial.weight.sum()
    else:
        terms, implied = trial.weight, np.einsum("i,ia->a", trial.weight, table)
    arm = trial.arm
    if trial.subject is not None:
        pairs, pair = np.unique(trial.subject * trial.n_arms + arm, return_inverse=True)
        arm, terms = pairs % trial.n_arms, np.asarray(np.bincount(pair, terms), dtype=float)
    total = np.bincount(arm, terms)
    size, tail = total**2 / np.bincount(arm, terms**2), _LEVEL / trial.n_arms
    fewer = np.maximum(size - 1, 1e-3)  # one row of tiny propensity proves nothing
    limits = np.array([gammaincinv(fewer, tail), size, gammaincinv(size + 1, 1 - tail)])
    limits *= total / size
    limits[2] -= np.log(tail) * terms.max()
    return np.asarray(limits / implied)


def _consistent(ratio: Floats) -> bool:
    """Whether one multiple, of 1 or more, lies within the limits of all arms."""
    return bool(max(ratio[0].max(), 1) <= _SLACK * ratio[2].min())


def _refuse_chance_of_one_arm(trial: Trial, received: Floats, ratio: Floats) -> None:
    """Of two arms, raise if the numbers fit as one arm's chance, and not as that of each row's."""
    if ratio[1].min() > 1.5:  # two arms of a larger trial, whose chances need not add up to 1
        return

    def misfit(chance: Floats, happened: np.ndarray) -> float:
        """The larger of the z statistics for the level and the slope of a calibration line."""
        tilt = chance - np.average(chance, weights=trial.weight)
        return max(abs(_z(trial, (happened - chance) * factor)) for factor in (1, tilt))

    as_given = misfit(np.where(trial.arm == 1, received, 1 - received), trial.arm == 1)
    for arm, label in enumerate(trial.treatments):
        if misfit(received, trial.arm == arm) < min(_CRITICAL, as_given - _CRITICAL):
            raise InputError(
                f"propensity looks like each row's chance of the arm {listed([label])}, but must "
                "be the chance of the arm that the row received. Give 1 - propensity in the rows "
                "of the other arm."
            )


def _refuse_misplaced_columns(trial: Trial, received: Floats, table: Floats) -> None:
    """Raise if the rows of a table predict the arms received worse than its column means do."""
    means, totals = np.einsum("i,ia->a", trial.weight, table), table.sum(axis=1)
    if _z(trial, np.log(received / totals * means.sum() / means[trial.arm])) < -_CRITICAL:
        raise InputError(
            "propensity does not agree with who was treated: patients tended to receive the arms "
            "that it calls unlikely for them. Check the order of its rows and columns; those of "
            f"an array must be {listed(trial.treatments)}."
        )


def _z(trial: Trial, terms: Floats) -> float:
    """The weighted sum of the terms over its standard error, were their expectation 0."""
    totals = trial.weight * terms
    if trial.subject is not None:
        totals = np.asarray(np.bincount(trial.subject, totals), dtype=float)
    return float(totals.sum() / (np.linalg.norm(totals) + 1e-9))

"""Censored times and counts: their events, their exposures, and how far follow-up reaches."""

from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.inputs.covariates import as_numbers, listed, refuse_gaps
from fusionitr.inputs.labels import encode_labels, rows_by_arm

_FOLLOWED = 0.9  # the quantile of the times beyond which too few patients are left
_LEAST_ROWS = 10  # an arm with fewer does not shorten the horizon


def as_events(values: Any, time: Floats) -> Bools:
    """Check which times ended in the event. Any coding but 0 and 1 is refused, not guessed."""
    found, codes = encode_labels(values, "event")
    if any(value not in (0, 1) for value in found):
        raise InputError(
            f"event must be 1 or True for an event and 0 or False for a censored time, but holds "
            f"{listed(found)}. Say which value is the event, as in event=status == {found[-1]!r}."
        )
    if not any(found):
        raise InputError("All times are censored: with no event, the arms cannot be compared.")
    _refuse_negative(time, "a follow-up time")
    return np.array(found, dtype=bool)[codes]


def as_exposures(values: Any, count: Floats) -> Floats:
    """Check the exposures of counts."""
    exposure = as_numbers(values, "exposure")
    refuse_gaps({"exposure": int(np.count_nonzero(~np.isfinite(exposure)))})
    if wrong := np.count_nonzero(exposure <= 0):
        raise InputError(f"exposure must be above 0, but is not in {wrong:,} rows.")
    _refuse_negative(count, "a count")
    return exposure


def default_horizon(trial: Any) -> float:
    """The time up to which survival is averaged, unless the user says.

    It is the earliest at which only a tenth of the patients are still followed, in the whole
    trial or in an arm whose follow-up then ends by censoring, rounded down to two digits.
    """

    def reach(rows: Any) -> float:
        time, weight = trial.y[rows], trial.weight[rows]
        return float(np.quantile(time, _FOLLOWED, weights=weight, method="inverted_cdf"))

    horizon = reach(slice(None))
    for rows in rows_by_arm(trial.arm, trial.n_arms):
        if trial.weight[rows].sum() >= _LEAST_ROWS:
            last = reach(rows)
            if not trial.event[rows][trial.y[rows] >= last].all():
                horizon = min(horizon, last)
    if horizon <= 0:
        raise InputError("Nine in ten follow-up times are 0, so there is no survival to compare.")
    digits = 1 - int(np.floor(np.log10(horizon)))
    return round(float(np.floor(horizon * 10.0**digits + 1e-9) / 10.0**digits), digits)


def _refuse_negative(y: Floats, what: str) -> None:
    if wrong := np.count_nonzero(y < 0):
        raise InputError(f"y is {what}, but is negative in {wrong:,} rows.")

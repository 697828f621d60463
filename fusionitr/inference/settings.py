"""Checks of what the functions of this package are given."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.trial import Trial, as_trial


def check_between(value: Any, name: str, high: float = np.inf) -> None:
    """Raise unless the value is a number above 0 and below ``high``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < high:
        below = f" and below {high:g}" if high < np.inf else ""
        raise InputError(f"{name} must be a number above 0{below}, but is {value!r}.")


def fitted_trial(model: Any, X: Any, *columns: Any, **outcome: Any) -> Trial:
    """The data, read as the model read its own. They must have the same arms."""
    encoder = model.rule_.encoder
    missing = "impute" if encoder.fill else "raise"
    trial = as_trial(encoder.select(X), *columns, **outcome, missing=missing)
    if trial.treatments != model.treatments_:
        arms = f"{listed(model.treatments_)}, but the data have {listed(trial.treatments)}"
        raise InputError(f"The model was fitted to the arms {arms}.")
    return trial


def position(control: Any, treatments: list[Any]) -> int:
    """Where the control stands among the arms. ``"1"`` names the arm ``1``."""
    names = [str(label) for label in treatments]
    if control in treatments:
        return treatments.index(control)
    if str(control) not in names:
        raise InputError(f"The control is {control!r}, but the arms are {listed(treatments)}.")
    return names.index(str(control))


def arm_index(treatments: list[Any]) -> pd.Index:
    """The arms, as the labels of a table."""
    return pd.Index(treatments, name="treatment", tupleize_cols=False)

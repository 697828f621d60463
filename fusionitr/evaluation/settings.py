"""Options of an evaluation that are read from the model, unless the caller states them."""

from copy import deepcopy
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from fusionitr.errors import InputError
from fusionitr.inputs.learners import final_step
from fusionitr.inputs.trial import Trial


def _setting(model: Any, name: str) -> Any:
    if isinstance(model, pd.Series | pd.DataFrame):
        return None
    return getattr(final_step(model)[0], name, None)


def missing_of(model: Any, missing: str | None) -> str:
    """Gaps are filled if the model, a saved rule, or an imputer in a pipeline fills them."""
    if missing is not None:
        return missing
    fills = _setting(model, "missing") == "impute" or getattr(_setting(model, "encoder"), "fill", 0)
    nested = model.get_params() if isinstance(model, BaseEstimator) else {}
    return (
        "impute" if fills or any(name.endswith("__missing_values") for name in nested) else "raise"
    )


def horizon_of(model: Any, horizon: float | None, trial: Trial) -> float | None:
    """A model of censored times must not be judged as if its data were complete."""
    own = _setting(model, "horizon") or _setting(model, "horizon_")
    if own is not None and trial.event is None:
        raise InputError(
            "The model is of censored times, so its value needs event=. If no time is censored, "
            "give True for every row."
        )
    return own if horizon is None else horizon


def seed_of(model: Any, random_state: Any) -> Any:
    """A model's generator is copied, since drawing from it would change the model."""
    return deepcopy(_setting(model, "random_state")) if random_state is None else random_state


def sign_of(model: Any, smaller_is_better: bool | None) -> float:
    """-1 if smaller outcomes are better, and otherwise 1."""
    own = _setting(model, "smaller_is_better")
    if smaller_is_better not in (None, True, False):
        raise InputError(f"smaller_is_better must be True or False, but is {smaller_is_better!r}.")
    if len(stated := {smaller_is_better, own} - {None}) > 1:
        raise InputError(
            f"smaller_is_better is {smaller_is_better} here but {own} in the model. Set it in the "
            "model alone."
        )
    return -1.0 if any(stated) else 1.0

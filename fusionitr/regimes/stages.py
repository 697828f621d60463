"""The data of a trial with several stages: one row a patient, at every stage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import as_numbers, as_table
from fusionitr.inputs.trial import as_column, as_frequencies, check_indexes
from fusionitr.regimes.rules import stage_name, within


@dataclass(frozen=True, eq=False)
class Stage:
    """One decision. A patient who did not face it has weight 0, so a fit never reads that row."""

    name: str
    X: Any
    reward: Floats
    treatment: np.ndarray
    propensity: Any
    subject: Any
    weight: Floats

    def data(self, y: Floats) -> tuple[Any, ...]:
        """The arguments of an estimator's ``fit``, and of ``as_trial``, with this outcome."""
        return self.X, y, self.treatment, self.propensity, self.subject, self.weight


def as_stages(
    count: int, X: Any, y: Any, treatment: Any, propensity: Any, subject: Any, sample_weight: Any
) -> list[Stage]:
    """Check the arguments of :meth:`Regime.fit`. A final outcome is the last stage's reward."""
    propensity = [None] * count if propensity is None else propensity
    for name, values in {"X": X, "treatment": treatment, "propensity": propensity}.items():
        _check_list(values, name, count)
    n = len(as_table(X[0]))
    is_final = not (isinstance(y, list | tuple) and len(y) and np.ndim(y[0]) > 0)
    rewards = [*[np.zeros(n)] * (count - 1), y] if is_final else y
    _check_list(rewards, "y, unless it is the final outcome,", count)
    weight = None if sample_weight is None else as_column(sample_weight, "sample_weight", n)
    weight = as_frequencies(weight, n)

    stages = []
    for k, (history, reward, arm, chance) in enumerate(
        zip(X, rewards, treatment, propensity, strict=True)
    ):
        with within(name := stage_name(k, count)):
            if (rows := len(as_table(history))) != n:
                raise InputError(
                    f"X has {rows:,} rows, but the first stage has {n:,}. Keep a row for every "
                    "patient, and leave the treatment missing for those who got none."
                )
            given = {"X": history, "y": reward, "treatment": arm, "sample_weight": sample_weight}
            check_indexes(**{"the first X": X[0]} | given)
            reward = as_numbers(as_column(reward, "y", n), "y")
            if gaps := np.count_nonzero(~np.isfinite(reward[weight > 0])):
                raise InputError(
                    f"y is missing or infinite in {gaps:,} rows. Every patient needs it, treated "
                    "at this stage or not; a stage that added nothing has the outcome 0."
                )
            arm = as_column(arm, "treatment", n)
            faced = weight if k == 0 else weight * ~pd.isna(arm)
            if not faced.any():
                raise InputError("No patient has a treatment.")
            stages.append(Stage(name, history, reward, arm, chance, subject, faced))
    return stages


def _check_list(values: Any, name: str, count: int) -> None:
    if not (isinstance(values, list | tuple) and len(values) == count):
        raise InputError(f"{name} must be a list with an entry for each of the {count} stages.")

"""A rule's advice, judged against true means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.learners import advise


@dataclass(frozen=True)
class Score:
    """How a rule does on new patients, computed from their true means.

    ``regret`` is the oracle's value less the rule's, and ``misclassification`` the share of
    patients who are not given one of their best arms.
    """

    value: float
    regret: float
    misclassification: float

    @classmethod
    def of(
        cls, means: Floats, arm: Ints, weight: Floats | None = None, smaller_is_better: bool = False
    ) -> "Score":
        """Score the arms, by position, that patients with these (n, M) means are given."""
        received = means[np.arange(len(means)), arm]
        regret = np.abs(received - (np.min if smaller_is_better else np.max)(means, axis=1))
        return cls(*np.average([received, regret, regret > 1e-9], 1, weight).tolist())


def advice_of(rule: Any, X: pd.DataFrame) -> np.ndarray:
    """The arms that a fitted model, or a function of the table, gives these patients."""
    return np.asarray(advise(rule, X) if hasattr(rule, "predict") else rule(X))

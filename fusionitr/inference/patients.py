"""How sure the averaging model is about one patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inference.settings import arm_index, check_between, position
from fusionitr.inputs.covariates import as_table
from fusionitr.inputs.learners import unwrap

_CHUNK = 20_000  # patients times arms whose draws are held at once


@dataclass(frozen=True, eq=False, repr=False)
class PatientEffects:
    """The result of :func:`patient_effects`. Each table has a row a patient.

    Attributes
    ----------
    effect, lower, upper : DataFrame
        A column an arm: its predicted effect, and the limits of its posterior interval.
    recommended : Series
        The arm that the rule gives.
    near_best : Series or None
        The probability that this arm is within the margin of the patient's best.
    """

    effect: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    recommended: pd.Series
    near_best: pd.Series | None

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def to_frame(self) -> pd.DataFrame:
        """One table: ``recommended``, ``near_best``, then ``effect_A``, ``lower_A`` and so on."""
        columns = {"recommended": self.recommended, "near_best": self.near_best}
        for k, arm in enumerate(self.effect.columns):
            for name in ("effect", "lower", "upper"):
                columns[f"{name}_{arm}"] = getattr(self, name).iloc[:, k]
        given = {name: values.to_numpy() for name, values in columns.items() if values is not None}
        return pd.DataFrame(given, self.effect.index)


def patient_effects(
    model: Any,
    X: Any,
    costs: Any = None,
    eligible: Any = None,
    *,
    margin: float | None = None,
    control: Any = None,
    level: float = 0.95,
    extrapolate: bool = False,
) -> PatientEffects:
    """Each arm's effect on each patient, with an interval from the model's posterior draws.

    The intervals are Bayesian: they cover at about the stated rate on average over patients and
    arms, and not for every patient.

    Parameters
    ----------
    model : fitted SCAF, a pipeline that ends in one, or a Rule
        Of the averaging model; the path method has no posterior.
    X, costs, eligible, extrapolate
        As in :meth:`Rule.predict`.
    margin : float, optional
        On the outcome's scale. The best arm is the best of those allowed, net of costs.
    control : label, optional
        Effects are measured from this arm. By default they are from the mean over the arms.

    Examples
    --------
    >>> from fusionitr import SCAF
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 600, random_state=0)
    >>> model = SCAF(random_state=0).fit(**data.arguments)
    >>> found = patient_effects(model, data.X, margin=0.5)
    >>> bool(found.near_best.mean() > 0.95)
    True
    """
    index, (model, X) = as_table(X).index, unwrap(model, X)
    rule = getattr(model, "rule_", model)
    if not hasattr(rule, "effect_draws"):
        raise InputError(f"patient_effects needs a fitted SCAF or a Rule, and got {model!r}.")
    check_between(level, "level", 1)
    if margin is not None:
        check_between(margin, "margin")
    origin = None if control is None else position(control, rule.treatments)
    table, arms = as_table(X), arm_index(rule.treatments)
    advice = rule.predict(X, costs, eligible, extrapolate=extrapolate)
    given, effect = arms.get_indexer(advice), rule.effects(X)
    sign = -1.0 if rule.smaller_is_better else 1.0
    offset = rule.gains(X, costs, eligible, extrapolate=True) - sign * effect  # costs and bars

    limits, near = np.empty((2, *effect.shape)), np.empty(len(effect))
    step = max(_CHUNK // len(arms), 1)
    for start in range(0, len(table), step):
        rows = slice(start, start + step)
        draws = rule.effect_draws(table.iloc[rows])
        if margin is not None:
            gains = sign * draws + offset[rows]
            ours = gains[:, np.arange(gains.shape[1]), given[rows]]
            near[rows] = np.mean(gains.max(axis=2) - ours <= margin, axis=0)
        if origin is not None:
            draws = draws - draws[..., [origin]]
        limits[:, rows] = np.quantile(
            draws, [(1 - level) / 2, (1 + level) / 2], 0, method="weibull"
        )
    if origin is not None:
        effect = effect - effect[:, [origin]]
    effect, lower, upper = (pd.DataFrame(v, index, arms) for v in (effect, *limits))
    near_best = None if margin is None else pd.Series(near, index, name="near_best")
    recommended = pd.Series(advice, index, name="recommended")
    return PatientEffects(effect, lower, upper, recommended, near_best)

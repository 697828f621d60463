"""From a table of gains and some limits to each patient's arm and each limit's shadow price."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.capacity.limits import Limit, charges, chosen, read_limits, unmet
from fusionitr.capacity.nested import Nested
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Assignment:
    """The best arms for a set of patients under some limits.

    Attributes
    ----------
    treatment : (n,) array
        Each patient's arm.
    value, unlimited_value : float
        The mean net gain, and what it would be without the limits.
    limits : data frame
        Each ``limit``, its ``capacity``, how much is ``used``, and its ``shadow_price``: what one
        more place, or one more unit of the budget, would add to the patients' total gain.
    shadow_costs : dict by arm, or (n, M) data frame if prices differ between patients
        The shadow prices that each arm pays. With these added to ``costs``, patients who come one
        at a time choose as they were assigned here, unless they are tied at the margin.
    gap : float
        No assignment has a value above ``value + gap``. It is 0, up to rounding, unless there is
        a budget or groups partly overlap.
    """

    treatment: np.ndarray
    value: float
    unlimited_value: float
    limits: pd.DataFrame
    shadow_costs: dict[Any, float] | pd.DataFrame
    gap: float

    def __repr__(self) -> str:
        within = f", within {self.gap:.2g} of the best" * (self.gap > 0)
        formats = dict.fromkeys(["capacity", "used"], "{:,.10g}".format)
        table = self.limits.to_string(index=False, formatters=formats, float_format="%.4g")
        return (
            f"Assignment of {len(self.treatment):,} patients: mean gain {self.value:.4g}{within}; "
            f"{self.unlimited_value:.4g} without limits" + f"\n{table}" * (len(self.limits) > 0)
        )


def assign(
    gains: Any,
    treatments: Sequence[Any],
    capacity: Any = None,
    *,
    budget: float | None = None,
    prices: Any = None,
    method: str = "auto",
) -> Assignment:
    """Give each patient one arm, to maximise the sum of the gains within the limits.

    :mod:`fusionitr.capacity.program` states the problem. A fitted model's ``assign`` and
    ``predict`` call this with its own gains.

    Parameters
    ----------
    gains : (n, M) array
        Larger is better; ``-inf`` where an arm is not allowed. Ties go to the earlier column.
    treatments
        The labels of the columns.
    capacity : dict
        The most patients for an arm, or for a tuple of arms together.
    budget, prices
        The most that may be spent, and the (M,) or (n, M) prices of the arms.
    method : "auto" or "program"
        "program" solves the cvxpy program as it stands, which is slow.

    Examples
    --------
    >>> result = assign([[0, 3], [0, 1], [0, 2]], ["usual", "new"], {"new": 1})
    >>> result.treatment.tolist(), result.shadow_costs
    (['new', 'usual', 'usual'], {'usual': 0.0, 'new': 2.0})
    """
    if method not in ("auto", "program"):
        raise InputError(f"There is no method {method!r}; choose from auto, program.")
    labels = pd.Index(list(treatments), tupleize_cols=False)
    gains = _checked(gains, len(labels))
    limits = read_limits(labels.tolist(), len(gains), capacity, budget, prices)

    best = gains.max(axis=1, keepdims=True)
    regret = gains - best
    unit = 2.0 ** np.frexp(regret.min(where=np.isfinite(regret), initial=0))[1]  # scales exactly
    solve = _reference if method == "program" and len(gains) else _solve
    arm, shadow, is_exact = solve(regret / unit, limits)
    shadow = shadow * unit + 0.0

    costs = charges(limits, shadow) + np.zeros(len(labels))
    sizes, n = np.array([limit.size for limit in limits]), len(gains) or np.nan
    value = chosen(gains, arm).sum() / n
    bound = ((gains - costs).max(axis=1).sum() + shadow @ sizes) / n  # weak duality
    table = {
        "limit": [limit.name for limit in limits],
        "capacity": sizes,
        "used": [limit.used(arm).sum() for limit in limits],
        "shadow_price": shadow,
    }
    shadow_costs = pd.DataFrame(costs, columns=labels)
    return Assignment(
        treatment=labels.to_numpy()[arm],
        value=float(value),
        unlimited_value=float(best.sum() / n),
        limits=pd.DataFrame(table),
        shadow_costs=shadow_costs.iloc[0].to_dict() if len(costs) == 1 else shadow_costs,
        gap=0.0 if is_exact else max(float(bound - value), 0.0),
    )


def _solve(gains: Floats, limits: list[Limit]) -> tuple[Ints, Floats, bool]:
    """The arms, the shadow prices, and whether the arms are known to be the best."""
    nested = Nested(limits, gains.shape[1])
    arm, prices = nested.solve(gains)
    is_exact = all(limit.used(arm).sum() <= limit.size for limit in nested.others)
    if is_exact:
        prices = np.r_[prices, np.zeros(len(nested.others))]
    else:
        from fusionitr.capacity.pricing import solve_priced

        arm, prices = solve_priced(gains, nested)
    price_of = dict(zip(nested.limits + nested.others, prices, strict=True))
    return arm, np.array([price_of[limit] for limit in limits]), is_exact


def _reference(gains: Floats, limits: list[Limit]) -> tuple[Ints, Floats, bool]:
    from fusionitr.capacity.program import best_arms, dual_prices

    if (arm := best_arms(gains, limits)) is None:
        raise unmet(limits)
    return arm, dual_prices(gains, limits), False


def _checked(gains: Any, arms: int) -> Floats:
    gains = np.asarray(gains, dtype=float)
    if gains.ndim != 2 or gains.shape[1] != arms or not arms:
        raise InputError(f"gains must have a row a patient and {arms} columns, not {gains.shape}.")
    if not np.isfinite(gains.max(axis=1)).all():
        raise InputError("gains must be finite or -inf, and finite for some arm of each patient.")
    return gains

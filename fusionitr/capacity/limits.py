"""Capacities and a budget, checked and put in one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.limits import MAX_ARMS
from fusionitr.inputs.positions import positions


@dataclass(frozen=True, eq=False)
class Limit:
    """The sum over patients i of ``use[i, arm[i]]`` may be at most ``size``.

    ``use`` is (n, M), or (1, M) if it is the same for everyone. A capacity names its ``arms``,
    which use 1 each; the budget has none.
    """

    name: str
    use: Floats
    size: float
    arms: frozenset[int] = frozenset()

    def used(self, arm: Ints) -> Floats:
        """What each patient takes."""
        return chosen(self.use, arm)

    def __str__(self) -> str:
        if self.arms:
            return f"the capacity of {self.size:,.0f} for {self.name}"
        return f"the budget of {self.size:,.10g}"


def chosen(table: np.ndarray, arm: Ints) -> np.ndarray:
    """Each patient's entry of an (n, M) or (1, M) table."""
    return np.take_along_axis(table, arm[:, None], axis=1)[:, 0]


def charges(limits: Sequence[Limit], prices: Floats) -> Floats:
    """What each arm costs, as a (1, M) or (n, M) table, if the limits have these prices."""
    each = (price * limit.use for limit, price in zip(limits, prices, strict=True))
    return sum(each, np.zeros((1, 1)))


def read_limits(
    treatments: list[Any], patients: int, capacity: Any, budget: Any, prices: Any
) -> list[Limit]:
    """The capacities in the order given, and then the budget."""
    if not (capacity is None or isinstance(capacity, Mapping | pd.Series)):
        raise InputError("capacity must be a dict, such as {'A': 50, ('B', 'C'): 80}.")
    given = [] if capacity is None else list(capacity.items())
    if len(given) > 2 * MAX_ARMS:
        raise InputError(f"There are {len(given):,} capacities; the limit is {2 * MAX_ARMS:,}.")
    limits = [_capacity(key, size, treatments) for key, size in given]
    if budget is not None or prices is not None:
        limits.append(_budget(budget, prices, (patients, len(treatments))))
    return limits


def _capacity(key: Any, size: Any, treatments: list[Any]) -> Limit:
    is_group = isinstance(key, tuple | frozenset) and key not in treatments
    arms = np.unique(positions(list(key) if is_group else [key], treatments, "capacity"))
    if not len(arms):
        raise InputError("capacity has a group with no arms.")
    name = ", ".join(sorted(str(treatments[arm]) for arm in arms))
    if not (isinstance(size, Real) and float(size) >= 0 and float(size).is_integer()):
        raise InputError(
            f"The capacity for {name} must be a whole number of patients, 0 or more, not {size!r}."
        )
    use = np.isin(np.arange(len(treatments)), arms)[None].astype(float)
    return Limit(name, use, float(size), frozenset(arms.tolist()))


def _budget(budget: Any, prices: Any, shape: tuple[int, int]) -> Limit:
    if budget is None or prices is None:
        raise InputError(
            "A budget needs prices, which say what each arm takes from it, and prices need a "
            "budget. costs are different: they are in units of the outcome, and are subtracted."
        )
    if not (isinstance(budget, Real) and 0 <= float(budget) < np.inf):
        raise InputError(f"budget must be a finite number, 0 or more, not {budget!r}.")
    use = np.atleast_2d(np.asarray(prices, dtype=float))
    if use.shape not in (shape, (1, shape[1])):
        raise InputError(f"prices has shape {use.shape}, but (patients, arms) is {shape}.")
    if not (np.isfinite(use) & (use >= 0)).all():
        raise InputError("prices must be finite and not negative.")
    return Limit("budget", use, float(budget))


def unmet(limits: Sequence[Limit], reason: str = "") -> InputError:
    """The error for limits that no assignment keeps."""
    words = " and ".join(map(str, limits)) if len(limits) < 5 else f"the limits on {_names(limits)}"
    return InputError(f"No assignment of every patient to an eligible arm keeps {words}{reason}.")


def _names(limits: Sequence[Limit]) -> str:
    return listed([limit.name for limit in limits])

"""Penalties along ladders of doses: trend filtering, and a monotone response."""

import copy
from collections.abc import Collection, Mapping, Sequence, Set
from numbers import Real
from typing import Any, Self

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from fusionitr.errors import InputError
from fusionitr.inputs.covariates import listed
from fusionitr.penalties.base import Penalty


class Ladders(Penalty):
    """A penalty on differences between neighbouring doses. See :class:`Trend` for ``doses``."""

    def __init__(self, doses: Any = None) -> None:
        self.doses = doses
        self.ladders = None if doses is None else _as_ladders(doses)
        self.arms: list[Any] | None = None

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        if self.arms == list(treatments):
            return self
        bound = copy.copy(self)
        bound.arms = list(treatments)
        bound.differences(len(treatments), 0)
        return bound

    def differences(self, n_arms: int, order: int) -> sparse.csr_array:
        """The matrix of differences that are 0 on each polynomial of this order in the dose."""
        row = {arm: i for i, arm in enumerate(self.arms or range(n_arms))}
        if self.ladders is None and not all(isinstance(arm, Real) for arm in row):
            raise InputError(
                f"The arms {listed(list(row))} are not numbers, so their order is unknown. Give "
                f"it, as in {type(self).__name__}(['low', 'medium', 'high'])."
            )
        ladders = self.ladders or _as_ladders({arm: arm for arm in row})
        if lost := [arm for arm in row if not any(arm in ladder for ladder in ladders)]:
            raise InputError(
                f"The arms {listed(lost)} have no dose. To leave an arm free, give it a ladder of "
                "its own."
            )
        blocks, units = [], sparse.eye_array(n_arms, format="csr")
        for ladder in ladders:
            arms = [arm for arm in ladder if arm in row]
            block, dose = units[[row[arm] for arm in arms]], np.array([ladder[a] for a in arms])
            for k in range(min(order + 1, len(arms))):
                if k:  # a divided difference, with the mean step as the unit of dose
                    block = (
                        sparse.diags_array(k * np.diff(dose).mean() / (dose[k:] - dose[:-k]))
                        @ block
                    )
                block = block[1:] - block[:-1]
            blocks.append(block)
        return sparse.vstack(blocks, format="csr")


class Trend(Ladders):
    """Trend filtering: ``P(B) = sum over j of |(D B)[j]|``, for differences ``D`` along the doses.

    Each coefficient becomes a piecewise polynomial in the dose, with few knots (Tibshirani, 2014).

    Parameters
    ----------
    doses : optional
        A list of the arms in order, equally spaced; or a mapping from arm to dose; or a list of
        those, one for each drug, which may share a placebo. By default the labels are the doses.
    order : int
        0 for steps, 1 for broken lines, 2 for quadratic pieces.
    norm : 1 or 2
        Under the l2 norm, all columns have the same knots.

    Examples
    --------
    >>> trend = Trend({"low": 10, "mid": 20, "high": 40}).bind(["high", "low", "mid"], ["x"])
    >>> trend.value(np.array([[4.0], [1.0], [2.0]])), trend.value(np.array([[2.0], [1.0], [2.0]]))
    (0.0, 1.5)
    """

    def __init__(self, doses: Any = None, order: int = 1, norm: int = 1) -> None:
        if order not in (0, 1, 2, 3) or norm not in (1, 2):
            raise InputError(f"order must be 0 to 3, and norm 1 or 2, not {order!r} and {norm!r}.")
        super().__init__(doses)
        self.order, self.norm = int(order), int(norm)

    def expression(self, coef: cp.Expression) -> cp.Expression:
        bends = self.differences(coef.shape[0], self.order)
        return cp.sum(cp.norm(bends @ coef, self.norm, axis=1)) if bends.shape[0] else 0.0


class Monotone(Ladders):
    """``P(B) = sum over neighbouring doses of |B[higher] - B[lower]|_1``, if no step goes down.

    The order is a constraint, which holds at every lambda; at 0 the fit is isotonic regression.

    Parameters
    ----------
    doses : optional
        As for :class:`Trend`. Only their order matters.
    increasing : bool
        False forbids steps up.
    columns : "first" or "all"
        Those that must be in order. Inside ``SCAF`` the first is the average patient's effect.

    Examples
    --------
    >>> Monotone().prox(np.array([[0.0], [3.0], [1.0]]), 0.5).round(9)
    array([[0.5 ],
           [1.75],
           [1.75]])
    """

    def __init__(self, doses: Any = None, increasing: bool = True, columns: str = "first") -> None:
        if increasing not in (True, False) or columns not in ("first", "all"):
            raise InputError(
                "increasing must be True or False, and columns 'first' or 'all', not "
                f"{increasing!r} and {columns!r}."
            )
        super().__init__(doses)
        self.increasing, self.columns = bool(increasing), columns

    def expression(self, coef: cp.Expression) -> cp.Expression:
        if not (neighbours := self.differences(coef.shape[0], 0)).shape[0]:
            return 0.0
        steps = neighbours @ coef if self.increasing else -neighbours @ coef
        ordered = steps if self.columns == "all" else steps[:, 0]
        return cp.sum(cp.norm1(steps, axis=1)) + cp.transforms.indicator([ordered >= 0])


def _as_ladders(doses: Any) -> list[dict[Any, float]]:
    """Each ladder as a mapping from arm to dose, in order of dose."""
    if isinstance(doses, str | Set) or not isinstance(doses, Collection) or not len(doses):
        raise InputError(f"doses must list the arms in order, or map them to doses, not {doses!r}.")
    if isinstance(doses, Mapping | pd.Series):
        pairs = list(doses.items())
    elif all(isinstance(part, list | range | Mapping | pd.Series | np.ndarray) for part in doses):
        return [ladder for part in doses for ladder in _as_ladders(part)]
    else:
        pairs = [(arm, i) for i, arm in enumerate(doses)]
    if not all(isinstance(dose, Real) and np.isfinite(float(dose)) for _, dose in pairs):
        raise InputError(f"Doses must be finite numbers, but are {listed([d for _, d in pairs])}.")
    ladder = {arm: float(dose) for arm, dose in sorted(pairs, key=lambda pair: pair[1])}
    if len(set(ladder.values())) < len(pairs):
        raise InputError(f"A ladder has an arm or a dose twice: {listed([a for a, _ in pairs])}.")
    return [ladder]

"""Costs, chances and eligibility, given for each arm or for each patient and arm."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.inputs.covariates import as_table, listed, refuse_gaps
from fusionitr.inputs.positions import positions
from fusionitr.inputs.trial import arm_table, check_indexes


def numbers_by_arm(
    values: Any, treatments: list[Any], X: Any, name: str, absent: float | None = None
) -> Floats:
    """A finite (1, M) or (n, M) table. ``absent`` stands for the arms that a dict leaves out.

    >>> numbers_by_arm({"b": 2}, ["a", "b"], [[0.0]], "costs", absent=0)
    array([[0., 2.]])
    """
    patients = len(as_table(X))
    if isinstance(values, Mapping | pd.Series):
        given = dict(values.items())
        positions(list(given), treatments, name)
        rest = {} if absent is None else {str(label): absent for label in treatments}
        cells = rest | {str(label): value for label, value in given.items()}
        if any(np.ndim(value) for value in cells.values()):
            raise InputError(f"{name} that vary by patient must be a table, a column an arm.")
        values = pd.DataFrame([cells]).map(_bool_as_number)
    elif isinstance(values, pd.DataFrame):
        check_indexes(X=X, **{name: values})
    elif np.ndim(values) == 1:
        values = [values]
    table = arm_table(values, treatments, name)
    if len(table) not in (1, patients):
        raise InputError(f"{name} has {len(table):,} rows, but X has {patients:,}.")
    refuse_gaps({name: int(np.count_nonzero(~np.isfinite(table).all(axis=1)))})
    return table


def allowed_arms(eligible: Any, treatments: list[Any], X: Any) -> Bools:
    """A (1, M) or (n, M) mask, from a list of arms or from booleans by arm."""
    if isinstance(eligible, str):
        eligible = [eligible]
    if isinstance(eligible, set | frozenset):
        eligible = list(eligible)
    tuples = isinstance(treatments[0], tuple) and isinstance(eligible, list)
    if not isinstance(eligible, Mapping) and (
        np.ndim(eligible) == 1 or (tuples and eligible[0] in treatments)
    ):
        given = pd.Series(eligible)
        if pd.api.types.infer_dtype(given) != "boolean":
            if given.duplicated().any() and given.isin([0, 1]).all():
                raise InputError("eligible lists arms. As a mask, it must hold True and False.")
            named = positions(given.tolist(), treatments, "eligible")
            eligible = np.isin(np.arange(len(treatments)), named)
    table = numbers_by_arm(eligible, treatments, X, "eligible", absent=1)
    if ((table != 0) & (table != 1)).any():
        raise InputError("eligible must be True or False for each arm.")
    if len(stranded := np.flatnonzero(~table.any(axis=1))):
        raise InputError(f"No arm is eligible in the rows at {listed(stranded.tolist())}.")
    return table.astype(bool)


def _bool_as_number(value: Any) -> Any:
    return int(value) if isinstance(value, bool | np.bool_) else value

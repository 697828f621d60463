"""Matrices of numbers that are used as given, with no encoding."""

from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import as_numbers, as_table
from fusionitr.inputs.limits import check_size


def as_matrix(values: Any, name: str, rows: int | None = None) -> tuple[Floats, list[Any]]:
    """Return the numbers, NaN where missing, and the column names or positions."""
    table = values if type(values) is np.ndarray and values.ndim == 2 else as_table(values)
    check_size(rows=table.shape[0], columns=table.shape[1])
    if rows is not None and len(table) != rows:
        raise InputError(f"{name} has {len(table):,} rows, but X has {rows:,}.")
    columns = list(getattr(table, "columns", range(table.shape[1])))
    return as_numbers(np.asarray(table), name), columns

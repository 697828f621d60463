"""A record that appears twice in a log would count as two patients, so it is refused."""

from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.identifiers import names_a_patient

RUN = 5
"""So many rows in a row do not repeat earlier ones by chance, if a column tells rows apart."""


def refuse_repeats(log: pd.DataFrame, roles: list[Any], identifier: Any = None) -> None:
    """Refuse a repeated ``identifier``; without one, look for it and for copied rows.

    ``roles`` are the columns of the subpopulation, the treatment and the outcome.
    """
    log = log.loc[:, ~log.columns.duplicated()]
    named = [name for name in log.columns.drop(roles) if names_a_patient(str(name))]
    for name in named if identifier is None else [identifier]:
        known = log[name].notna().to_numpy()
        if (again := known & log[name].duplicated().to_numpy()).any():
            raise InputError(
                f"{name!r} repeats in {again.sum():,} of the log's {len(log):,} rows, first as "
                f"{str(log[name].iloc[again.argmax()])!r}. Keep one row for each patient. If "
                "another column identifies patients, name it with --id (identifier= in Python)."
            )
    if identifier is None and not named:
        refuse_copies(log, roles)


def refuse_copies(log: pd.DataFrame, roles: list[Any]) -> None:
    """Refuse rows that equal earlier ones in every column, where chance cannot explain it.

    That is so if a column without a role numbers the rows, or if there is a run of copies although
    some column, such as a measured outcome, seldom repeats.
    """
    known = log[roles[2]].notna().to_numpy()  # pending rows are alike
    log = log.astype({name: str for name, kind in log.dtypes.items() if kind == "object"})
    copies = log.duplicated().to_numpy()
    if not copies.any() or np.count_nonzero(~copies) < 2 * RUN:
        return
    serial = [name for name in log.columns.drop(roles) if _is_serial(log[name][~copies])]
    run = np.convolve(copies & known, np.ones(RUN)).max() == RUN
    varied = log[~copies].nunique().max() > max(0.8 * np.count_nonzero(~copies), 3 * RUN)
    if serial or (run and varied):
        raise InputError(
            f"{copies.sum():,} of the log's {len(log):,} rows repeat earlier ones in every column"
            f"{f', {serial[0]!r} included' if serial else ''}; the first is patient "
            f"{copies.argmax() + 1:,}. Keep one row for each patient. If these are different "
            "patients, give each an identifier."
        )


def _is_serial(column: pd.Series) -> bool:
    """Whether the values are rising whole numbers, perhaps after a prefix, as in "R-017"."""
    numbers = column.astype(str).str.extract(r"^\D*(\d+)$")[0].astype(float)
    return bool((numbers.diff().iloc[1:] > 0).all())

"""The new patients of ``predict``: what a rule needs of their file, and what is copied from it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from fusionitr.errors import InputError
from fusionitr.files import TableFile
from fusionitr.files.names import matching_names
from fusionitr.files.trial import complete_rows, select
from fusionitr.inputs.arrays import Bools
from fusionitr.rule import Rule


@dataclass(frozen=True)
class Patients:
    """The covariates of the file's ``rows`` that are used, and the arms that each may be given."""

    X: pd.DataFrame
    eligible: pd.DataFrame | None
    rows: Bools
    notes: list[str]


def read_patients(
    table: TableFile, rule: Rule, eligible: list[tuple[Any, str]], drop_missing: bool
) -> Patients:
    """Read the rule's covariates. ``eligible`` pairs arms with the columns that allow them."""
    X = {name: _covariate(table, name, rule) for name in rule.encoder.covariates}
    table.refuse_codes(name for name in X if name not in rule.encoder.levels)
    conditions = [(arm, table.numbers(name)) for arm, name in eligible]
    needed = {name: X[name] for name in X if drop_missing or name not in rule.encoder.fill}
    needed |= {column.name: column for _, column in conditions}
    rows = complete_rows(needed, drop_missing, table.rows)
    patients, notes = pd.DataFrame(X, index=range(len(table)))[rows], []
    if dropped := len(table) - len(patients):
        notes.append(f"Dropped {dropped:,} of {len(table):,} rows with missing values.")
    if filled := patients.isna().any(axis=1).sum():
        notes.append(f"Filled in missing covariates in {filled:,} of {len(table):,} rows.")
    mask = _eligibility(conditions, rule, table, rows) if conditions else None
    return Patients(patients, mask, rows, notes)


def _covariate(table: TableFile, name: str, rule: Rule) -> pd.Series:
    """A column read as it was at the fit, whatever its few new values look like."""
    if name not in rule.encoder.levels:
        return table.numbers(name)
    levels = rule.encoder.levels[name]
    spelt = {str(level).removesuffix(".0"): level for level in levels}
    spelt |= {str(level): level for level in levels}
    text = table.text(name)
    return text.map({cell: spelt.get(cell, cell) for cell in text.dropna().unique()})


def _eligibility(
    conditions: list[tuple[Any, pd.Series]], rule: Rule, table: TableFile, rows: Bools
) -> pd.DataFrame:
    """Patients by arms: whether all of the arm's conditions hold."""
    mask = pd.DataFrame(True, index=range(len(table)), columns=rule.treatments)[rows]
    for arm, column in conditions:
        if not column[rows].isin([0, 1]).all():
            raise InputError(f"{column.name!r} says who is eligible, so it must hold only 0 and 1.")
        mask[arm] &= column[rows] == 1
    if len(stranded := table.rows[rows][~mask.any(axis=1)]):
        raise InputError(f"No arm is eligible in row {stranded[0]} ({len(stranded):,} in all).")
    return mask


def copied_columns(
    table: TableFile, typed: tuple[str, ...], rule: Rule, added: list[str]
) -> pd.DataFrame:
    """The columns that tell the rows apart, as written; failing any, the rows' numbers."""
    used = {
        name for known in rule.encoder.covariates for name in matching_names(known, table.names)
    }
    names = select(table, typed) or [name for name in table.names if name not in used]
    if taken := [name for name in names if name in added]:
        raise InputError(f"There is a column {taken[0]!r} already. Name those to keep with --id.")
    return pd.DataFrame({name: table.copied(name) for name in names} or {"row": table.rows})

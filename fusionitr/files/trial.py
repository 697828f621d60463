"""A trial in a file: which column plays which part, and which columns are no covariates."""

import fnmatch
import re
import shlex
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.files.names import matching_names
from fusionitr.files.numbers import MISSING_NUMBER
from fusionitr.files.table import TableFile
from fusionitr.inputs.arrays import Bools, Ints
from fusionitr.inputs.covariates import refuse_gaps
from fusionitr.inputs.identifiers import (
    are_dates,
    are_identifiers,
    counts_days,
    names_an_identifier,
)
from fusionitr.inputs.labels import encode_treatment

_ARGUMENTS = {"outcome": "y", "weight": "sample_weight"}
_IMPUTE = " With --impute, fit fills in the covariates."
_FIXED = "the treatment fixes its value"


@dataclass(frozen=True)
class TrialFile:
    """The arguments of ``SCAF.fit``, the file's numbers of their rows, and an account of them."""

    data: dict[str, Any]
    rows: Ints
    description: str
    columns: pd.DataFrame  # the column, role and reading of each
    notes: list[str]


def read_trial(
    file: TableFile,
    roles: Mapping[str, str | pd.Series | None],
    covariates: Sequence[str] = (),
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    drop_missing: bool = False,
    impute: bool = False,
) -> TrialFile:
    """Take a trial from a table. ``roles`` gives each part's column: its name, or itself."""
    columns = {role: _read(file, role, one) for role, one in roles.items() if one is not None}
    role_of = {column.name: role for role, column in columns.items()}
    listed_too = (("covariate", name) for name in select(file, covariates, patterns=False))
    for role, name in (*((role, column.name) for role, column in columns.items()), *listed_too):
        if role_of.get(name, role) != role:
            raise InputError(f"{name!r} is the {role_of[name]}, so it cannot be the {role} too.")
    if covariates and not select(file, covariates):
        raise InputError("--covariates names no column. Leave it out to use the other columns.")
    unwanted, arm = {*role_of, *select(file, exclude)}, columns["treatment"]
    wanted = [name for name in select(file, covariates) or file.names if name not in unwanted]
    X, left_out = _covariates(file, wanted, select(file, categorical), arm, bool(covariates))
    notes = [f"Left out {name!r}: {why}." for name, why in left_out.items()]

    used = {column.name: column for column in columns.values()} | X
    needed = {name: column for name, column in used.items() if not (impute and name in X)}
    offer = not impute and any(column.hasnans for column in X.values())
    complete = complete_rows(needed, drop_missing, file.rows, _IMPUTE * offer)
    if not complete.all():
        gaps = [f"{name!r} ({n:,})" for name, c in needed.items() if (n := _gaps(c).sum())]
        lost = pd.Series(~complete).groupby(arm).agg(["sum", "size"]).itertuples()
        notes.append(
            f"Dropped {(~complete).sum():,} of {len(file):,} rows for gaps in {', '.join(gaps)}. "
            f"By arm: {'; '.join(f'{label}, {n:,} of {size:,}' for label, n, size in lost)}."
        )
    rows = slice(None) if complete.all() else complete
    data = {_ARGUMENTS.get(role, role): column[rows] for role, column in columns.items()}
    data["X"] = pd.DataFrame(X, index=arm.index, copy=False)[rows]
    encode_treatment(data["treatment"], f"the column {arm.name!r}")
    notes += [note for name, c in used.items() for note in doubts(name, c[rows])]
    role_of |= dict.fromkeys(X, "covariate")
    account = [(name, role, file.readings[name]) for name, role in role_of.items()]
    account += [(n, "not used", left_out.get(n, "")) for n in file.names if n not in role_of]
    table = pd.DataFrame(account, columns=["column", "role", "reading"])
    return TrialFile(data, file.rows[complete], str(file), table, notes)


def select(file: TableFile, typed: Sequence[str], patterns: bool = True) -> list[str]:
    """The columns that lists such as ``age,sex`` and patterns such as ``gene_*`` name."""
    found: list[str] = []
    for item in typed:
        parts = [item] if matching_names(item, file.names) else map(str.strip, item.split(","))
        for part in filter(None, parts):
            if "*" not in part or part in file.names:
                found.append(file.find(part))
            elif patterns:
                pattern = re.compile(fnmatch.translate(part.replace("[", "[[]")), re.IGNORECASE)
                found += list(filter(pattern.match, file.names)) or [file.find(part)]
    return list(dict.fromkeys(found))


def complete_rows(columns: dict[str, pd.Series], drop: bool, rows: Ints, more: str = "") -> Bools:
    """The rows without a missing or infinite value; others are an error unless they may go."""
    gaps = {name: _gaps(column) for name, column in columns.items()}
    complete: Bools = ~np.any([np.zeros(len(rows), dtype=bool), *gaps.values()], axis=0)
    if not (complete.all() or (drop and complete.any())):
        first, left = rows[complete.argmin()], f"{complete.sum():,} of {len(complete):,} rows"
        advice = f" The first is in row {first}. With --drop-missing, {left} remain.{more}"
        refuse_gaps({name: int(gap.sum()) for name, gap in gaps.items()}, advice)
    return complete


def _gaps(column: pd.Series) -> pd.Series:
    return ~np.isfinite(column) if column.dtype == float else column.isna()


def _read(file: TableFile, role: str, column: str | pd.Series) -> pd.Series:
    if not isinstance(column, str):
        return column
    if role == "subject":
        return file.labels(column, "last zeros")
    return file.labels(column) if role == "treatment" else file.numbers(column)


def _covariates(
    file: TableFile, names: list[str], categorical: list[str], arm: pd.Series, chosen: bool
) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """The covariates, and the columns left out with the reason. What the user chose is kept."""
    kept, left_out, read = {}, {}, cache(file.column)
    for name in names:
        if name in categorical:
            kept[name] = file.labels(name).astype("category")
        elif (why := _objection(file, name, read, arm)) and not chosen:
            left_out[name] = why
        else:
            kept[name] = read(name)
            if why:
                warnings.warn(f"{name!r} is named as a covariate, though {why}.", stacklevel=2)
    return kept, left_out


def _objection(file: TableFile, name: str, read: Any, arm: pd.Series) -> str:
    """Why a column is no characteristic of a patient, if it is not."""
    if names_an_identifier(name):
        return "its name suggests an identifier"
    if name.lower().startswith("propensit"):
        return "its name suggests the chance of treatment, to give as --propensity"
    try:
        column = read(name)
    except InputError:  # such as doses of 1, 2 and 'control'
        if _is_fixed_by(arm, file.text(name)):
            return _FIXED
        raise
    if not len(values := column.dropna().to_numpy()):
        return "it is empty"
    if are_dates(values) or counts_days(name, values):
        return "it holds dates"
    if are_identifiers(values):
        return "its values seldom or never repeat, like an identifier's"
    return _FIXED * _is_fixed_by(arm, column)


def _is_fixed_by(arm: pd.Series, column: pd.Series) -> bool:
    known = column[:: (step := 1 + len(arm) // 10_000)].dropna()
    varies = (known.groupby(arm[known.index]).nunique() > 1).any()
    return len(known) * step > len(arm) / 2 and not varies and known.nunique() > 1


def doubts(name: str, column: pd.Series) -> list[str]:
    """Notes on labels that may stand for a gap."""
    labels = [] if column.dtype == float else map(str, column.dropna().unique())
    return [
        f"In {name!r}, {label!r} was read as a label. If it means that the value is missing, give "
        f"--missing {shlex.quote(label)}."
        for label in labels
        if label.lower() in MISSING_NUMBER
    ]

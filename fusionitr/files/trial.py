"""A trial in a file: which column plays which part, and which columns are no covariates."""

import fnmatch
import re
import shlex
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.files.cells import MISSING_NUMBER
from fusionitr.files.names import matching_names
from fusionitr.files.table import TableFile
from fusionitr.inputs.arrays import Bools, Ints
from fusionitr.inputs.covariates import listed, refuse_gaps
from fusionitr.inputs.labels import encode_treatment

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|mrn|(pat|patient|subj|subject|usubj|record)id|p?idnum)$)|[a-z]I[dD]$"
    r"|^(\(column 1\)|Unnamed: 0)$"  # the row names of R and pandas
)
_LABELS = ("treatment", "subject")
_FIXED = "the treatment fixes its value"
_LEAK_COLUMNS = 500  # with more covariates than this, each is compared with the outcome alone


@dataclass(frozen=True)
class TrialFile:
    """What :meth:`SCAF.fit` takes, and an account of where it came from.

    Attributes
    ----------
    data : dict
        ``X``, ``y``, ``treatment`` and whichever of ``propensity``, ``subject`` and
        ``sample_weight`` were named.
    columns : DataFrame
        The ``column``, ``role`` and ``reading`` of each of the file's columns.
    notes : list of str
    """

    data: dict[str, Any]
    description: str
    columns: pd.DataFrame
    notes: list[str]


def read_trial(
    file: TableFile,
    roles: Mapping[str, str | None],
    covariates: Sequence[str] = (),
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    drop_missing: bool = False,
) -> TrialFile:
    """Take a trial from a table.

    ``roles`` gives the column of the ``outcome``, the ``treatment`` and optionally the
    ``subject``, ``propensity`` and ``weight``. Without ``covariates``, they are all other columns
    but identifiers and those that the treatment fixes.
    """
    named = {role: file.find(name) for role, name in roles.items() if name is not None}
    role_of = {name: role for role, name in named.items()}
    for role, name in named.items():
        if role_of[name] != role:
            raise InputError(f"{name!r} cannot be both the {role} and the {role_of[name]}.")
    columns = {
        name: file.labels(name, role == "subject") if role in _LABELS else file.numbers(name)
        for name, role in role_of.items()
    }
    if both := [name for name in select(file, covariates, patterns=False) if name in role_of]:
        raise InputError(f"{both[0]!r} is the {role_of[both[0]]}, so it cannot be a covariate.")
    chosen = select(file, covariates)
    if covariates and not chosen:
        raise InputError("--covariates names no column. Leave it out to use the other columns.")
    unwanted = {*role_of, *select(file, exclude)}
    wanted = [name for name in chosen or file.names if name not in unwanted]
    arm = pd.factorize(columns[named["treatment"]])[0]
    X, left_out = _covariates(file, wanted, select(file, categorical), arm, bool(covariates))

    complete = complete_rows(columns | X, drop_missing, file.rows)
    if not complete.all():
        columns, X = ({name: c[complete] for name, c in part.items()} for part in (columns, X))
    encode_treatment(columns[named["treatment"]], f"the column {named['treatment']!r}")
    argument = {"outcome": "y", "weight": "sample_weight"}
    data = {argument.get(role, role): columns[name] for role, name in named.items()}
    data["X"] = pd.DataFrame(X, index=data["y"].index, copy=False)

    notes = [f"Left out {name!r}: {why}." for name, why in left_out.items()]
    for name, column in (columns | X).items():
        notes += doubts(name, column, name == named.get("subject")) if column.dtype != float else []
    if not covariates:
        _refuse_leak(data["X"], data["y"])
        notes.append(
            "No covariates were named, so the other columns were used. Any that was measured "
            "after treatment began must be left out, with --exclude."
        )
    if dropped := int(np.count_nonzero(~complete)):
        notes.append(f"Dropped {dropped:,} of {len(file):,} rows, which have missing values.")
    role_of |= dict.fromkeys(X, "covariate")
    account = [(name, role, file.readings[name]) for name, role in role_of.items()]
    account += [
        (name, "not used", left_out.get(name, "")) for name in file.names if name not in role_of
    ]
    table = pd.DataFrame(account, columns=["column", "role", "reading"])
    return TrialFile(data, str(file), table, notes)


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


def complete_rows(
    columns: Mapping[str, pd.Series], drop_missing: bool, rows: Ints | None = None
) -> Bools:
    """The rows without a missing or infinite value; others are an error unless they may go."""
    gaps = {
        name: ~np.isfinite(column.to_numpy()) if column.dtype == float else column.isna().to_numpy()
        for name, column in columns.items()
    }
    none: Bools = np.zeros(1 if rows is None else len(rows), dtype=bool)
    complete = ~reduce(np.logical_or, gaps.values(), none)
    if not (drop_missing and complete.any()):
        try:
            refuse_gaps({name: int(gap.sum()) for name, gap in gaps.items()})
        except InputError as error:
            left = f"{complete.sum():,} of {len(complete):,} rows"
            first = "" if rows is None else f" The first is in row {rows[complete.argmin()]}."
            raise InputError(f"{error}{first} With --drop-missing, {left} remain.") from None
    return complete


def _covariates(
    file: TableFile, names: list[str], categorical: list[str], arm: Ints, chosen: bool
) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """The covariates, and the columns left out with the reason. What the user chose is kept."""
    kept, left_out = {}, {}
    for name in names:
        if name in categorical:
            kept[name] = file.labels(name).astype("category")
            continue
        column, why = _judged(file, name, arm)
        if why and chosen:
            warnings.warn(f"{name!r} is used as a covariate, though {why}.", stacklevel=2)
        if why and not chosen:
            left_out[name] = why
        else:
            kept[name] = file.column(name) if column is None else column
    return kept, left_out


def _judged(file: TableFile, name: str, arm: Ints) -> tuple[pd.Series | None, str]:
    """The column, if it had to be read, and why it is no characteristic of a patient, if so."""
    if _IDENTIFIER.search(name):
        return None, "its name suggests an identifier, to give as --subject if rows share one"
    if name.lower().startswith("propensit"):
        return None, "its name suggests the chance of treatment, to give as --propensity"
    try:
        column = file.column(name)
    except InputError:  # such as doses of 1, 2 and 'control'
        if _is_fixed_by(arm, file.text(name)):
            return None, _FIXED
        raise
    if not len(values := column.dropna().to_numpy()):
        return column, "it is empty"
    if _is_identifier(values):
        return column, "its values seldom or never repeat, like an identifier's"
    return column, _FIXED * _is_fixed_by(arm, column)


def _is_fixed_by(arm: Ints, column: pd.Series) -> bool:
    known = column.notna().to_numpy() & (arm >= 0)
    if known.mean() <= 0.5:
        return False
    values, arm = column.to_numpy()[known], arm[known]
    of_arm = np.empty(arm.max() + 1, dtype=values.dtype)
    of_arm[arm] = values
    return bool((of_arm[arm] == values).all() and (values != values[0]).any())


def _is_identifier(values: np.ndarray) -> bool:
    """Text that seldom repeats, or whole numbers that are sorted or too close to never repeat."""
    n = len(values)
    if values.dtype == object:
        return n >= 10 and len(pd.unique(values)) > n / 2
    if n < 10 or (values != np.rint(values)).any() or len(pd.unique(values)) < n:
        return False
    steps = np.diff(values)
    return bool((steps > 0).all() or np.median(np.diff(np.sort(values))) <= n / 10)


def doubts(name: str, column: pd.Series, private: bool = False) -> list[str]:
    """Notes on labels that were taken as written, but may be a gap or a slip of the pen.

    ``private`` labels identify patients, and are only counted.
    """
    notes, spellings = [], defaultdict(list)
    for label in map(str, column.unique()):
        spellings[unicodedata.normalize("NFKC", label).rstrip(".,;: ").lstrip("0")].append(label)
        if label.lower() in MISSING_NUMBER:
            notes.append(
                f"In {name!r}, {label!r} was read as a label. If it means that the value is "
                f"missing, give --missing {shlex.quote(label)}."
            )
    alike = [labels for labels in spellings.values() if len(labels) > 1]
    if private and alike:
        how = "in leading zeros or punctuation, and were read as different subjects"
        return [*notes, f"In {name!r}, {len(alike):,} identifiers differ from another only {how}."]
    return notes + [f"In {name!r}, {listed(labels)} were read as different." for labels in alike]


def _refuse_leak(X: pd.DataFrame, y: pd.Series) -> None:
    """Raise if other columns give the outcome away.

    A change score is a linear function of them, and an amount is 0 exactly when a flag is.
    """
    X = X.iloc[:: 1 + len(X) // 4000]
    text = X.select_dtypes(exclude="number")
    levels = [c == level for _, c in text.items() if c.nunique() <= 12 for level in c.unique()]
    numbers = pd.concat([X.select_dtypes("number"), *levels], axis=1)
    table = np.column_stack([numbers.to_numpy(float), y[X.index]])
    varies = np.ptp(table, axis=0) > 0
    if not varies[-1] or len(table) < 10:
        return
    table = table[:, varies] - table[:, varies].mean(axis=0)
    table /= np.linalg.norm(table, axis=0)
    Z, outcome = table[:, :-1], table[:, -1]
    slopes = np.where(np.abs(outcome @ Z) > 1 - 1e-8, 1.0, 0.0)
    if not slopes.any() and Z.shape[1] <= min(_LEAK_COLUMNS, len(Z) / 2):
        slopes = np.linalg.lstsq(Z, outcome, rcond=1e-9)[0]
        slopes *= np.linalg.norm(outcome - Z @ slopes) < 1e-4
    raised = table > table.min(axis=0)
    telling = min(raised[:, -1].sum(), (~raised[:, -1]).sum()) >= 20
    flags = telling & (raised[:, :-1] == raised[:, -1:]).all(axis=0)
    if culprits := numbers.columns[varies[:-1]][flags | (np.abs(slopes) > 1e-3)].unique().tolist():
        raise InputError(
            f"The outcome {y.name!r} is given away by {listed(culprits)}, so some columns "
            "were measured after treatment. Name those known before treatment with --covariates, "
            "or the others with --exclude."
        )

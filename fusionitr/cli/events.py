"""Events in a file: which value is the event, and whether a time has a status beside it."""

import re
from collections.abc import Sequence

import pandas as pd

from fusionitr.errors import InputError
from fusionitr.files import TableFile
from fusionitr.files.names import find_name
from fusionitr.inputs.covariates import listed

_TIME = re.compile(r"time|surv|follow|duration|\b(days?|weeks?|months?|years?|os|.fs|tte|aval)\b")
_STATUS = re.compile(
    r"((os|.fs|vital|surv\w*|event|death|final) ?)?(status|event|cens\w*|cnsr|ind\w*tor)"
    r"|death|died|dead|alive|fustat|delta|(event|death) \w+"
)
_NO_EVENT = re.compile(r"censor|cnsr|alive|survived")  # such a column is often 1 for no event


def read_events(file: TableFile, name: str, values: Sequence[str]) -> pd.Series:
    """1 where the column holds one of ``values``. With none given, it must be 1 or 0 already."""
    cells = file.labels(name)
    found = {str(value): value for value in cells.dropna().unique()}
    if values:
        chosen = [found[find_name(value, list(found), "event value")] for value in values]
        file.readings[cells.name] = f"1 for {listed(chosen)}, and otherwise 0"
        return cells.isin(chosen).astype(float).where(cells.notna())
    plain = {word.lower() for word in found} <= {"0", "1", "0.0", "1.0", "true", "false"}
    if not plain or _NO_EVENT.search(_words(name)):
        raise InputError(
            f"The column {cells.name!r} holds {listed(sorted(found))}. Say which is the event, "
            "with --event-value."
        )
    return file.numbers(name)


def read_outcome(file: TableFile, name: str) -> pd.Series:
    """The outcome's numbers. Of two words, the user must say which is the event."""
    try:
        return file.numbers(name)
    except InputError:
        if file.text(name).nunique() == 2:
            return read_events(file, name, ())
        raise


def refuse_censoring(file: TableFile, outcome: pd.Series, covariates: Sequence[str]) -> None:
    """Raise if the outcome looks like a follow-up time, and another column like its status."""
    times = [name for name in file.names if _TIME.search(_words(name))]
    if (times and outcome.name not in times) or outcome.min() < 0 or outcome.nunique() <= 2:
        return
    for name in file.names:
        other = name != outcome.name and name not in covariates
        if other and _STATUS.fullmatch(_words(name)) and 2 <= file.text(name).nunique() <= 4:
            raise InputError(
                f"{outcome.name!r} looks like a follow-up time, and {name!r} like its status. If "
                f"some times are censored, give --event {name}; if none is, give --uncensored."
            )


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip().lower()

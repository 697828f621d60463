"""The trial that the options of ``fit`` name in a file."""

from typing import Any

import pandas as pd

from fusionitr.cli import events, options, stops
from fusionitr.files import TableFile
from fusionitr.files.names import find_name
from fusionitr.files.trial import TrialFile, read_trial, select

ROLES = ("outcome", "treatment", "event", "exposure", "subject", "propensity", "weight")
CHOICES = ("covariates", "categorical", "drop_missing", "impute")
_FACTOR = ("factor", "labels")


def read_source(file: TableFile, given: dict[str, Any]) -> TrialFile:
    """Read the trial, and stop where the file may mean something else."""
    _pick_rows(file, options.split(given["where"]))
    if not (given["subject"] or given["independent_rows"]):
        stops.refuse_repeats(file)
    roles = {role: given[role] for role in ROLES}
    if given["event"] or given["event_value"]:
        role = "event" if given["event"] else "outcome"
        roles[role] = events.read_events(file, given[role], given["event_value"])
    elif not (given["uncensored"] or given["exposure"]):
        roles["outcome"] = events.read_outcome(file, given["outcome"])
        events.refuse_censoring(file, roles["outcome"], select(file, given["covariates"]))
    factors = select(file, given["factors"])
    roles["treatment"] = roles["treatment"] or _combinations(file, factors)
    choices = {name: given[name] for name in CHOICES}
    source = read_trial(file, roles, exclude=given["exclude"] + given["factors"], **choices)
    source.columns.loc[source.columns["column"].isin(factors), ["role", "reading"]] = _FACTOR
    used = source.columns.query("role != 'not used'")
    file.refuse_codes(used["column"][used["reading"].str.startswith("numbers")])
    if not given["covariates"]:
        stops.refuse_serial_dates(source.data["X"])
        stops.refuse_later_measurements(source.data)
        source.notes.append(
            "No covariates were named, so the other columns were used. Any that was measured "
            "after treatment began must be left out, with --exclude."
        )
    return source


def _combinations(file: TableFile, factors: list[str]) -> pd.Series:
    """The arms of a factorial trial, such as ``aspirin 1 + statin 0``."""
    first, *others = (f"{name} " + file.labels(name).astype("string") for name in factors)
    name = " + ".join(factors)
    arm = first.str.cat(others, sep=" + ") if others else first
    file.readings[name] = f"{arm.nunique():,} combinations"
    return arm.astype(object).rename(name)


def _pick_rows(file: TableFile, conditions: list[tuple[str, str]]) -> None:
    """Keep the rows that have, in each column named, one of the values given for it."""
    for name in dict.fromkeys(file.find(name) for name, _ in conditions):
        cells = file.text(name)
        values = [value.strip() for other, value in conditions if file.find(other) == name]
        values = [find_name(value, cells.dropna().unique().tolist(), name) for value in values]
        file.keep(cells.isin(values).to_numpy())
        file.notes.append(f"only where {name} is {' or '.join(values)}")

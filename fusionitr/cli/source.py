"""The trial that the options of ``fit`` name in a file."""

from pathlib import Path
from typing import Any

from fusionitr.cli import events, options, stops
from fusionitr.files import Reading, TableFile, open_table
from fusionitr.files.names import find_name
from fusionitr.files.trial import TrialFile, read_trial, select

ROLES = ("outcome", "treatment", "event", "exposure", "subject", "propensity", "weight")
CHOICES = ("covariates", "exclude", "categorical", "drop_missing", "impute")


def read_source(path: Path, reading: Reading, given: dict[str, Any]) -> TrialFile:
    """Read the trial, and stop where the file may mean something else."""
    file = open_table(path, reading)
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
    source = read_trial(file, roles, *(given[name] for name in CHOICES))
    used = source.columns.query("role != 'not used'")
    file.refuse_codes(used["column"][used["reading"].str.startswith("numbers")])
    if not given["covariates"]:
        stops.refuse_later_measurements(source.data)
        source.notes.append(
            "No covariates were named, so the other columns were used. Any that was measured "
            "after treatment began must be left out, with --exclude."
        )
    return source


def _pick_rows(file: TableFile, conditions: list[tuple[str, str]]) -> None:
    """Keep the rows that have, in each column named, one of the values given for it."""
    for name in dict.fromkeys(file.find(name) for name, _ in conditions):
        cells = file.text(name)
        values = [value.strip() for other, value in conditions if file.find(other) == name]
        values = [find_name(value, cells.dropna().unique().tolist(), name) for value in values]
        file.keep(cells.isin(values).to_numpy())
        file.notes.append(f"only where {name} is {' or '.join(values)}")

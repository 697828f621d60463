"""The options and the output that the commands share."""

import csv
import functools
import json
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from fusionitr.errors import InputError

Command = Callable[..., Any]

NOT_VERIFIED = 3
"""The exit status when a check is not passed; 1 and 2 are mistakes in the input and options."""
INTERRUPTED = 130

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(path_type=Path)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON, for scripts."
)
force_option = click.option("--force", is_flag=True, help="Replace an earlier result.")
margin_option = click.option(
    "--margin",
    type=click.FloatRange(0, min_open=True),
    metavar="X",
    help="The smallest difference that matters, on the outcome's scale.",
)
control_option = click.option("--control", metavar="ARM", help="Measure the others from this arm.")
drop_missing_option = click.option(
    "--drop-missing", is_flag=True, help="Leave out rows with a missing value."
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    show_default=True,
    metavar="N",
    help="Seed of every random choice.",
)

_READING: dict[str, dict[str, Any]] = {
    "encoding": {"help": "Of a text file, if not UTF-8, such as cp1252."},
    "separator": {"metavar": "CHAR", "help": "Between cells, or 'tab'.  [default: from the file]"},
    "decimal": {"type": click.Choice(".,"), "help": "Decimal mark.  [default: from the file]"},
    "sheet": {"help": "Sheet of a workbook.  [default: the first with a table]"},
    "hidden_rows": {"type": click.Choice(["keep", "skip"]), "help": "Of a workbook."},
    "header_row": {"type": click.IntRange(1), "metavar": "N", "help": "Row of the column names."},
    "names": {
        "metavar": "A,B",
        "multiple": True,
        "callback": lambda _context, _option, typed: labels(typed),
        "help": "The columns of a file with no header.",
    },
    "missing": {"multiple": True, "help": "A cell that means missing, such as -999. Repeatable."},
    "genuine": {"multiple": True, "type": float, "help": "A number that is no such code."},
}


def reading_options(command: Command) -> Command:
    """Add the options for reading a file; the command receives them as one ``reading``."""

    @functools.wraps(command)
    def with_reading(**options: Any) -> Any:
        from fusionitr.files.cells import Reading

        reading = Reading(**{name: options.pop(name) for name in _READING})
        return command(reading=reading, **options)

    for name, settings in reversed(_READING.items()):
        click.option(f"--{name.replace('_', '-')}", **settings)(with_reading)
    return with_reading


def trial_options(command: Command) -> Command:
    """Add the file of a trial, and the options that say which column is which."""

    def columns(name: str, words: str) -> Command:
        return click.option(name, multiple=True, metavar="A,B", help=words)

    def need(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
        if name is None and not context.params.get("factors"):  # which then make the arms
            raise click.MissingParameter(ctx=context, param=option)
        return name

    for option in reversed(
        [
            click.argument("file", type=INPUT),
            click.option("--outcome", required=True, metavar="COLUMN", help="The outcome."),
            click.option("--treatment", callback=need, metavar="COLUMN", help="The arm received."),
            columns("--covariates", "Names, or patterns such as 'gene_*'.  [default: the rest]"),
            columns("--exclude", "Columns that are not covariates."),
            columns("--categorical", "Covariates whose numbers are codes for categories."),
            click.option("--weight", metavar="COLUMN", help="How many rows each row stands for."),
            drop_missing_option,
        ]
    ):
        command = option(command)
    return command


def echo(text: str, err: bool = False) -> None:
    """Print text that may hold users' labels, without letting them steer the terminal."""
    click.echo(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], text), err=err)


def echo_json(result: Any) -> None:
    """Print strict JSON: arrays become lists, tables lists of rows, and NaN null."""
    click.echo(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def labels(typed: tuple[str, ...]) -> list[str]:
    """Lists such as ``a,b``; a label with a comma in it goes in double quotes."""
    words = (word.strip() for row in csv.reader(typed, skipinitialspace=True) for word in row)
    return list(filter(None, words))


def arm(typed: str, arms: Sequence[Any]) -> Any:
    """The arm that a user means, whatever its letter case and whether it is text or a number."""
    from fusionitr.files.names import find_name

    spelt = {str(label): label for label in arms}
    return spelt[find_name(typed, list(spelt), "arm")]


def split(pairs: tuple[str, ...]) -> list[tuple[str, str]]:
    """The names and values of a repeated option of the form NAME=VALUE."""
    if odd := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"{odd[0]!r} must be a name, an equals sign and a value.")
    parts = (pair.rpartition("=") for pair in pairs)
    return [(name.strip(), value) for name, _, value in parts]


def numbers_by_name(pairs: list[tuple[Any, str]]) -> dict[Any, float]:
    """One number for each name."""
    numbers: dict[Any, float] = {}
    for name, value in pairs:
        if name in numbers:
            raise InputError(f"{name!r} is given two numbers by one option. Keep one.")
        numbers[name] = click.FLOAT(value)
    return numbers

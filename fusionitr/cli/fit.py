"""``fusionitr fit``."""

import hashlib
import itertools
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fusionitr.cli import options

if TYPE_CHECKING:
    from fusionitr.files import Reading

folder_option = click.option(
    "--out", type=options.OUTPUT, metavar="DIR", help="The folder to write.  [default: a new one]"
)


def _refits_option(name: str, default: int, words: str) -> options.Command:
    kind, words = click.IntRange(0, 1000), f"{words}; 0 leaves it out."
    return click.option(
        name, type=kind, default=default, show_default=True, metavar="N", help=words
    )


@click.command()
@options.trial_options
@click.option("--event", metavar="COLUMN", help="The outcome is a time; 0 here if it is censored.")
@click.option(
    "--event-value",
    multiple=True,
    metavar="VALUE",
    help="What an event is called in --event, or else in the outcome.  [default: 1]",
)
@click.option("--uncensored", is_flag=True, help="The outcome is a time, and none is censored.")
@click.option("--exposure", metavar="COLUMN", help="The outcome is a count over this much time.")
@click.option("--impute", is_flag=True, help="Fill in missing covariates.")
@click.option("--subject", metavar="COLUMN", help="Marks rows that belong together.")
@click.option("--independent-rows", is_flag=True, help="Though an identifier repeats.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Use only these rows.")
@click.option(
    "--propensity", metavar="COLUMN", help="The chance of the arm received.  [default: estimated]"
)
@click.option("--smaller-is-better", is_flag=True, help="Seek small outcomes, not large ones.")
@click.option("--published", is_flag=True, help="Use the paper's recipe, not the default.")
@click.option(
    "--groups",
    type=click.IntRange(1),
    metavar="N",
    help="Search for the likeliest N groups. They need not be a cut of the default fit's tree.",
)
@_refits_option("--folds", 5, "For the rule's value")
@_refits_option("--resamples", 20, "For the groups' stability")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Refits to run at once.")
@options.seed_option
@folder_option
@options.force_option
@options.json_option
@options.reading_options
def fit(file: Path, reading: "Reading", **given: Any) -> None:
    """Group the arms of the trial in FILE, learn a rule, and write a report.

    FILE is a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file with one row a patient. Covariates
    must have been measured before treatment.
    """
    from fusionitr.cli.source import read_source

    if given["folds"] == 1:
        raise click.BadParameter("it takes at least 2 to hold one out.", param_hint="--folds")
    source = read_source(file, reading, given)
    out = output_folder(given["out"], f"{file.name.partition('.')[0]}-fit", given["force"], [file])
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()

    from fusionitr.report import make_report
    from fusionitr.scaf import SCAF

    model = (SCAF.as_published if given["published"] else SCAF)(
        n_groups=given["groups"],
        smaller_is_better=given["smaller_is_better"],
        random_state=given["seed"],
    )
    report = make_report(
        model,
        **source.data,
        folds=given["folds"],
        n_resamples=given["resamples"],
        n_jobs=given["jobs"],
        progress=sys.stderr.isatty(),
    )
    settings = {"command": _command(), "file's SHA-256": digest, **report.settings}
    report = replace(report, source=source, notes=source.notes + report.notes, settings=settings)
    report.save(out, given["force"])
    if given["as_json"]:
        options.echo_json({**report.to_dict(), "folder": out})
    else:
        options.echo(
            f"{report}\n\nWrote {out / 'report.html'}, with the rule and tables beside it."
        )
    if report.verification.verdict == "failed":
        sys.exit(options.NOT_VERIFIED)


def output_folder(
    out: Path | None, name: str, force: bool, inputs: Sequence[Path] = (), more: Sequence[str] = ()
) -> Path:
    """The folder asked for, or else a new one of this name; checked before any long work."""
    from fusionitr.files import check_output
    from fusionitr.report import FILES

    names = itertools.chain([name], (f"{name}-{k}" for k in itertools.count(2)))
    out = out or next(path for path in map(Path, names) if force or not path.exists())
    for file in (*FILES, *more):
        check_output(out / file, force, inputs)
    return out


def _command() -> str:
    """The options that were typed, less those that do not change the result."""
    context, words = click.get_current_context(), ["fusionitr", "fit"]
    for option in context.command.params:
        name = str(option.name)
        typed = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        if name == "file":
            words.append(context.params[name].name)
        elif typed and name not in ("out", "force", "as_json", "jobs"):
            for value in context.params[name] if option.multiple else [context.params[name]]:
                words += [option.opts[0]] + [str(value)] * (value is not True)
    return shlex.join(words)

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

LOSSES = ("auto", "squared", "logistic", "poisson", "cox", "huber")
DOSE_RESPONSES = ("trend", "steps", "monotone")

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
@click.option("--loss", type=click.Choice(LOSSES), help="[default: the one that suits the outcome]")
@click.option("--horizon", type=float, metavar="T", help="Compare mean survival up to this time.")
@click.option("--effects", type=click.Choice(["auto", "linear"]), help="'linear' forbids curves.")
@click.option("--group-by", type=click.Choice(["effects", "slopes"]), help="[default: effects]")
@click.option("--groups", type=click.IntRange(1), metavar="N", help="Cut the tree into N groups.")
@click.option("--published", is_flag=True, help="Use the paper's recipe, not the default.")
@click.option("--doses", multiple=True, metavar="A,B", help="One drug's arms, lowest dose first.")
@click.option("--dose-response", type=click.Choice(DOSE_RESPONSES), help="[default: trend]")
@click.option(
    "--factors",
    multiple=True,
    is_eager=True,
    metavar="A,B",
    help="The columns of a factorial trial's factors. --treatment may then be left out.",
)
@click.option("--classes", type=options.INPUT, help="A table of the arms and their drug classes.")
@options.control_option
@options.margin_option
@_refits_option("--folds", 5, "For the rule's value")
@_refits_option("--resamples", 0, "For the groups' stability")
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
    _refuse_clashes(given)
    from fusionitr.cli.source import read_source
    from fusionitr.files import open_table

    table = open_table(file, reading)
    source, name = read_source(table, given), f"{file.name.partition('.')[0]}-fit"
    out = output_folder(given["out"], name, given["force"], [file, given["classes"] or file])
    arms = source.data["treatment"]
    control = given["control"] and options.arm(given["control"], arms.drop_duplicates().tolist())
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()

    from fusionitr.cli.model import build_model
    from fusionitr.report import make_report

    report = make_report(
        build_model(table, arms, given),
        **source.data,
        control=control,
        margin=given["margin"],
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


def _refuse_clashes(given: dict[str, Any]) -> None:
    if given["folds"] == 1:
        raise click.BadParameter("it takes at least 2 to hold one out.", param_hint="--folds")
    known = [f"--{name}" for name in ("doses", "factors", "classes") if given[name]]
    if len(known) > 1:
        raise click.UsageError(f"Give one of {' and '.join(known)}: each chooses the penalty.")
    if known and given["group_by"] == "slopes":
        raise click.UsageError(f"--group-by slopes has no use with {known[0]}.")
    for name, needed in (("dose_response", "doses"), ("horizon", "event")):
        if given[name] is not None and not given[needed]:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --{needed}.")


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

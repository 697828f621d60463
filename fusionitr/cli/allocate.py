"""``fusionitr allocate``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fusionitr.cli import options
from fusionitr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fusionitr.files import Reading

ROLES = ("subpopulation", "treatment", "outcome")
POSITIVE = click.FloatRange(0, min_open=True)
RUNNING_ONLY = (
    "subpopulations",
    "treatments",
    "count",
    "policy",
    "available",
    "prevalence",
    "seed",
    "id",
    "single_look",
)
FOLLOW_UP_ONLY = ("half_width", "variance", "criterion", "cost", "drop_missing")

Result = tuple["pd.DataFrame", dict[str, Any], str]
"""The table for --out, the JSON, and the text."""


def _column(role: str, words: str) -> options.Command:
    return click.option(f"--{role}", default=role, show_default=True, metavar="COLUMN", help=words)


@click.command()
@click.argument("log", type=options.INPUT)
@_column("subpopulation", "The patient's subpopulation.")
@_column("treatment", "The arm received.")
@_column("outcome", "The outcome; empty while it is pending.")
@click.option("--id", metavar="COLUMN", help="Identifies patients.  [default: by its name]")
@click.option("--subpopulations", multiple=True, metavar="A,B", help="[default: those in the log]")
@click.option("--treatments", multiple=True, metavar="A,B", help="[default: those in the log]")
@click.option(
    "--rule",
    type=click.Path(exists=True, path_type=Path),
    help="Compare the groups of this rule.json, or of the folder that 'fit' wrote.",
)
@click.option(
    "-n",
    "--count",
    type=click.IntRange(0),
    default=1,
    metavar="N",
    help="How many to recruit now; 0 only reports.  [default: 1]",
)
@click.option(
    "--policy",
    default="optimistic",
    metavar="NAME",
    help="optimistic (the default), areoa, random, gafs-max, worst-error or most-found.",
)
@click.option("--margin", type=POSITIVE, metavar="X", help="The smallest difference that matters.")
@click.option("--available", multiple=True, metavar="A,B", help="Recruit only from these now.")
@click.option("--cap", multiple=True, metavar="NAME=N", help="The most from a subpopulation.")
@click.option("--least-share", multiple=True, metavar="ARM=X", help="Such as control=0.3.")
@click.option("--ratio", multiple=True, metavar="ARM=X", help="Fixed ratios; give every arm's.")
@click.option("--prevalence", multiple=True, metavar="NAME=X", help="For --policy random.")
@click.option("--budget", type=POSITIVE, metavar="N", help="The size of the whole trial.")
@click.option(
    "--startup",
    type=click.IntRange(2),
    default=5,
    metavar="N",
    help="The fewest patients in a cell.  [default: 5]",
)
@click.option("--smaller-is-better", is_flag=True, help="Seek small outcomes, not large ones.")
@click.option("--level", type=float, default=0.95, show_default=True, help="Of the intervals.")
@click.option("--single-look", is_flag=True, help="Intervals for one analysis at a planned size.")
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    help="Reproduces the draws; keep it secret.  [default: a new one, printed]",
)
@click.option("--follow-up", is_flag=True, help="LOG is a finished trial: design the next one.")
@click.option("--half-width", type=POSITIVE, metavar="X", help="Follow-up: the precision to reach.")
@click.option("--variance", type=POSITIVE, metavar="X", help="Follow-up: the loss to reach.")
@click.option(
    "--criterion",
    metavar="NAME",
    help="Follow-up with --budget: variance (the default), difference, worst-error or most-found.",
)
@click.option("--cost", multiple=True, metavar="ARM=X", help="Follow-up: of a patient, if not 1.")
@options.drop_missing_option
@click.option("--out", type=options.OUTPUT, help="Write the recruits, or the design, as a table.")
@options.force_option
@options.json_option
@options.reading_options
def allocate(log: Path, reading: "Reading", **given: Any) -> None:
    """Say whom to recruit next and what to give them, from the trial's LOG so far.

    LOG has one row a patient, and is never changed. Until it holds every subpopulation and arm,
    list them.

    \b
      fusionitr allocate log.csv --subpopulations mild,severe --treatments a,b -n 4
      fusionitr allocate old.csv --follow-up --rule old-fit --half-width 2
    """
    from fusionitr import files

    _refuse_stray(FOLLOW_UP_ONLY if not given["follow_up"] else RUNNING_ONLY, given["follow_up"])
    rule, out = given["rule"], given["out"]
    if rule is not None and rule.is_dir():
        rule = rule / "rule.json"
    if out is not None:
        files.check_output(out, given["force"], inputs=filter(None, [log, rule]))
    shared = {
        "groups": None if rule is None else files.load_rule(rule),
        "smaller_is_better": given["smaller_is_better"] or None,
    }
    rows, names, source = _read(log, reading, given)
    job = _design if given["follow_up"] else _recruit
    table, data, text = job(rows, shared | names, given)
    if out is not None:
        files.write_table(table.rename(columns=names), out, given["force"])
    if given["as_json"]:
        options.echo_json(data)
    else:
        options.echo(f"{source}\n\n{text}" + (f"\n\nWrote {out}" if out else ""))


def _read(
    log: Path, reading: "Reading", given: dict[str, Any]
) -> tuple["pd.DataFrame", dict[str, Any], str]:
    """The log, the names of its columns by role, and how they were read."""
    import pandas as pd

    from fusionitr.allocation.planner import check_roles
    from fusionitr.files import open_table
    from fusionitr.files.trial import complete_rows, doubts

    if log.stat().st_size <= 2 and not log.read_bytes().strip():
        return pd.DataFrame(), {role: given[role] for role in ROLES}, f"{log.name}: empty"
    reading = replace(reading, missing=(*reading.missing, "pending", "Pending", "PENDING"))
    file = open_table(log, reading, allow_empty=not given["follow_up"])
    names = {role: file.find(given[role]) for role in ROLES}
    check_roles(list(names.values()))
    *labels, outcome = names.values()
    columns = {name: file.labels(name) for name in labels} | {outcome: file.numbers(outcome)}
    file.refuse_codes([outcome])
    notes = [str(file), *(f"  {name}: {how}" for name, how in file.readings.items())]
    rows = pd.DataFrame({name: file.text(name) for name in file.names} | columns)
    if given["follow_up"]:
        rows = rows[complete_rows(columns, given["drop_missing"], file.rows)]
        notes += [f"  dropped {len(file) - len(rows):,} incomplete rows"] * (len(rows) < len(file))
    for name in labels:
        if (gap := rows[name].isna()).any():
            raise InputError(f"{log.name}: row {file.rows[gap.argmax()]} has no {name}.")
        notes += doubts(name, rows[name])
    if given["id"]:
        names["identifier"] = file.find(given["id"])
    return rows, names, "\n".join(notes)


def _recruit(rows: "pd.DataFrame", shared: dict[str, Any], given: dict[str, Any]) -> Result:
    from fusionitr.allocation import next_recruits

    plan = next_recruits(
        rows,
        given["count"],
        **shared,
        subpopulations=_labels(given["subpopulations"]),
        treatments=_labels(given["treatments"]),
        available=_labels(given["available"]),
        **{name: given[name] for name in ("policy", "margin", "budget", "startup")},
        **{name: given[name] for name in ("level", "single_look")},
        **_limits(given),
        prevalence=_pairs(given["prevalence"]),
        random_state=given["seed"],
    )
    data = {
        **{name: getattr(plan, name) for name in ("policy", "seed", "smaller_is_better", "groups")},
        **{name: given[name] for name in ("level", "single_look")},
        "subpopulations": plan.cells.subpopulations,
        "treatments": plan.cells.treatments,
        **{name: getattr(plan, name) for name in ("recruits", "probabilities", "best", "so_far")},
    }
    return plan.recruits, data, str(plan)


def _design(rows: "pd.DataFrame", shared: dict[str, Any], given: dict[str, Any]) -> Result:
    from fusionitr.allocation import Pilot
    from fusionitr.allocation.repeats import refuse_copies
    from fusionitr.allocation.text import table_lines

    goal = {name: given[name] for name in ("budget", "variance", "half_width") if given[name]}
    if len(goal) != 1 or (given["criterion"] and "budget" not in goal):
        raise InputError(
            "--follow-up needs one of --budget, --half-width and --variance; only --budget takes "
            "a --criterion."
        )
    if "budget" in goal:
        goal |= {"criterion": given["criterion"] or "variance", "margin": given["margin"]}
    else:
        goal["level"] = given["level"]
    refuse_copies(rows, [shared[role] for role in ROLES])
    pilot = Pilot(**shared | {role: rows[shared[role]] for role in ROLES})
    costs = dict.fromkeys(map(str, pilot.variances.columns), 1.0) | (_pairs(given["cost"]) or {})
    plan = pilot.plan(**goal, **_limits(given), minimum=given["startup"], costs=costs)
    table, patients = plan.cells.rows(patients=plan.counts), int(plan.counts.sum())
    half_width = plan.half_width(given["level"])
    data = {
        "groups": pilot.groups,
        "earlier": pilot.summary,
        "design": table,
        "patients": patients,
        **{name: getattr(plan, name) for name in ("budget", "criterion", "loss", "converged")},
        "level": given["level"],
        "half_width": half_width,
    }
    cost = f" at a cost of {plan.budget:,.10g}" * bool(given["cost"])
    lines = [
        f"{pilot}\n",
        *table_lines(f"Next trial: {patients:,} patients{cost}", table),
        f"Loss ({plan.criterion}): {plan.loss:.4g}. The widest {100 * given['level']:g}% interval "
        f"for a difference has a half-width of about {half_width:.3g}.",
    ]
    return table, data, "\n".join(lines)


def _limits(given: dict[str, Any]) -> dict[str, Any]:
    typed = {"caps": "cap", "least_share": "least_share", "ratios": "ratio"}
    return {name: _pairs(given[option]) for name, option in typed.items()}


def _labels(typed: tuple[str, ...]) -> list[Any] | None:
    return options.labels(typed) if typed else None


def _pairs(typed: tuple[str, ...]) -> dict[str, float] | None:
    return options.numbers_by_name(options.split(typed)) or None


def _refuse_stray(names: tuple[str, ...], follow_up: bool) -> None:
    source = click.get_current_context().get_parameter_source
    for name in names:
        if source(name) is click.core.ParameterSource.COMMANDLINE:
            how = "has no use with" if follow_up else "needs"
            raise click.UsageError(f"--{name.replace('_', '-')} {how} --follow-up.")

"""``fusionitr predict``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fusionitr.cli import options

if TYPE_CHECKING:
    import pandas as pd

    from fusionitr.files import Reading
    from fusionitr.rule import Rule


@click.command()
@click.argument("rule_file", metavar="RULE", type=click.Path(exists=True, path_type=Path))
@click.argument("file", type=options.INPUT)
@click.option(
    "--id",
    "keep",
    multiple=True,
    metavar="A,B",
    help="Columns to copy to the result.  [default: all that were not covariates of the fit]",
)
@click.option("--cost", multiple=True, metavar="ARM=NUMBER", help="On the outcome's scale.")
@click.option("--eligible", multiple=True, metavar="ARM=COLUMN", help="1 where ARM may be given.")
@click.option("--capacity", multiple=True, metavar="A,B=N", help="The most patients for some arms.")
@click.option("--budget", type=float, metavar="X", help="The most to spend on these patients.")
@click.option("--price", multiple=True, metavar="ARM=NUMBER", help="What ARM takes of the budget.")
@click.option("--effects", is_flag=True, help="Add each group's effect beside the average arm.")
@click.option("--intervals", is_flag=True, help="Add each arm's effect, with a 95% interval.")
@options.control_option
@options.margin_option
@click.option("--extrapolate", is_flag=True, help="Advise also far outside the fitted ranges.")
@options.drop_missing_option
@click.option("--out", type=options.OUTPUT, help="A table to write.  [default: print CSV]")
@options.force_option
@options.json_option
@options.reading_options
def predict(rule_file: Path, file: Path, reading: "Reading", **given: Any) -> None:
    """Recommend an arm for each row of FILE.

    RULE is a rule.json, or the folder that 'fit' wrote. FILE needs only the columns that the rule
    depends on. --margin adds the probability that the arm is within that margin of the best.
    """
    from fusionitr import files
    from fusionitr.cli.patients import copied_columns, read_patients

    rule_file, out = rule_file / "rule.json" if rule_file.is_dir() else rule_file, given["out"]
    if out is not None:
        files.check_output(out, given["force"], inputs=[rule_file, file])
    whole_rule, table = files.load_rule(rule_file), files.open_table(file, reading)
    rule = whole_rule.on_modifiers()
    patients = read_patients(table, rule, _by_arm(given["eligible"], rule), given["drop_missing"])
    asked = {"X": patients.X, "eligible": patients.eligible, "extrapolate": given["extrapolate"]}
    asked["costs"] = options.numbers_by_name(_by_arm(given["cost"], rule)) or None
    limits = _limits(rule, given)
    assignment = rule.assign(**asked, **limits) if limits else None
    added = _advice(
        rule, assignment.treatment if assignment else rule.predict(**asked), asked, given
    )

    kept = copied_columns(table, given["keep"], whole_rule, list(added))
    result, counts = kept[patients.rows].join(added), added["recommended"].value_counts()
    if out is not None:
        files.write_table(result, out, given["force"])
    for note in patients.notes:
        options.echo(note, err=True)
    if given["as_json"]:
        facts = {"file": out} if out else {"recommendations": result}
        if assignment:
            facts |= {"limits": assignment.limits, "shadow_costs": assignment.shadow_costs}
        options.echo_json({"rows": len(result), "counts": counts.to_dict(), **facts})
        return
    if assignment:  # standard output may be the table
        options.echo(str(assignment), err=out is None)
    if out is not None:
        lines = [f"{count:>9,}  {arm}" for arm, count in counts.items()]
        read = [f"  {name}: {how}" for name, how in table.readings.items()]
        options.echo("\n".join([str(table), *read, "Recommended:", *lines, f"Wrote {out}"]))
    elif sys.stdout.isatty():
        options.echo(files.table_bytes(result).decode().rstrip())
    else:
        click.echo(files.table_bytes(result), nl=False)


def _by_arm(pairs: tuple[str, ...], rule: "Rule") -> list[tuple[Any, str]]:
    return [(options.arm(arm, rule.treatments), value) for arm, value in options.split(pairs)]


def _limits(rule: "Rule", given: dict[str, Any]) -> dict[str, Any]:
    """The capacities, budget and prices that were given, as :meth:`Rule.assign` takes them."""

    def arms(typed: str) -> tuple[Any, ...]:
        words = [typed] if typed in rule.treatments else options.labels((typed,))
        return tuple(options.arm(word, rule.treatments) for word in words)

    places = [(arms(typed), size) for typed, size in options.split(given["capacity"])]
    limits: dict[str, Any] = {"capacity": options.numbers_by_name(places)} if places else {}
    if (given["budget"] is None) == bool(given["price"]):
        raise click.UsageError("--budget and --price need each other.")
    if given["price"]:
        prices = options.numbers_by_name(_by_arm(given["price"], rule))
        limits |= {"budget": given["budget"], "prices": prices}
    if limits and given["margin"]:
        raise click.UsageError("--margin judges the best arm, so it has no use under limits.")
    return limits


def _advice(
    rule: "Rule", arms: Any, asked: dict[str, Any], given: dict[str, Any]
) -> "pd.DataFrame":
    """The columns to add: the arms that are recommended, and the effects that were asked for."""
    import pandas as pd

    X, number = asked["X"], {arm: k for k, group in enumerate(rule.groups, 1) for arm in group}
    added = pd.DataFrame({"recommended": arms}, X.index)
    added["recommended_group"] = added["recommended"].map(number)
    if given["effects"]:
        by_arm = pd.DataFrame(rule.effects(X), X.index, rule.treatments)
        means = {k: by_arm[group].mean(axis=1) for k, group in enumerate(rule.groups, 1)}
        added = added.join(pd.DataFrame(means).add_prefix("effect_group_"))
    if given["intervals"] or given["control"] or given["margin"]:
        from fusionitr.inference import patient_effects

        control = given["control"] and options.arm(given["control"], rule.treatments)
        found = patient_effects(rule, **asked, margin=given["margin"], control=control)
        every = given["intervals"] or given["control"]
        added = added.join(found.to_frame().iloc[:, 1:] if every else found.near_best)
    return added

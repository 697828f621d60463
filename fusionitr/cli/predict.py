"""``fusionitr predict``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fusionitr.cli import options
from fusionitr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fusionitr.files import Reading, TableFile
    from fusionitr.inputs.arrays import Bools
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
@click.option("--cost", multiple=True, metavar="ARM=NUMBER", help="In the outcome's units.")
@click.option("--eligible", multiple=True, metavar="ARM=COLUMN", help="1 where ARM may be given.")
@click.option("--effects", is_flag=True, help="Add each group's effect beside the average arm.")
@options.drop_missing_option
@click.option("--out", type=options.OUTPUT, help="A table to write.  [default: print CSV]")
@options.force_option
@options.json_option
@options.reading_options
def predict(
    rule_file: Path,
    file: Path,
    keep: tuple[str, ...],
    cost: tuple[str, ...],
    eligible: tuple[str, ...],
    effects: bool,
    drop_missing: bool,
    out: Path | None,
    force: bool,
    as_json: bool,
    reading: "Reading",
) -> None:
    """Recommend an arm for each row of FILE.

    RULE is a rule.json, or the folder that 'fit' wrote. FILE needs only the rule's modifiers.
    """
    import pandas as pd

    from fusionitr import files
    from fusionitr.files.trial import complete_rows

    rule_file = rule_file / "rule.json" if rule_file.is_dir() else rule_file
    if out is not None:
        files.check_output(out, force, inputs=[rule_file, file])
    whole_rule, table = files.load_rule(rule_file), files.open_table(file, reading)
    rule = whole_rule.on_modifiers()
    X = {name: _covariate(table, name, rule) for name in rule.encoder.covariates}
    table.refuse_codes(name for name in X if name not in rule.encoder.levels)
    conditions = [(arm, table.numbers(name)) for arm, name in _by_arm(eligible, rule)]
    needed = X | {column.name: column for _, column in conditions}
    rows = complete_rows(needed, drop_missing, table.rows)
    patients = pd.DataFrame(X, index=range(len(table)))[rows]
    mask = _eligibility(conditions, rule, table, rows) if conditions else None
    costs = options.numbers_by_name(_by_arm(cost, rule))
    arms = pd.Series(rule.predict(patients, costs or None, mask), patients.index)

    number = {arm: k for k, group in enumerate(rule.groups, 1) for arm in group}
    added = {"recommended": arms, "recommended_group": arms.map(number)}
    if effects:
        by_arm = pd.DataFrame(rule.effects(patients), patients.index, rule.treatments)
        added |= {f"effect_group_{number[group[0]]}": by_arm[group[0]] for group in rule.groups}
    result = _kept(table, keep, whole_rule, list(added))[rows].assign(**added)
    counts = arms.value_counts()
    if out is not None:
        files.write_table(result, out, force)
    if dropped := len(table) - len(result):
        options.echo(f"Dropped {dropped:,} of {len(table):,} rows with missing values.", err=True)
    if as_json:
        listing = {"file": out} if out else {"recommendations": result}
        options.echo_json({"rows": len(result), "counts": counts.to_dict(), **listing})
    elif out is not None:
        lines = [f"{count:>9,}  {arm}" for arm, count in counts.items()]
        read = [f"  {name}: {how}" for name, how in table.readings.items()]
        options.echo("\n".join([str(table), *read, "Recommended:", *lines, f"Wrote {out}"]))
    elif sys.stdout.isatty():
        options.echo(files.table_bytes(result).decode().rstrip())
    else:
        click.echo(files.table_bytes(result), nl=False)


def _covariate(table: "TableFile", name: str, rule: "Rule") -> "pd.Series":
    """A column read as it was at the fit, whatever its few new values look like."""
    if name not in rule.encoder.levels:
        return table.numbers(name)
    levels = rule.encoder.levels[name]
    spelt = {str(level).removesuffix(".0"): level for level in levels}
    spelt |= {str(level): level for level in levels}
    text = table.text(name)
    return text.map({cell: spelt.get(cell, cell) for cell in text.dropna().unique()})


def _by_arm(pairs: tuple[str, ...], rule: "Rule") -> list[tuple[Any, str]]:
    from fusionitr.files.names import find_name

    arms = {str(arm): arm for arm in rule.treatments}
    return [(arms[find_name(arm, list(arms), "arm")], value) for arm, value in options.split(pairs)]


def _eligibility(
    conditions: list[tuple[Any, "pd.Series"]], rule: "Rule", table: "TableFile", rows: "Bools"
) -> "pd.DataFrame":
    """Patients by arms: whether all of the arm's conditions hold."""
    import pandas as pd

    mask = pd.DataFrame(True, index=range(len(table)), columns=rule.treatments)[rows]
    for arm, column in conditions:
        if not column[rows].isin([0, 1]).all():
            raise InputError(f"{column.name!r} says who is eligible, so it must hold only 0 and 1.")
        mask[arm] &= column[rows] == 1
    if len(stranded := table.rows[rows][~mask.any(axis=1)]):
        raise InputError(f"No arm is eligible in row {stranded[0]} ({len(stranded):,} in all).")
    return mask


def _kept(
    table: "TableFile", typed: tuple[str, ...], rule: "Rule", added: list[str]
) -> "pd.DataFrame":
    """The columns that tell the rows apart, as written; failing any, the rows' numbers."""
    import pandas as pd

    from fusionitr.files.names import matching_names
    from fusionitr.files.trial import select

    used = {
        name for known in rule.encoder.covariates for name in matching_names(known, table.names)
    }
    names = select(table, typed) or [name for name in table.names if name not in used]
    if taken := [name for name in names if name in added]:
        raise InputError(f"There is a column {taken[0]!r} already. Name those to keep with --id.")
    return pd.DataFrame({name: table.copied(name) for name in names} or {"row": table.rows})

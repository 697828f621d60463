"""``fusionitr verify``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fusionitr.cli import options
from fusionitr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fusionitr.files import Reading

INTERCEPT = "intercept"
FUSIONS = {
    "fusion": "PairwiseFusion",
    "fusion-l2": "L2Fusion",
    "fusion-inf": "LinfFusion",
    "fusion-ridge": "RidgeFusion",
}
LOSSES = ["squared", "logistic", "poisson", "huber", "cox"]
LOSS_OF_OPTION = {"event": "cox", "offset": "poisson", "delta": "huber"}
GROUP_NORMS: dict[str, Any] = {"group-lasso": 2, "group-lasso-inf": "inf"}


@click.command()
@options.trial_options
@click.option("--loss", type=click.Choice(LOSSES), help="[default: squared, or cox with --event]")
@click.option("--event", metavar="COLUMN", help="For cox: 1 for an event, 0 if censored.")
@click.option("--offset", metavar="COLUMN", help="For poisson: the log of the exposure.")
@click.option("--delta", type=float, help="For huber: where the loss turns linear.")
@click.option("--lam", type=float, help="Lambda.  [default without --coef: a tenth of the largest]")
@click.option(
    "--penalty",
    type=click.Choice([*FUSIONS, *GROUP_NORMS]),
    default="fusion",
    show_default=True,
)
@click.option("--coef", type=options.INPUT, help="Your answer: a row an arm, a column a covariate.")
@click.option(
    "--penalty-weights",
    type=options.INPUT,
    help="A table of arms by arms, or for a group lasso of columns and weights.  [default: 1]",
)
@click.option("--shared", multiple=True, metavar="A,B", help="Columns with one free coefficient.")
@click.option("--shared-intercept", is_flag=True, help="Add a shared column of ones.")
@click.option("--no-intercept", is_flag=True, help="Without --coef, give the arms no intercepts.")
@options.json_option
@options.reading_options
def verify(file: Path, reading: "Reading", lam: float | None, **given: Any) -> None:
    """Check coefficients from any program, or our own solver, by the conic solvers and duality.

    \b
    The problem is, with the columns of FILE as they stand,
        minimise loss(eta) + lam * P(B), where eta_i = s_i'theta + x_i'B[arm_i].
    The squared loss is (1/2n) sum_i w_i (y_i - eta_i)^2, and a likelihood's is
    minus its logarithm over n.

    The header of --coef names the columns of x; one called 'intercept' or '(Intercept)' is a
    column of ones. The exit status is 3 unless the check is passed.
    """
    import pandas as pd

    from fusionitr import solvers
    from fusionitr.files import open_table
    from fusionitr.files.trial import read_trial, select
    from fusionitr.inputs.covariates import Encoder
    from fusionitr.losses import loss_class

    if given["coef"] and lam is None:
        raise click.UsageError("--coef needs the --lam at which it was found.")
    kind = given["loss"] or ("cox" if given["event"] else "squared")
    for option, owner in LOSS_OF_OPTION.items():
        if given[option] is not None and kind != owner:
            raise click.UsageError(f"--{option} goes with --loss {owner}.")
    if kind == "cox" and not given["event"]:
        raise click.UsageError("--loss cox needs --event.")
    if kind == "huber" and given["coef"] and given["delta"] is None:
        raise click.UsageError("--coef needs the --delta at which it was found.")
    table = open_table(file, reading)
    coef = given["coef"] and _labelled(given["coef"], reading)
    names, intercept = given["covariates"], not given["no_intercept"]
    if coef is not None:
        intercept = INTERCEPT in coef
        names = names or [name for name in coef if name != INTERCEPT]
    source = read_trial(
        table,
        {role: given[role] for role in ("outcome", "treatment", "weight", "event", "offset")},
        names,
        ["*"] if coef is not None and not names else given["exclude"],
        given["categorical"],
        given["drop_missing"],
    )
    X = source.data.pop("X")
    encoder = Encoder.fit(X)
    X = pd.DataFrame(encoder.transform(X), X.index, encoder.columns)
    if intercept and INTERCEPT not in X:
        X.insert(0, INTERCEPT, 1.0)
    shared = {name: table.numbers(name)[X.index] for name in select(table, given["shared"])}
    shared |= {INTERCEPT: pd.Series(1.0, X.index)} if given["shared_intercept"] else {}
    data = source.data | ({"delta": given["delta"]} if kind == "huber" else {})
    loss = loss_class(kind)(X, **data, shared=pd.DataFrame(shared) if shared else None)

    weights = given["penalty_weights"] and _labelled(given["penalty_weights"], reading)
    penalty = _penalty(given["penalty"], weights, loss)
    lam = solvers.lambda_max(loss, penalty) / 10 if lam is None else lam
    if coef is None:
        check = solvers.verify(loss, penalty, lam)
    else:
        coef = _matched(coef, loss.treatments, loss.columns, given["coef"].name)
        check = solvers.certify(loss, penalty, lam, coef.to_numpy())

    if given["as_json"]:
        facts = {"verdict": check.verdict, "passed": check.passed, "faults": check.faults}
        facts |= {"loss": kind, "duality_gap": check.solution.duality_gap}
        solved = check.table.reset_index(names="solver")
        options.echo_json({**facts, "lambda": lam, "columns": loss.columns, "solvers": solved})
    else:
        lines = [source.description, *source.notes, f"{kind} loss, {penalty!r} at lambda {lam:.6g}"]
        lines.append(f"By arm: {', '.join(loss.columns)}. Shared: {', '.join(shared) or 'none'}.")
        options.echo("\n".join([*lines, "", str(check)]))
    if not check.passed:
        sys.exit(options.NOT_VERIFIED)


def _labelled(path: Path, reading: "Reading") -> "pd.DataFrame":
    """A table of numbers under a header, whose first column labels its rows."""
    import pandas as pd

    from fusionitr.files import Reading, open_table

    def spelt(name: str) -> str:
        return INTERCEPT if name.strip("()").lower() == INTERCEPT else name

    file = open_table(path, Reading(encoding=reading.encoding, header_row=1))
    table = pd.DataFrame({name: file.numbers(name) for name in file.names[1:]})
    if table.empty:
        raise InputError(f"{path.name} needs a column of labels, and then columns of numbers.")
    labels = file.text(file.names[0]).fillna("")
    return table.set_axis(labels).rename(index=spelt, columns=spelt)


def _matched(table: "pd.DataFrame", rows: list, columns: list, file: str) -> "pd.DataFrame":
    """The table with exactly these rows and columns, found by name."""
    from fusionitr.files.names import find_name

    advice = "It needs a header, and each row's label in its first column."
    found = []
    for wanted, have, kind in ((rows, table.index, "row"), (columns, table.columns, "column")):
        try:
            found.append([find_name(str(name), list(have), kind) for name in wanted])
        except InputError as error:
            raise InputError(f"{file}: {error} {advice}") from None
        if len(have) != len(wanted):
            raise InputError(f"{file} has {len(have)} {kind}s of numbers, not {len(wanted)}.")
    return table.loc[found[0], found[1]]


def _penalty(name: str, weights: "pd.DataFrame | None", loss: Any) -> Any:
    from fusionitr import penalties

    matrix = None
    if weights is not None:
        axes = [loss.treatments] * 2 if name in FUSIONS else [loss.columns, list(weights)[:1]]
        matrix = _matched(weights, axes[0], axes[1], "The table of weights").to_numpy()
    if name in FUSIONS:
        return getattr(penalties, FUSIONS[name])(matrix)
    return penalties.GroupLasso(GROUP_NORMS[name], None if matrix is None else matrix[:, 0])

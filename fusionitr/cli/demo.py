"""``fusionitr demo``."""

import shlex
import sys
from pathlib import Path

import click

from fusionitr.cli import options
from fusionitr.cli.fit import folder_option, output_folder


@click.command()
@click.option(
    "--scenario",
    type=click.IntRange(1, 3),
    default=2,
    show_default=True,
    help="Of Ma, Zeng and Liu (2022): 10, 15 or 20 arms.",
)
@options.seed_option
@folder_option
@options.force_option
@options.json_option
def demo(scenario: int, seed: int, out: Path | None, force: bool, as_json: bool) -> None:
    """Simulate a trial of 600 patients, analyse it, and compare the result with the truth."""
    out = output_folder(out, "fusionitr-demo", force, more=["trial.csv"])
    options.echo("Analysing a simulated trial. A first run also compiles the solver.", err=True)

    from fusionitr.datasets import make_scenario
    from fusionitr.files import table_bytes, write_folder
    from fusionitr.report import make_report
    from fusionitr.scaf import SCAF

    data = make_scenario(scenario, 600, random_state=seed)
    report = make_report(
        SCAF(random_state=seed),
        *(data.X, data.y, data.treatment, data.propensity),
        progress=sys.stderr.isatty(),
    )
    write_folder(out, report.files() | {"trial.csv": table_bytes(data.to_frame())}, force)
    model = report.model
    score = data.world.score(model.predict)
    if as_json:
        truth = {"groups": data.groups, "modifiers": data.modifiers, **vars(score)}
        options.echo_json({**report.to_dict(), "truth": truth, "folder": out})
        return

    def compared(found: list, true: list) -> str:
        return "as found" if found == true else f"{true}; the fit found {found}"

    trial, folder = shlex.quote(str(out / "trial.csv")), shlex.quote(str(out))
    options.echo(
        f"{report}\n\n"
        "The truth, known because the trial is simulated\n"
        f"  Groups              {compared(model.groups_, data.groups)}\n"
        f"  Modifiers           {compared(model.modifiers_, data.modifiers)}\n"
        f"  Value of the rule   {score.value:.3f}; "
        f"the best possible is {score.value + score.regret:.3f}\n\n"
        f"Open {out / 'report.html'} or {out / 'dendrogram.png'}. Then try:\n"
        f"  fusionitr fit {trial} --outcome y --treatment treatment\n"
        f"  fusionitr predict {folder} {trial} --out recommendations.csv"
    )

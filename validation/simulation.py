"""The simulation study of Ma, Zeng and Liu (2022): three scenarios at n = 200, 400 and 600.

Regret is the best possible value less the rule's, from the true means of new patients. The oracle
is least squares that is told the groups and the modifiers.
"""

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.stats import gmean

from fusionitr.datasets import scenario
from fusionitr.plots.style import CHOSEN, axes, colour
from validation.harness import Study, options
from validation.release import Release
from validation.rivals import ESTIMATORS

FIRST_SEED = 10_000  # nothing was tuned on these
BASELINES = ["ridge", "cluster, then refit", "lasso", "angle-based", "random forest"]
METHODS = [*ESTIMATORS, "release"]
CELL = ["scenario", "n"]


def by_cell(runs: pd.DataFrame, column: str, statistic: str = "mean") -> pd.DataFrame:
    table = runs.pivot_table(column, CELL, "method", aggfunc=statistic)
    return table[[method for method in METHODS if method in table]]


def ratios(runs: pd.DataFrame) -> pd.DataFrame:
    """The default's mean regret over the oracle's and over the best baseline's."""
    regret = by_cell(runs, "regret")
    rivals = regret.filter(BASELINES)
    table = pd.DataFrame({"to oracle": regret["oracle"], "to best baseline": rivals.min(axis=1)})
    table = table.join(regret.filter(["release"]).add_prefix("to ")).rdiv(regret["default"], axis=0)
    table.index = [f"scenario {number}, n = {n}" for number, n in table.index]
    table.loc["geometric mean"] = gmean(table)
    return table


def boxes(runs: pd.DataFrame, column: str, best: dict[int, float]) -> Figure:
    """One panel a scenario, as in the paper's Figure 1."""
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
    methods = [method for method in METHODS if method in set(runs["method"])]
    for ax, (number, panel) in zip(panels, runs.groupby("scenario"), strict=True):
        sizes = sorted(set(panel["n"]))
        for (n, method), values in panel.groupby(["n", "method"])[column]:
            offset = (methods.index(method) - (len(methods) - 1) / 2) * 0.85 / len(methods)
            axes(ax).boxplot(
                values,
                positions=[sizes.index(n) + offset],
                widths=0.7 / len(methods),
                patch_artist=True,
                boxprops={"facecolor": (shade := colour(METHODS.index(method))), "ec": shade},
                whiskerprops={"color": shade},
                medianprops={"color": "white"},
                flierprops={"marker": ".", "markersize": 2, "markeredgecolor": shade},
                showcaps=False,
            )
        ax.set_xticks(range(len(sizes)), [f"n = {n}" for n in sizes])
        ax.set_title(f"Scenario {number}")
        if column == "value":
            ax.axhline(best[number], color=CHOSEN, linestyle="--", linewidth=0.8)
        if column == "regret":
            ax.set_yscale("log")
    panels[0].set_ylabel(column)
    keys = [Patch(color=colour(METHODS.index(method)), label=method) for method in methods]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def recovery_figure(recovery: pd.DataFrame) -> Figure:
    figure, panels = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
    for ax, (number, panel) in zip(panels, recovery.groupby("scenario"), strict=True):
        sizes = panel.index.get_level_values("n")
        for method in panel:
            axes(ax).plot(sizes, panel[method], "o-", color=colour(METHODS.index(method)))
        ax.set(title=f"Scenario {number}", xlabel="n", xticks=sizes, ylim=(-0.03, 1.03))
    panels[0].set_ylabel("exact recovery")
    figure.legend(recovery.columns, loc="outside lower center", ncols=3, frameon=False)
    return figure


def report(study: Study, runs: pd.DataFrame) -> None:
    best = {s: scenario(s).score(scenario(s).best, 2_000_000).value for s in (1, 2, 3)}
    runs["value"] = runs["scenario"].map(best) - runs["regret"]
    runs.to_csv(study.folder / "runs.csv", index=False)

    for column in ("value", "misclassification", "regret"):
        study.table(column, by_cell(runs, column))
        study.figure(column, boxes(runs, column, best))
    study.table("regret-standard-error", by_cell(runs, "regret", "sem"))
    if runs["recovery"].notna().any():
        study.table("recovery", recovery := by_cell(runs, "recovery"))
        study.figure("recovery", recovery_figure(recovery))
    if {"default", "oracle"} <= set(runs["method"]):
        study.table("regret-ratios", ratios(runs))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, help="in each cell (default 100)")
    parser.add_argument("--methods", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--release", metavar="FOLDER", help="a checkout to pair the runs with")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    args = parser.parse_args()
    study = Study.from_options("simulation", args)
    estimators = {name: ESTIMATORS[name] for name in args.methods}
    estimators |= {"release": Release(args.release)} if args.release else {}
    worlds, sizes = (
        {str(k): scenario(k) for k in (1, 2, 3)},
        [200] if args.quick else [200, 400, 600],
    )
    count = args.runs or (2 if args.quick else 100)
    runs = study.simulate(estimators, worlds, sizes, count, random_state=args.first_seed).runs
    report(study, runs.assign(scenario=runs["world"].astype(int), method=runs["estimator"]))


if __name__ == "__main__":
    main()

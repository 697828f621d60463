"""The figures of the xenograft study, after Figures 3, 4, 5 and C.4 of Ma, Zeng and Liu (2022)."""

from typing import Any

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from fusionitr.plots import plot_dendrogram
from fusionitr.plots.style import CHOSEN, GREY, INK, axes, colour

_TITLES = {"paper": "screened biomarkers, folds by mouse", "blind": "blind genes, folds by line"}


def outcomes(data: dict[str, Any]) -> Figure:
    """The outcome by arm, in the order of the arms' means."""
    by_arm = data["y"].groupby(data["treatment"])
    means, ax = by_arm.mean().sort_values(ascending=False), axes(size=(8, 5))
    ax.boxplot(
        [by_arm.get_group(arm) for arm in means.index],
        showmeans=True,
        medianprops={"color": INK},
        meanprops={"marker": "D", "markersize": 4, "mfc": CHOSEN, "mec": CHOSEN},
        flierprops={"marker": ".", "markeredgecolor": GREY},
    )
    ax.set_xticks(range(1, len(means) + 1), means.index, rotation=50, ha="right")
    ax.set_ylabel("scaled tumour shrinkage\n(diamond: mean)")
    return ax.figure


def values(runs: pd.DataFrame) -> Figure:
    """Each method's held-out value in each repeat, with its mean standard error."""
    figure, panels = _panels(sharex=True, sharey=True)
    for ax, (case, part) in zip(panels, runs.groupby(level=[0, 1], sort=False), strict=True):
        methods = part.groupby("method", sort=False)
        for k, (_, rows) in enumerate(methods):
            ax.errorbar(rows["value"].mean(), k, xerr=rows["value se"].mean(), fmt="D", c=colour(k))
            ax.plot(rows["value"], [k + 0.25] * len(rows), ".", color=colour(k))
        ax.axvline(part["best arm"].mean(), color=CHOSEN, linestyle="--", linewidth=0.8)
        ax.set_yticks(range(len(methods)), [method for method, _ in methods])
        ax.set_ylim(len(methods) - 0.5, -0.5)
        ax.set_title(f"{case[1]}: {_TITLES[case[0]]}", fontsize=10)
    figure.supxlabel(
        "held-out value \u00b1 one standard error (dots: repeats; dashed: best single arm)", size=10
    )
    return figure


def trees(models: pd.Series) -> Figure:
    figure = plt.figure(figsize=(13, 5.5), layout="constrained")
    for panel, (case, model) in zip(figure.subfigures(1, 2), models.items(), strict=True):
        plot_dendrogram(model, ax=panel.subplots())
        panel.suptitle(f"{case[1]}: {_TITLES[case[0]]}", fontsize=10)
    return figure


def tuning(models: pd.Series) -> Figure:
    """The held-out value against lambda, one line for each split."""
    figure, panels = _panels()
    for ax, (case, part) in zip(panels, models.groupby(level=[0, 1], sort=False), strict=True):
        for k, model in enumerate(part):
            table = model.tuning_.query("lam > 0").sort_values("lam")
            ax.semilogx(table["lam"], table["score"], color=colour(k))
            ax.plot(*table.loc[table["chosen"], ["lam", "score"]].T.to_numpy(), "o", c=colour(k))
        ax.set_title(f"{case[1]}: {_TITLES[case[0]]}", fontsize=10)
    figure.supxlabel("lambda (one line a split; dot: chosen)", size=10)
    figure.supylabel("held-out value of the published method", size=10)
    return figure


def _panels(**sharing: bool) -> tuple[Figure, list[Any]]:
    figure, panels = plt.subplots(2, 2, figsize=(9, 5.5), layout="constrained", **sharing)
    return figure, [axes(ax) for ax in panels.flat]

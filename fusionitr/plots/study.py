"""The figure of a simulation study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.plots import style
from fusionitr.plots.bars import error_bars

_MARKERS = "os^DvPX"
_BARS = ["below", "above"]


def plot_study(study: Any, measures: str | Sequence[str] = "regret", ax: Any = None) -> list[Axes]:
    """Draw each estimator's mean, with two Monte Carlo standard errors on either side.

    With several sizes, each measure and world has a panel, with the size along it. With one size
    a world, each measure has a panel, with a row for each world. A positive measure's errors are
    taken on the log scale, and ``recovery`` gets Wilson's interval.

    Parameters
    ----------
    study : the result of :func:`~fusionitr.simulation_study`
    measures : str or list of str
        Columns of ``study.runs``.
    ax : one axes for each panel, optional
    """
    if not hasattr(study, "ratios"):
        raise InputError("plot_study needs the result of simulation_study.")
    summary = study.summary(measures)
    names, worlds = summary.columns.unique(0), summary.index.unique("world")
    estimators = summary.index.unique("estimator")
    runs = study.runs.groupby(summary.index.names).count()
    tables = {name: _with_bars(summary[name].assign(runs=runs[name]), name) for name in names}
    if study.runs.groupby("world")["n"].nunique().max() > 1:
        panels = _panels(ax, len(names), len(worlds), (3.6, 3.0))
        cells = [(name, world) for name in names for world in worlds]
        for panel, (name, world) in zip(panels, cells, strict=True):
            _by_size(panel, tables[name].xs(world), estimators)
            panel.set_title(style.plain(world), size=10)
            panel.set_ylabel(style.plain(study.title(name)))
    else:
        height = 1.2 + len(worlds) * (0.15 + 0.08 * len(estimators))
        panels = _panels(ax, 1, len(names), (3.6 + 3.0 / len(names), height))
        for panel, name in zip(panels, names, strict=True):
            _by_world(panel, tables[name].droplevel("n"), worlds, estimators)
            panel.set_xlabel(style.plain(study.title(name)))
            panel.tick_params(labelleft=panel is panels[0])
    keys = [panels[0].plot([], [], **_look(k))[0] for k in range(len(estimators))]
    labels = [style.plain(name) for name in estimators]
    panels[-1].legend(keys, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return panels


def _with_bars(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    below, above = error_bars(table, measure)
    return table.assign(below=below, above=above)


def _panels(ax: Any, rows: int, columns: int, inches: tuple[float, float]) -> list[Axes]:
    if ax is None:
        from matplotlib import pyplot

        size = (inches[0] * columns, inches[1] * rows)
        ax = pyplot.subplots(rows, columns, figsize=size, layout="constrained")[1]
    if np.size(ax) != rows * columns:
        raise InputError(f"This figure has {rows * columns} panels, but ax has {np.size(ax)}.")
    return [style.axes(panel) for panel in np.ravel(ax)]


def _by_size(ax: Axes, table: pd.DataFrame, estimators: pd.Index) -> None:
    for name, part in table.sort_index().groupby("estimator"):
        k = estimators.get_loc(name)
        beside = 1.02 ** (k - (len(estimators) - 1) / 2)  # so that no bar hides another
        along = part.index.get_level_values("n") * beside
        ax.errorbar(along, part["mean"], part[_BARS].T, **_look(k))
    sizes = table.index.unique("n")
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{n:,}" for n in sizes])
    ax.minorticks_off()
    ax.set_xlabel("Patients")


def _by_world(ax: Axes, table: pd.DataFrame, worlds: pd.Index, estimators: pd.Index) -> None:
    shifts = 0.6 * (np.arange(len(estimators)) + 0.5) / len(estimators) - 0.3
    for name, part in table.groupby("estimator"):
        k = estimators.get_loc(name)
        rows = worlds.get_indexer(part.index.get_level_values("world")) + shifts[k]
        ax.errorbar(part["mean"], rows, xerr=part[_BARS].T, linestyle="", **_look(k))
    style.name_rows(ax, list(worlds), [style.INK] * len(worlds))


def _look(k: int) -> dict[str, Any]:
    return {"color": style.colour(k), "marker": _MARKERS[k % len(_MARKERS)], "markersize": 4}

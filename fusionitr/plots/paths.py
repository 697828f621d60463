"""What happens along the lambdas: the coefficients, and the score that chose among them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullLocator

from fusionitr.errors import InputError
from fusionitr.inputs.covariates import listed
from fusionitr.plots import style

_MOST_PANELS = 6


def plot_paths(
    source: Any,
    columns: Sequence[Any] | None = None,
    groups: Sequence[Sequence[Any]] | None = None,
    ax: Any = None,
) -> list[Axes]:
    """Draw each arm's coefficient against lambda, in one panel a column.

    Parameters
    ----------
    source : Path or fitted SCAF
        A model's path is on its standardised columns.
    columns : list, optional
        By default the six columns in which the arms differ most.
    groups : lists of labels, optional
        Colour the arms by these groups; by default a model's own.
    ax : axes, or one for each column, optional
    """
    path = style.fitted(source, "path_", "coefs")
    arms, names = list(path.loss.treatments), list(path.loss.columns)
    order = np.argsort(path.lams)
    lams, coefs = np.asarray(path.lams)[order], path.coefs[order]
    given = None if ax is None else list(np.ravel(ax))
    if columns is None:
        widest = np.argsort(-np.ptp(coefs, axis=1).max(axis=0), kind="stable")
        columns = [names[k] for k in sorted(widest[: len(given or range(_MOST_PANELS))])]
    columns = [columns] if isinstance(columns, str | int) else list(columns)
    if not columns or any(name not in names for name in columns):
        raise InputError(f"columns must be among {listed(names)}, not {columns}.")
    panels = given or _panels(len(columns))
    if len(panels) < len(columns):
        raise InputError(f"There are {len(columns)} columns to draw, but {len(panels)} axes.")
    groups = getattr(source, "groups_", [[arm] for arm in arms]) if groups is None else groups
    colours = style.group_colours(groups)
    for panel, name in zip(panels, columns, strict=False):
        title = name if isinstance(name, str) else f"column {name}"
        style.axes(panel).set_title(style.plain(title, 32), size=10)
        lines = [np.column_stack([lams, curve]) for curve in coefs[:, :, names.index(name)].T]
        shades = [colours.get(arm, style.GREY) for arm in arms]
        panel.add_collection(LineCollection(lines, colors=shades, linewidths=1.1, alpha=0.85))
        panel.autoscale_view()
        style.lambda_axis(panel, lams.tolist())
        if path is not source:
            panel.axvline(source.lam_, color=style.CHOSEN, linestyle=(0, (3, 2)), linewidth=1.2)
    panels[0].set_ylabel("Coefficient")
    if 1 < len(groups) <= len(style.COLOURS):
        keys = [panels[0].plot([], [], color=colours[group[0]])[0] for group in groups]
        words = [style.plain(g[0], 20) + f" and {len(g) - 1} more" * (len(g) > 1) for g in groups]
        if given:
            panels[0].legend(keys, words, frameon=False, fontsize=9)
        else:
            place: Any = {"loc": "outside right upper", "frameon": False, "fontsize": 9}
            panels[0].figure.legend(keys, words, **place)
    return panels


def plot_tuning(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the score of each candidate of a fitted SCAF against lambda, and ring the chosen one.

    A band is one standard error of the gap to the chosen fit.
    """
    table = style.fitted(model, "tuning_", "columns")
    if table["score"].isna().all():
        raise InputError("This model's lambda or number of groups was fixed, so nothing was tuned.")
    ax = style.axes(ax, (8.5, 3.8))
    curve = table.sort_values("lam")
    ax.plot(curve["lam"], curve["score"], ".-", color=style.colour(0))
    if "se" in curve:
        low, high = curve["score"] - curve["se"], curve["score"] + curve["se"]
        ax.fill_between(curve["lam"], low, high, color=style.colour(0), alpha=0.12, linewidth=0)
    chosen = table[table["chosen"]].fillna({"lam": model.lam_})
    ring: Any = {"markersize": 12, "fillstyle": "none", "color": style.CHOSEN, "clip_on": False}
    ax.plot(chosen["lam"], chosen["score"], "o", label="chosen", **ring)
    style.lambda_axis(ax, [*table["lam"].dropna(), model.lam_])
    ax.set_ylabel(model.criterion_[:1].upper() + model.criterion_[1:])
    if 0 < 8 * table["score"].min() < table["score"].max() and "error" in model.criterion_:
        ax.set_yscale("log")
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        ax.yaxis.set_minor_locator(NullLocator())
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1.0, 1.0))
    return ax


def _panels(count: int) -> list[Axes]:
    from matplotlib import pyplot

    width = 2 if count == 4 else min(count, 3)
    height = math.ceil(count / width)
    figure = pyplot.figure(figsize=(2.6 * width + 3, 2.6 * height + 0.4), layout="constrained")
    return [figure.add_subplot(height, width, k + 1) for k in range(count)]

"""The forest plot of the arms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.plots import style


def plot_forest(
    comparison: Any, groups: Sequence[Sequence[Any]] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each arm's difference from the control or the best, the best arm first.

    A filled mark is an arm whose simultaneous interval excludes 0.

    Parameters
    ----------
    comparison : the result of :func:`~fusionitr.compare_arms`
    groups : list of lists of arms, optional
        Such as a model's ``groups_``, to colour the arms by.
    """
    if not hasattr(comparison, "best_mean"):
        raise InputError("plot_forest needs the result of compare_arms.")
    table = comparison.arms.sort_values("mean", ascending=comparison.smaller_is_better)
    colours = style.group_colours(groups or [])
    shades = [colours.get(arm, style.INK) for arm in table.index]
    ax = style.axes(ax, (6.4, 1.2 + style.row_inches(len(table)) * len(table)))
    points = style.name_rows(ax, list(table.index), shades)
    rows, excludes = np.arange(len(table)), (table["lower"] > 0) | (table["upper"] < 0)
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    ax.hlines(rows, table["lower"], table["upper"], shades, linewidth=1.2)
    faces = np.where(excludes, shades, "white")
    ax.scatter(table["difference"], rows, (0.6 * points) ** 2, faces, edgecolors=shades, zorder=3)
    for row in np.flatnonzero(table["difference"].isna()).tolist():
        note = "control" if table.index[row] == comparison.control else "not identified"
        ax.text(0, row, f" {note}", size=points, color=style.FAINT, va="center")
    direction = "smaller" if comparison.smaller_is_better else "larger"
    intervals = f"Simultaneous {100 * comparison.level:g}% intervals; {direction} is better"
    ax.set_xlabel(f"{style.plain(comparison.title, 80)}\n{intervals}")
    return ax

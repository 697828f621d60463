"""What happens along the lambdas: the coefficients, and the score that chose among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from fusionitr.errors import InputError
from fusionitr.inputs.covariates import listed
from fusionitr.plots import style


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
    if columns is None:
        widest = np.argsort(-np.ptp(coefs, axis=1).max(axis=0), kind="stable")
        columns = [
            names[k] for k in sorted(widest[: style.MOST_PANELS if ax is None else np.size(ax)])
        ]
    columns = [columns] if isinstance(columns, str | int) else list(columns)
    if not columns or any(name not in names for name in columns):
        raise InputError(f"columns must be among {listed(names)}, not {columns}.")
    panels = style.panels(len(columns), ax)
    groups = getattr(source, "groups_", [[arm] for arm in arms]) if groups is None else groups
    colours = style.group_colours(groups)
    shades = [colours.get(arm, style.GREY) for arm in arms]
    for panel, name in zip(panels, columns, strict=False):
        title = name if isinstance(name, str) else f"column {name}"
        panel.set_title(style.plain(title, 32), size=10)
        for shade in dict.fromkeys(shades):  # one broken line a colour, which a legend can avoid
            curves = coefs[:, np.array(shades) == shade, names.index(name)].T
            y = np.column_stack([curves, np.full(len(curves), np.nan)])
            x = np.tile([*lams, np.nan], len(curves))
            panel.plot(x, y.ravel(), color=shade, linewidth=1.1, alpha=0.85)
        style.lambda_axis(panel, lams.tolist())
        if path is not source:
            panel.axvline(source.lam_, color=style.CHOSEN, linestyle=(0, (3, 2)), linewidth=1.2)
    panels[0].set_ylabel("Coefficient")
    if 1 < len(groups) <= len(style.COLOURS):
        keys = [panels[0].plot([], [], color=colours[group[0]])[0] for group in groups]
        words = [style.plain(g[0], 20) + f" and {len(g) - 1} more" * (len(g) > 1) for g in groups]
        style.legend(panels[0], keys, words, outside=ax is None)
    return panels


def plot_tuning(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the score of each candidate of a fitted SCAF, and ring the chosen one.

    The averaging model's candidates are the cuts of its tree, by their numbers of groups. The path
    method's are lambdas, and a band is one standard error of the gap to the best score.
    """
    if not hasattr(model, "tuning_"):
        raise InputError(f"This plot needs a fitted SCAF, and got this {type(model).__name__}.")
    along = "lam" if model.method_ == "path" else "n_groups"
    table = model.tuning_.sort_values(along)
    x, score, chosen = table[along], table["score"], table["chosen"]
    if score.isna().all():
        raise InputError("This model's lambda or number of groups was fixed, so nothing was tuned.")
    ax = style.axes(ax, (6.4, 3.4))
    ax.plot(x, score, ".-", color=style.colour(0))
    ring: Any = {"markersize": 12, "fillstyle": "none", "color": style.CHOSEN, "clip_on": False}
    ax.plot(x[chosen], score[chosen], "o", **ring)
    ax.set_title(style.groups_at(len(model.groups_), model.lam_), **style.CAPTION)
    if along == "n_groups":
        ax.set(xlabel="Groups", ylabel="Expected loss for a pair of arms")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return ax
    low, high = score - table["se"], score + table["se"]
    ax.fill_between(x, low, high, color=style.colour(0), alpha=0.12, linewidth=0)
    style.lambda_axis(ax, x.tolist())
    ax.set_ylabel(model.criterion_[:1].upper() + model.criterion_[1:])
    if 0 < 8 * score.min() < score.max() and "loss" in model.criterion_:
        ax.set_yscale("log")
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        ax.yaxis.set_minor_locator(NullLocator())
    return ax

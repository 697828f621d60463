"""Which arms belong together: at one lambda, under the posterior, and across resamples."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

from fusionitr.errors import InputError
from fusionitr.plots import style
from fusionitr.plots.dendrogram import leaf_order


def plot_fusion_graph(source: Any, ax: Axes | None = None) -> Axes:
    """Draw the arms on a circle, with an edge between each two whose coefficients are fused.

    ``source`` is a Solution or a fitted SCAF.
    """
    from fusionitr.tree import fusion_graph

    solution = style.fitted(source, "solution_", "groups")
    groups, graph = solution.groups, fusion_graph(solution)
    arms, colours = [arm for group in groups for arm in group], style.group_colours(groups)
    gaps = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    turns = (np.arange(len(arms)) + gaps) / (len(arms) + len(groups) * (len(groups) > 1))
    angles = np.pi / 2 - 2 * np.pi * turns
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    place = dict(zip(arms, places, strict=True))

    words = [style.plain(arm, 28) for arm in arms]
    points, ring = (10, 3.2) if len(arms) <= 40 else (8, min(len(arms) / 18, 30))
    inches = ring + 0.018 * points * max(map(len, words)) + 0.6
    ax = style.axes(ax, (inches, inches + 0.3))
    edges = [(place[first], place[second]) for first, second in graph.edges]
    shades = [colours[first] for first, _ in graph.edges]
    faint = min(0.7, 3 / max(map(len, groups)) + 0.02)
    ax.add_collection(LineCollection(edges, colors=shades, linewidths=1, alpha=faint))
    ax.scatter(
        places[:, 0], places[:, 1], s=points**2 / 2, c=[colours[arm] for arm in arms], zorder=3
    )
    for arm, word, angle in zip(arms, words, angles, strict=True):
        left = math.cos(angle) < -1e-9
        ax.annotate(
            word, place[arm], 7 * place[arm], textcoords="offset points", color=colours[arm],
            size=points, ha="right" if left else "left", va="center", rotation_mode="anchor",
            rotation=(math.degrees(angle) + 180 * left) * (len(word) > 3 or len(arms) > 40),
        )  # fmt: skip
    reach = inches / ring
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_title(style.groups_at(len(groups), solution.lam), size=10)
    ax.set_axis_off()
    return ax


def plot_stability(stability: Any, model: Any = None, ax: Axes | None = None) -> Axes:
    """Draw how sure it is that each two arms share a group.

    Parameters
    ----------
    stability : fitted SCAF, or the table from :func:`~fusionitr.group_stability`
        Of a model, ``together_`` is drawn.
    model : fitted SCAF, optional
        Puts a table's arms in the order of the dendrogram, and frames the groups.
    """
    if hasattr(stability, "together_"):
        stability, model = stability.together_, stability
        if stability is None:
            raise InputError(
                "The path method gives no probabilities. Draw the table from group_stability."
            )
    if not isinstance(stability, pd.DataFrame) or set(stability.index) != set(stability.columns):
        raise InputError("stability must be a table with the arms on both axes.")
    arms = _alike_together(stability) if model is None else leaf_order(model.tree_)
    if set(arms) != set(stability.index):
        raise InputError("The model and the stability table have different arms.")
    groups = [] if model is None else model.groups_
    colours = style.group_colours(groups)
    shades = [colours.get(arm, style.INK) for arm in arms]
    shares = stability.loc[arms, arms].to_numpy(dtype=float)

    longest = max(len(style.plain(arm)) for arm in arms)
    side = min(max(2.4, 0.9 * len(arms) * style.row_inches(len(arms))), 30) + 0.075 * longest
    ax = style.axes(ax, (side + 1.1, side))
    ax.set_facecolor(style.GREY)  # shows where no resample held both arms
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    points = style.name_rows(ax, arms, shades)
    upright = longest <= 2 and len(arms) <= 12
    ax.set_xticks(
        range(len(arms)), map(style.plain, arms), size=points, rotation=90 * (not upright)
    )
    for text, shade in zip(ax.get_xticklabels(), shades, strict=True):
        text.set_color(shade)
    ax.tick_params(axis="x", length=0)
    ax.spines["bottom"].set_visible(False)
    for group in style.marked(groups):
        first, size = min(map(arms.index, group)) - 0.5, len(group)
        frame = Rectangle((first, first), size, size, fill=False, linewidth=1.5, clip_on=False)
        ax.add_patch(frame).set_edgecolor(style.CHOSEN)
    if len(arms) <= 8:
        for (i, j), share in np.ndenumerate(shares):
            ink = "white" if share > 0.55 else style.INK
            word = f"{share:.0%}" if share >= 0 else "?"
            ax.text(j, i, word, ha="center", va="center", color=ink, size=9)
    bar = ax.inset_axes((1.04, 0.0, min(0.16 / side * 1.4, 0.05), min(4 / side, 1.0)))
    label = (
        "Probability" if stability is getattr(model, "together_", None) else "Resamples together"
    )
    ax.figure.colorbar(image, cax=bar, label=label, format="{x:.0%}")
    return ax


def _alike_together(stability: pd.DataFrame) -> list[Any]:
    from scipy.cluster import hierarchy

    rows = stability.fillna(0).to_numpy(dtype=float)
    return stability.index[hierarchy.leaves_list(hierarchy.linkage(rows, "ward"))].tolist()

"""The dendrogram of a cluster tree, as in Figure 2 of Ma, Zeng and Liu (2022)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import listed
from fusionitr.plots import style

_ADVICE = "This penalty does not fuse arms: plot_complexity shows its path"
_BACKING = {"facecolor": "white", "alpha": 0.8, "pad": 0.3, "linewidth": 0}
_ROOM = (40, 11)  # points across and down for one number, before long names narrow the axes


def plot_dendrogram(
    source: Any,
    lam: float | None = None,
    groups: Sequence[Sequence[Any]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the arms merging as lambda grows, with the chosen lambda and its groups framed.

    Under the averaging model each merge has a dot, the darker the more probable it is that all its
    arms share a group. That support is written beside it where there is room.

    Parameters
    ----------
    source : ClusterTree or fitted SCAF
        Arms that never merge run to the edge of the plot.
    lam : float, optional
        Where to cut; by default a model's own choice.
    groups : lists of labels, optional
        Colour the arms by these groups, such as the true ones, in place of the framed ones.

    Examples
    --------
    >>> from fusionitr import LeastSquares, cluster_tree, solve_path
    >>> from fusionitr.penalties import PairwiseFusion
    >>> loss = LeastSquares([[1.0]] * 3, [0.0, 5.0, 1.0], treatment=["a", "b", "c"])
    >>> ax = plot_dendrogram(cluster_tree(solve_path(loss, PairwiseFusion())), lam=0.3)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['a', 'c', 'b']
    """
    tree = style.fitted(source, "tree_", "cuts")
    chosen = None if lam is None else tree.cut(lam=lam)
    if lam is None and source is not tree:
        lam, chosen = source.lam_, source.groups_
    arms = leaf_order(tree)
    row = {arm: k for k, arm in enumerate(arms)}
    colours = style.group_colours((chosen or []) if groups is None else groups)
    if unknown := [label for label in colours if label not in row]:
        raise InputError(f"groups names {listed(unknown)}, but the arms are {listed(arms)}.")
    colours = dict.fromkeys(arms, style.INK) | colours

    ax = style.axes(ax, (7.5, 1.6 + len(arms) * style.row_inches(len(arms))))
    style.lambda_axis(ax, [*tree.heights, lam or 0.0])
    style.name_rows(ax, arms, [colours[arm] for arm in arms])
    merges = _draw_branches(ax, tree, row, colours)
    if lam is not None and chosen is not None:
        _draw_cut(ax, lam, [[row[arm] for arm in group] for group in chosen])
    if getattr(source, "support_", None) is not None:
        _draw_support(ax, merges, source.support_["support"].to_numpy())
    if source is not tree and not fuses_arms(source):
        ax.set_title(_ADVICE, **style.CAPTION)
    return ax


def fuses_arms(model: Any) -> bool:
    """Whether a fitted model's penalty makes arms equal, so that its tree means something."""
    return bool(model.solution_.penalty.fuses_rows(model.solution_.coef.shape))


def leaf_order(tree: Any) -> list[Any]:
    """The arms from the top of the dendrogram down. Every group of every cut is one run."""
    return [tree.treatments[arm] for arm in np.lexsort(tree.levels)]


def _draw_branches(ax: Axes, tree: Any, row: dict[Any, int], colours: dict[Any, str]) -> Floats:
    """Return the lambda and the row of each merge, in the order of ``tree.merges``."""
    graph, lines, shades = tree.graph, [], []
    middle: dict[int, float] = {}
    for node in sorted(graph):  # parts come before their merge
        lam, members = graph.nodes[node]["lam"], graph.nodes[node]["members"]
        span = [middle[part] for part in graph[node]] or [row[members[0]]]
        y = middle[node] = (min(span) + max(span)) / 2
        ends = [graph.nodes[above]["lam"] for above in graph.predecessors(node)]
        end = ends[0] if ends else ax.get_xlim()[1]
        lines += [[(lam, min(span)), (lam, max(span))], [(lam, y), (end, y)]]
        found = {colours[arm] for arm in members}
        shades += [found.pop() if len(found) == 1 else style.FAINT] * 2
    drawn = LineCollection(lines, colors=shades, linewidths=1.4, clip_on=False, zorder=3)
    ax.add_collection(drawn, autolim=False)
    merges = [(graph.nodes[node]["lam"], middle[node]) for node in range(len(row), len(graph))]
    return np.reshape(merges, (-1, 2))


def _draw_support(ax: Axes, merges: Floats, support: Floats) -> None:
    """Later merges are written first, and a number is left out if it would touch one of theirs."""
    dots: Any = {"cmap": "Greys", "vmin": 0, "vmax": 1, "edgecolors": style.INK, "linewidths": 0.6}
    ax.scatter(merges[:, 0], merges[:, 1], 22, support, clip_on=False, zorder=4, **dots)
    ax.set_xlabel(f"{ax.get_xlabel()}\nAt each merge, the probability that its arms are alike")
    points = ax.transData.transform(merges) * 72 / ax.figure.dpi
    written: list[int] = []
    for k in reversed(range(len(merges))):
        if (abs(points[written] - points[k]) > _ROOM).any(axis=1).all():
            written.append(k)
            ax.annotate(
                f"{support[k]:.2f}", tuple(merges[k]), (4, 2), textcoords="offset points",
                size=8, color=style.INK, va="bottom", zorder=5, bbox=_BACKING,
            )  # fmt: skip


def _draw_cut(ax: Axes, lam: float, groups: list[list[int]]) -> None:
    ax.axvline(lam, color=style.CHOSEN, linestyle=(0, (3, 2)), linewidth=1.3, clip_on=False)
    ax.set_title(style.groups_at(len(groups), lam), **style.CAPTION)
    for rows in style.marked(groups):
        corner = (0.0, min(rows) - 0.4)
        frame = {"facecolor": "#f4f4f4", "edgecolor": style.GREY, "linestyle": ":"}
        ax.add_patch(Rectangle(corner, lam, len(rows) - 0.2, **frame))  # type: ignore[arg-type]

"""The figure of a comparison of penalties."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.plots import style
from fusionitr.plots.dendrogram import leaf_order


def plot_comparison(comparison: Any, ax: Any = None) -> list[Axes]:
    """Draw each penalty's held-out value with its interval, and beside it the groups that it found.

    Parameters
    ----------
    comparison : the result of :func:`~fusionitr.compare_penalties`
    ax : two axes, optional
    """
    if not hasattr(comparison, "evaluations"):
        raise InputError("plot_comparison needs the result of compare_penalties.")
    names, models = list(comparison.models), list(comparison.models.values())
    arms = leaf_order(models[0].tree_)
    labels = [style.plain(arm, 24) for arm in arms]
    if ax is None:
        from matplotlib import pyplot

        widths = [3.5, min(max(3.0, 0.22 * len(arms)), 14.0)]
        beside, below = (0.08 * max(map(len, t)) for t in (map(style.plain, names), labels))
        size = (max(1.5, beside) + sum(widths), 1.6 + below + 0.35 * len(names))
        ax = pyplot.subplots(1, 2, figsize=size, width_ratios=widths, layout="constrained")[1]
    if np.size(ax) != 2:
        raise InputError(f"plot_comparison draws on two axes, and was given {np.size(ax)}.")
    left, right = (style.axes(panel) for panel in np.ravel(ax))

    evaluation = comparison.evaluations[names[0]]
    values = [*(e.value for e in comparison.evaluations.values()), evaluation.best_arm_value]
    shades = [style.INK] * len(names) + [style.GREY]
    for row, (value, shade) in enumerate(zip(values, shades, strict=True)):
        left.plot([value.lower, value.upper], [row, row], color=shade, linewidth=1.2)
        left.plot(value.estimate, row, "o", color=shade)
    style.name_rows(left, [*names, "best single arm"], [*shades[:-1], style.FAINT])
    direction = "smaller" if evaluation.smaller_is_better else "larger"
    left.set_title(f"Held-out value, with {100 * value.level:g}% interval", size=10)
    left.set_xlabel(f"{direction.capitalize()} is better")

    position = {arm: k for k, arm in enumerate(arms)}
    for row, model in enumerate(models):
        groups = sorted(sorted(position[arm] for arm in group) for group in model.groups_)
        for k, group in enumerate(group for group in groups if len(group) > 1):
            right.plot(group, [row] * len(group), "s", color=style.colour(k), markersize=11)
            for place in group:
                right.text(
                    place,
                    row,
                    str(k + 1),
                    color="white",
                    size=7.5,
                    ha="center",
                    va="center_baseline",
                )
        lone = [group[0] for group in groups if len(group) == 1]
        right.plot(lone, [row] * len(lone), "s", color=style.GREY, markersize=10, fillstyle="none")
    right.set_xticks(range(len(arms)), labels, rotation=90 * (max(map(len, labels)) > 2), size=9)
    right.set(xlim=(-0.6, len(arms) - 0.4), ylim=left.get_ylim(), yticks=[])
    right.spines["left"].set_visible(False)
    right.set_title("Each arm's group; hollow if alone", size=10)
    right.set_xlabel("Arm")
    return [left, right]

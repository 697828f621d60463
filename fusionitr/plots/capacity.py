"""What more places, or more money, would gain."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.plots.style import FAINT, axes, colour, fitted, plain

POINTS = 21


def plot_capacity(
    model: Any, X: Any, limit: Any = None, ax: Axes | None = None, **given: Any
) -> Axes:
    """The patients' mean predicted gain as one limit grows, until it no longer binds.

    The slope is the shadow price over the number of patients. Sizes that cannot be met are left
    out.

    Parameters
    ----------
    model : a fitted SCAF, or its rule
    X
        The patients.
    limit : an arm, or a tuple of arms
        Leave it out, and give ``prices``, to vary the budget.
    **given
        ``costs``, ``eligible``, ``capacity``, ``budget`` and ``prices``, as in ``predict``.
    """
    rule = fitted(model, "rule_", "assign")
    if limit is None and given.get("prices") is None:
        raise InputError("Name the arm whose capacity varies, or give prices to vary the budget.")
    others = {key: size for key, size in dict(given.get("capacity", {})).items() if key != limit}

    def assigned(size: float) -> Any:
        varied = {"budget": size} if limit is None else {"capacity": {limit: size} | others}
        return rule.assign(X, **given | varied)

    unlimited = assigned(sys.float_info.max)
    sizes = np.linspace(0, unlimited.limits["used"].iloc[-1 if limit is None else 0], POINTS)
    values = {}
    for size in np.unique(sizes if limit is None else sizes.round()):
        with suppress(InputError):
            values[size] = assigned(size).value

    ax = axes(ax)
    ax.plot(list(values), list(values.values()), color=colour(0), marker="o", markersize=3)
    line = ax.axhline(unlimited.value, color=FAINT, linestyle="--", linewidth=1)
    ax.legend([line], ["without this limit"], frameon=False, loc="lower right")
    name = unlimited.limits["limit"].iloc[0]
    ax.set_xlabel("Budget" if limit is None else f"Places for {plain(name)}")
    ax.set_ylabel("Mean predicted gain over the average arm")
    return ax

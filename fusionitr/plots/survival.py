"""Survival curves by group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.inputs.positions import positions
from fusionitr.inputs.trial import as_trial
from fusionitr.plots import style
from fusionitr.plots.series import series
from fusionitr.propensity.censoring import kaplan_meier

_MOST_STEPS = 1000
_LINE = 13  # points between the rows of the numbers at risk


def plot_survival(
    model: Any,
    y: Any,
    treatment: Any,
    event: Any,
    sample_weight: Any = None,
    *,
    groups: Sequence[Sequence[Any]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the Kaplan-Meier curve of each group, with the numbers at risk and the horizon.

    The curves have no bands, since the same patients chose the groups. For tests that allow for
    that, see :func:`~fusionitr.compare_groups`.

    Parameters
    ----------
    model : fitted SCAF
    y, treatment, event, sample_weight
        As in :meth:`SCAF.fit`. Where treatment was not randomised, give balancing weights.
    groups : lists of labels, optional
        By default the model's six largest, or its arms if they are all one group.
    """
    curves = series(model, groups)
    if event is None:
        raise InputError("Survival curves need event: which of the times ended in the event.")
    trial = as_trial(
        np.empty((np.size(y), 0)), y, treatment, None, None, sample_weight, event=event
    )
    arm = positions(trial.treatments, model.treatments_, "treatment")[trial.arm]
    ax = style.axes(ax, (7.5, 4.0 + len(curves) * _LINE / 72))
    ax.set(xlim=(0, trial.y.max()), ylim=(0, 1.02), xlabel="Time", ylabel="Free of the event")
    ax.yaxis.set_major_formatter("{x:.0%}")
    ticks = [tick for tick in ax.get_xticks() if tick <= trial.y.max()]
    _write_row(ax, 0, "At risk", {}, style.INK)
    for k, curve in enumerate(curves, 1):
        rows = np.isin(arm, curve.arms)
        time, weight = trial.y[rows], trial.weight[rows]
        if rows.any():
            found = kaplan_meier(time, np.asarray(trial.event)[rows], weight)
            kept = np.unique(np.linspace(0, len(found.times) - 1, _MOST_STEPS).round().astype(int))
            steps = np.append(0, found.times[kept]), np.append(1, found.survival[kept])
            ax.step(*steps, where="post", color=curve.colour, linewidth=1.5)
        _write_row(ax, k, curve.name, {t: weight @ (time >= t) for t in ticks}, curve.colour)
    if model.horizon_ is not None:
        ax.axvline(model.horizon_, color=style.GREY, linestyle=(0, (3, 2)), linewidth=1.2)
        ax.set_title(f"Dashed: the horizon, {model.horizon_:g}", size=9, loc="right")
    return ax


def _write_row(ax: Axes, row: int, name: str, at_risk: dict[float, float], colour: str) -> None:
    """One line under the axis. Its name serves as the legend."""
    down = -40 - _LINE * row
    text: Any = {"textcoords": "offset points", "size": 9, "color": colour, "va": "center"}
    ax.annotate(name, (0, 0), (-22, down), ha="right", **text)
    for time, count in at_risk.items():
        ax.annotate(f"{count:,.0f}", (time, 0), (0, down), ha="center", **text)

"""The power curve of a planned trial."""

from typing import Any

from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.plots import style
from fusionitr.plots.bars import error_bars


def plot_power(plan: Any, ax: Axes | None = None) -> Axes:
    """Draw what each simulated size gave, with two Monte Carlo errors, and the size needed.

    Parameters
    ----------
    plan : the result of :func:`~fusionitr.plan_trial`
    """
    if not hasattr(plan, "curve"):
        raise InputError("plot_power needs the result of plan_trial.")
    ax, curve = style.axes(ax), plan.curve
    bars = error_bars(curve, plan.measure)
    ax.errorbar(curve.index, curve["mean"], bars, fmt="o", color=style.colour(0), ms=4)
    ax.plot(plan.line.index, plan.line, color=style.colour(0))
    ax.axhline(plan.target, color=style.GREY, linestyle="--", linewidth=0.8)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    limits = ax.get_xlim()
    if plan.size is not None:
        ax.axvline(plan.size, color=style.CHOSEN, linewidth=1)
        ax.axvspan(plan.lower, plan.upper, color=style.CHOSEN, alpha=0.1, linewidth=0)
    ax.set(xlim=limits, xlabel="Patients")
    if plan.measure == "recovery":
        ax.set(ylim=(-0.02, 1.02), ylabel="Chance of finding the groups")
    else:
        ax.set(ylim=(0, None), ylabel="Mean regret")
    ax.set_title(repr(plan).replace(" (", "\n("), size=10)
    return ax

"""Loss against budget, and who gets recruited."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from fusionitr.allocation import Allocation, SimulatedTrials
from fusionitr.errors import InputError
from fusionitr.plots.style import INK, axes, colour, plain

MEASURES = {
    "loss": ("variance", "Loss in the worst subpopulation"),
    "run_loss": ("variance", "Loss in each run's worst subpopulation"),
    "worst_error": ("worst-error", "Worst chance of choosing a wrong arm"),
    "found": ("most-found", "Subpopulations whose best arm is found"),
}


def plot_loss_curves(
    results: SimulatedTrials | Sequence[SimulatedTrials] | Mapping[Any, SimulatedTrials],
    measure: str = "loss",
    relative: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Each policy's curve as the trial grows, with a 95% Monte Carlo band, and the oracle's.

    Parameters
    ----------
    results
        Simulations of one problem; a dict's keys name them.
    measure : "loss", "run_loss", "worst_error" or "found"
        For the last two, the oracle's curve is the bound that it optimises.
    relative
        Divide by the oracle's curve, which shows small differences better.
    """
    if measure not in MEASURES:
        raise InputError(f"There is no measure {measure!r}; choose from {', '.join(MEASURES)}.")
    results = [results] if isinstance(results, SimulatedTrials) else results
    named = list(
        results.items() if isinstance(results, Mapping) else ((r.policy, r) for r in results)
    )
    if not named:
        raise InputError("There are no simulations to plot.")
    truth, (criterion, words) = named[0][1].truth, MEASURES[measure]
    if not all(truth.same_problem(result.truth) for _, result in named):
        raise InputError("The simulations are of different problems, so they share no oracle.")
    budgets = np.unique(np.concatenate([result.curve.index for _, result in named]))
    oracle = np.array([truth.oracle(budget, criterion).loss for budget in budgets])
    if measure == "found":
        oracle = np.maximum(truth.cells.shape[0] - oracle, 0)
    elif measure == "worst_error":
        oracle = np.minimum(oracle, 1)
    unit = np.where(oracle > 0, oracle, np.nan) if relative else np.ones(len(budgets))

    ax, lines = axes(ax), []
    for k, (_, result) in enumerate(named):
        x = result.curve.index.to_numpy()
        y, se = (
            result.curve[c].to_numpy() / unit[budgets.searchsorted(x)]
            for c in (measure, f"{measure}_se")
        )
        lines += ax.plot(x, y, color=colour(k), marker="o" if len(x) == 1 else "")
        ax.fill_between(x, y - 1.96 * se, y + 1.96 * se, color=colour(k), alpha=0.2, linewidth=0)
    lines += ax.plot(budgets, oracle / unit, color=INK, linestyle="--", linewidth=1)
    if criterion == "variance" and not relative and oracle.all():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    names = [plain(name) for name, _ in named] + ["oracle" + "'s bound" * (criterion != "variance")]
    ax.legend(lines, names, frameon=False)
    ax.set(xlabel="Patients", ylabel=words + ",\nas a multiple of the oracle's" * relative)
    return ax


def plot_allocation(plan: Allocation | SimulatedTrials, ax: Axes | None = None) -> Axes:
    """A bar of patients for each subpopulation, split by arm; for a simulation, the means."""
    if isinstance(plan, Allocation):
        cells, counts = plan.cells, plan.counts
    else:
        cells, counts = plan.truth.cells, plan.counts.mean(axis=0)
    subpopulations, arms = cells.shape
    ax = axes(ax, (6.4, min(1.6 + 0.35 * max(subpopulations, min(arms, 10) * 0.7), 12)))
    rows, starts = np.arange(subpopulations), counts.cumsum(axis=1) - counts
    bars = [
        ax.barh(rows, counts[:, j], left=starts[:, j], color=colour(j), edgecolor="white", lw=0.5)
        for j in range(arms)
    ]
    shown = rows[:: -(-subpopulations // 40)]
    ax.set_yticks(shown, [plain(cells.subpopulations[i], 32) for i in shown])
    ax.set(xlabel="Patients", ylabel="Subpopulation", ylim=(subpopulations - 0.4, -0.6))
    title = "Arm" if arms <= 10 else f"First 10 of {arms} arms"
    names = [plain(label, 24) for label in cells.treatments[:10]]
    ax.legend(bars[:10], names, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax

"""The figure of a path that is no tree: its degrees of freedom, and its knots or rank."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fusionitr.plots import style


def plot_complexity(source: Any, ax: Axes | None = None) -> Axes:
    """Draw the degrees of freedom against lambda, and the number of knots or else the rank.

    The numbers are those of :func:`~fusionitr.solvers.path_complexity`.

    Parameters
    ----------
    source : Path or fitted SCAF
        A model's chosen lambda is marked.

    Examples
    --------
    >>> from fusionitr import LeastSquares, solve_path
    >>> from fusionitr.penalties import Trend
    >>> loss = LeastSquares([[1]] * 5, [0.0, 0.1, -0.1, 2.0, 4.0], treatment=range(5))
    >>> [line.get_label() for line in plot_complexity(solve_path(loss, Trend())).lines]
    ['degrees of freedom', 'knots']
    """
    from fusionitr.solvers.complexity import path_complexity  # so other plots need no cvxpy

    path = style.fitted(source, "path_", "coefs")
    table, ax = path_complexity(path).sort_index(), style.axes(ax)
    count = "knots" if table["knots"].any() else "rank"
    ax.plot(table["degrees of freedom"], ".-", color=style.colour(0), label="degrees of freedom")
    ax.plot(table[count], drawstyle="steps-mid", color=style.colour(1), label=count)
    if path is not source:
        ax.axvline(source.lam_, color=style.CHOSEN, linestyle=(0, (3, 2)), linewidth=1.2)
    style.lambda_axis(ax, table.index.tolist())
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax

"""How fast ISTA, plain FISTA and restarted FISTA converge, beside the 1/k^2 guarantee."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from fusionitr.errors import ConvergenceWarning, InputError
from fusionitr.plots import style

if TYPE_CHECKING:
    from fusionitr.losses import LeastSquares
    from fusionitr.penalties import Penalty

METHODS = {"ISTA": "none", "FISTA": "plain", "FISTA with restarts": "restart"}
_ROUNDING = 1e-15


def plot_convergence(
    loss: "LeastSquares",
    penalty: "Penalty",
    lam: float,
    *,
    x: str = "iteration",
    y: str = "gap",
    max_iter: int = 500,
    ax: Axes | None = None,
) -> Axes:
    """Run the one loop from 0 under its three settings of momentum, and draw their progress.

    The dashed line is the bound on plain FISTA's gap, ``2 |optimum|**2 / (k + 1)**2`` in the norm
    of the step sizes (Beck and Teboulle, 2009). For a concave penalty, the last convex problem is
    drawn. The numbers are those of ``solve(..., momentum=..., polish=False, trace=True).trace``.

    Parameters
    ----------
    x : "iteration" or "seconds"
    y : "gap" or "residual"
        The objective less its minimum, or the optimality residual.

    Examples
    --------
    >>> from fusionitr import LeastSquares
    >>> from fusionitr.penalties import PairwiseFusion
    >>> loss = LeastSquares([[1, 1], [1, 2], [1, 1], [1, 3]], [0, 1, 5, 2], treatment=list("aabb"))
    >>> [line.get_label() for line in plot_convergence(loss, PairwiseFusion(), 0.1).lines][:3]
    ['ISTA', 'FISTA', 'FISTA with restarts']
    """
    from fusionitr.solvers import solve  # here, so that the other plots load without cvxpy

    if x not in ("iteration", "seconds") or y not in ("gap", "residual"):
        raise InputError(
            f"x must be 'iteration' or 'seconds' and y 'gap' or 'residual', not {x!r} and {y!r}."
        )
    best = solve(loss, penalty, lam, "fista", tol=1e-11)
    ax = style.axes(ax)
    for k, (name, momentum) in enumerate(METHODS.items()):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            trace = solve(
                loss, best.penalty, lam, "fista",
                momentum=momentum, polish=False, trace=True, max_iter=max_iter,
            ).trace  # fmt: skip
        assert trace is not None
        along = np.arange(len(trace.seconds)) if x == "iteration" else trace.seconds
        gaps = np.maximum(
            trace.objectives - best.objective, _ROUNDING * best.problem.scale(best.objective)
        )
        height = gaps if y == "gap" else np.maximum(trace.residuals, _ROUNDING)
        ax.loglog(along[1:], height[1:], color=style.colour(k), linewidth=1.4, label=name)
        if momentum == "plain":
            bound = along[1:], trace.bound(best.coef)[1:]
    if y == "gap":
        ax.loglog(*bound, "--", color=style.FAINT, linewidth=1.1, label="FISTA's $1/k^2$ bound")
    ax.set_xlabel("Iteration $k$" if x == "iteration" else "Seconds, as plain Python")
    ax.set_ylabel("Objective less its minimum" if y == "gap" else "Optimality residual")
    ax.legend(frameon=False, loc="lower left")
    return ax

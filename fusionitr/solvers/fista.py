"""FISTA (Beck and Teboulle, 2009), with a diagonal metric and restarts.

This is the only copy of the loop. It runs compiled around a compiled prox, and as plain Python
around a NumPy one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.interrupts import allow_interrupt
from fusionitr.kernels.quadratic import Quadratic, evaluate
from fusionitr.kernels.vectors import assign


class Steering(NamedTuple):
    """How the loop steps, and when it stops."""

    metric: Floats  # (M, d) inverse step sizes, which lie above the loss's Hessian
    curvature: Floats  # (M, d) diagonal of that Hessian, which makes the residual free of scale
    floor: float  # the least loss that a residual is measured against
    tol: float
    max_iter: int
    accelerate: bool
    restart: bool


def fista(
    quadratic: Quadratic,
    prox: Callable[..., None],
    polish: Callable[..., int],
    parameters: Floats,
    memory: Floats,
    steering: Steering,
    lams: Floats,
    start: Floats,
) -> tuple[Floats, Ints, Floats]:
    """Minimise ``quadratic + lam * P`` for each lambda in turn, each from the answers before it.

    Returns the coefficients, iteration counts and residuals. See :class:`Kernel` for the prox.
    """
    coefs = np.empty((len(lams), *start.shape))
    n_iter, residuals = np.zeros(len(lams), np.intp), np.zeros(len(lams))
    coef, previous, ahead, point = start.copy(), start.copy(), start.copy(), start.copy()
    for i, lam in enumerate(lams):
        _extrapolate(coef, coefs[max(i - 2, 0)], path_step(lams, i), ahead)
        t, spent, due = 1.0, 0, 1
        while True:
            loss = _gradient_step(quadratic, ahead, steering.metric, point)
            assign(previous, coef)
            prox(point, steering.metric, lam, parameters, memory, coef)

            allow_interrupt()
            n_iter[i] += 1
            residuals[i] = _residual(ahead, coef, loss, steering)
            if not residuals[i] > steering.tol or n_iter[i] >= steering.max_iter:
                break

            spent += 1
            if spent >= due:
                goal = steering.tol * np.sqrt(2 * max(loss, steering.floor))
                due = polish(quadratic, steering.curvature, lam, parameters, coef, spent, goal)
                if due == 0:  # wait ever longer, so that polishing cannot keep FISTA from its goal
                    t, spent, due = 1.0, 0, n_iter[i] // 20
            if steering.restart and _points_uphill(previous, ahead, coef, steering.metric):
                t = 1.0
            t_next = (1 + np.sqrt(1 + 4 * t**2)) / 2 if steering.accelerate else 1.0
            _extrapolate(coef, previous, (t - 1) / t_next, ahead)
            t = t_next
        assign(coefs[i], coef)
    return coefs, n_iter, residuals


@compiled
def _gradient_step(quadratic: Quadratic, coef: Floats, metric: Floats, out: Floats) -> float:
    """Write ``coef - gradient / metric`` into ``out`` and return the loss at ``coef``."""
    loss = evaluate(quadratic, coef, out)
    for i in range(coef.size):
        out.flat[i] = coef.flat[i] - out.flat[i] / metric.flat[i]
    return loss


@compiled
def _extrapolate(coef: Floats, previous: Floats, momentum: float, out: Floats) -> None:
    """Write ``coef + momentum * (coef - previous)`` into ``out``."""
    for i in range(coef.size):
        change = momentum * (coef.flat[i] - previous.flat[i]) if momentum else 0.0
        out.flat[i] = coef.flat[i] + change


@compiled
def path_step(lams: Floats, i: int) -> float:
    """The momentum that continues the last two answers in a straight line to ``lams[i]``."""
    if i < 2 or abs(lams[i] - lams[i - 1]) >= 3 * abs(lams[i - 1] - lams[i - 2]):
        return 0.0
    return float((lams[i] - lams[i - 1]) / (lams[i - 1] - lams[i - 2]))


@compiled
def _points_uphill(previous: Floats, ahead: Floats, coef: Floats, metric: Floats) -> bool:
    """The restart test of O'Donoghue and Candes (2015)."""
    slope = 0.0
    for i in range(coef.size):
        slope += metric.flat[i] * (ahead.flat[i] - coef.flat[i]) * (coef.flat[i] - previous.flat[i])
    return slope > 0


@compiled
def _residual(ahead: Floats, coef: Floats, loss: float, steering: Steering) -> float:
    """The gradient mapping, which is 0 only at an optimum, on the scale of a correlation.

    With no penalty, its entries are the correlations of each arm's columns with the residuals.
    The last term of the denominator allows for the rounding of very large coefficients.
    """
    metric, curvature = steering.metric, steering.curvature
    mapping = size = 0.0
    for i in range(coef.size):
        mapping += (metric.flat[i] * (ahead.flat[i] - coef.flat[i])) ** 2 / curvature.flat[i]
        size += curvature.flat[i] * coef.flat[i] ** 2
    return float(np.sqrt(mapping / (2 * max(loss, steering.floor) + 1e-9 * size)))


@compiled
def no_polish(
    quadratic: Quadratic,
    curvature: Floats,
    lam: float,
    parameters: Floats,
    coef: Floats,
    spent: int,
    goal: float,
) -> int:
    """The polish of a penalty that has none: it is never due."""
    return 2**62

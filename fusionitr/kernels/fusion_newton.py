"""Newton steps for pairwise fusion, which finish what FISTA has nearly found.

Call the arms that share a value in one column a *run*. While the runs keep their order, the penalty
is linear in their levels, so one linear solve gives the best levels. On the way there two
neighbouring runs may meet, at a kink of the penalty. They stick if the weights between them can
hold them, and otherwise pass each other. Either event changes the direction by a rank-one term.

Runs never part here. FISTA's next prox does that, and only its residual decides convergence.
"""

from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.cholesky import solve_factored
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.quadratic import Quadratic, evaluate
from fusionitr.kernels.total_variation import sort_positions
from fusionitr.kernels.vectors import add_multiple, assign

RIDGE = 1e-10
"""Added to a singular Hessian, as a share of its diagonal: flat directions then run to a kink."""
MAX_RUNS = 4_000
EAGER = 4.0
"""A Newton step is due once FISTA has run for its cost divided by this."""


@compiled
def fusion_newton(
    quadratic: Quadratic,
    curvature: Floats,
    lam: float,
    weights: Floats,
    coef: Floats,
    spent: int,
    goal: float,
) -> int:
    """The polish of :class:`PairwiseFusion`; see :class:`Kernel`."""
    arms, columns = coef.shape
    run, level, column = _find_runs(coef)
    runs, rank = len(level), len(quadratic.low_rank)
    # Times in nanoseconds, roughly. Only their ratio matters, and only for speed.
    iteration = coef.size * (20 + arms + (columns + 2 * rank) / 4)
    newton = runs**2 * (runs / 70 + rank / 4 + 4) + coef.size * columns
    due = int(newton / iteration / EAGER) if runs <= MAX_RUNS else 2 * spent
    if spent < due:
        return due

    try:
        factor: Any = np.linalg.cholesky(_hessian(quadratic, curvature, run, runs))
    except Exception:  # rounding has made it indefinite, so FISTA goes on alone
        return 2 * spent
    step, moved = np.zeros(runs), np.empty(coef.shape)
    before = _descent(quadratic, lam, weights, coef, run, step)
    solve_factored(factor, step)
    _travel(factor, lam, weights, run, column, level, step)
    for a in range(arms):
        for k in range(columns):
            moved[a, k] = level[run[a, k]]
    after = _descent(quadratic, lam, weights, moved, run, step)
    if not after <= before + 1e-13 * (quadratic.constant + before):
        return 2 * spent
    assign(coef, moved)
    return 0


@compiled
def _find_runs(coef: Floats) -> tuple[Ints, Floats, Ints]:
    """Each entry's run, and each run's level and column. Runs are sorted by column, then level."""
    arms, columns = coef.shape
    run, level = np.empty(coef.shape, np.intp), np.empty(coef.size)
    column, order, values = np.empty(coef.size, np.intp), np.empty(arms, np.intp), np.empty(arms)
    last = -1
    for k in range(columns):
        for a in range(arms):
            values[a] = coef[a, k]
        sort_positions(values, order)
        for i in range(arms):
            if i == 0 or values[order[i]] != level[last]:
                last += 1
                level[last], column[last] = values[order[i]], k
            run[order[i], k] = last
    return run, level[: last + 1], column[: last + 1]


@compiled
def _hessian(quadratic: Quadratic, curvature: Floats, run: Ints, runs: int) -> Floats:
    """The lower triangle of the loss's Hessian in the runs' levels."""
    gram, low_rank, _, _ = quadratic
    arms, columns = run.shape
    hessian = np.zeros((runs, runs))
    for k in range(columns):
        for a in range(arms):
            i = run[a, k]
            hessian[i, i] += RIDGE * curvature[a, k]
            for j in range(k + 1):
                hessian[i, run[a, j]] += gram[a, k, j]
    pooled = np.zeros((len(low_rank), runs))
    for r in range(len(low_rank)):
        for a in range(arms):
            for k in range(columns):
                pooled[r, run[a, k]] += low_rank[r, a * columns + k]
    for i in range(runs):
        for r in range(len(low_rank)):
            entry = pooled[r, i]
            for j in range(i + 1):
                hessian[i, j] -= entry * pooled[r, j]
    return hessian


@compiled
def _descent(
    quadratic: Quadratic, lam: float, weights: Floats, coef: Floats, run: Ints, out: Floats
) -> float:
    """Return the objective, and take its gradient in the runs' levels from ``out``."""
    gradient, values = np.empty(coef.shape), np.empty(len(coef))
    objective = evaluate(quadratic, coef, gradient)
    for k in range(coef.shape[1]):
        for a in range(len(coef)):
            values[a] = coef[a, k]
        for a in range(len(coef)):
            pull = penalty = 0.0
            for b in range(len(coef)):
                gap = values[a] - values[b]
                pull += weights[a, b] * ((1.0 if gap > 0 else 0.0) - (1.0 if gap < 0 else 0.0))
                penalty += weights[a, b] * abs(gap)
            out[run[a, k]] -= gradient[a, k] + lam * pull
            objective += lam * penalty / 2
    return objective


@compiled
def _travel(
    factor: Floats,
    lam: float,
    weights: Floats,
    run: Ints,
    column: Ints,
    level: Floats,
    step: Floats,
) -> None:
    """Move ``level`` by ``step``, which is corrected at each kink. Runs that stick are renamed."""
    runs, stuck = len(level), 0
    order, response = np.arange(runs), np.empty(runs)
    held = np.empty((runs, runs))  # the directions that sticking has ruled out
    for _ in range(4 * runs):
        i, share = _next_meeting(order[: runs - stuck], column, level, step)
        for r in range(runs):
            level[r] += share * step[r]
            step[r] *= 1 - share
        if i < 0:
            return
        low, high = order[i], order[i + 1]
        level[high] = level[low]
        order[i], order[i + 1] = high, low
        strength = 2 * lam * _weight_between(weights, run, column[low], low, high)
        if strength == 0:
            continue

        # How all levels respond to a unit force that pushes these two apart.
        for r in range(runs):
            response[r] = int(r == high) - int(r == low)
        solve_factored(factor, response)
        for m in range(stuck):
            add_multiple(response, held[m, low] - held[m, high], held[m])
        give = response[high] - response[low]
        if not give > 0:
            return
        needed = (step[low] - step[high]) / give
        add_multiple(step, min(needed, strength), response)
        if needed > strength:
            continue

        for r in range(runs):
            held[stuck, r] = response[r] / np.sqrt(give)
        stuck += 1
        for j in range(i, runs - stuck):
            order[j] = order[j + 1]
        for a in range(len(run)):
            if run[a, column[low]] == high:
                run[a, column[low]] = low


@compiled
def _next_meeting(order: Ints, column: Ints, level: Floats, step: Floats) -> tuple[int, float]:
    """The first neighbours to meet and the share of the step that takes, or -1 and all of it."""
    first, share = -1, 1.0
    for i in range(len(order) - 1):
        low, high = order[i], order[i + 1]
        gap, closing = max(level[high] - level[low], 0.0), step[low] - step[high]
        if gap < share * closing and column[low] == column[high]:
            first, share = i, gap / closing
    return first, share


@compiled
def _weight_between(weights: Floats, run: Ints, k: int, low: int, high: int) -> float:
    total = 0.0
    for a in range(len(run)):
        if run[a, k] == low:
            for b in range(len(run)):
                total += weights[a, b] if run[b, k] == high else 0.0
    return total

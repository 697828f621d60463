"""Block coordinate descent for the l2 group lasso, which finishes what FISTA has begun.

No row is in two arms, so the Hessian within a column is diagonal and the prox minimises over the
whole column at once. A sweep through the columns costs as much as a FISTA iteration and gains
several times more. Every few sweeps Anderson extrapolation combines them, if that lowers the
objective. Only FISTA's residual decides convergence.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.cholesky import factorise, solve_factored
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.group_prox import Blocks, shrink
from fusionitr.kernels.interrupts import interrupt_pending
from fusionitr.kernels.quadratic import Quadratic, evaluate
from fusionitr.kernels.vectors import add_multiple, assign, dot

MEMORY = 5
"""Sweeps between extrapolations."""
MAX_ROUNDS = 40


@compiled
def group_descent(
    quadratic: Quadratic,
    curvature: Floats,
    lam: float,
    blocks: Blocks,
    coef: Floats,
    spent: int,
    goal: float,
) -> int:
    """The polish of :class:`GroupLasso`; see :class:`Kernel`."""
    # A state is the coefficients and the loss's gradient there, which extrapolate alike.
    states, changes = np.empty((MEMORY, 2, *coef.shape)), np.zeros((MEMORY, *coef.shape))
    state, mass = np.empty((2, *coef.shape)), _masses(quadratic.gram, curvature, blocks)
    assign(state[0], coef)
    evaluate(quadratic, state[0], state[1])
    for sweep in range(MAX_ROUNDS * MEMORY):
        if interrupt_pending():
            break
        i = sweep % MEMORY
        if not _sweep(quadratic, lam, blocks, mass, state[0], state[1], changes[i]) > goal:
            break
        assign(states[i], state)
        if i == MEMORY - 1:
            mixed = _extrapolate(states, changes, curvature)
            if _rise(lam, blocks, state, mixed) < 0:
                assign(state, mixed)
    assign(coef, state[0])
    return 0


@compiled
def _masses(gram: Floats, curvature: Floats, blocks: Blocks) -> Floats:
    """Curvatures above each block's Hessian, by Gershgorin's bound; rows follow ``blocks``."""
    mass = np.zeros(curvature.shape[::-1])
    for g in range(len(blocks.weight)):
        first, stop = blocks.start[g], blocks.start[g + 1]
        for i in range(first, stop):
            k = blocks.column[i]
            for a in range(len(gram)):
                mass[i, a] = curvature[a, k]
                for other in range(first, stop):
                    j = blocks.column[other]
                    if j != k:
                        mass[i, a] += abs(gram[a, k, j]) * np.sqrt(
                            curvature[a, k] / curvature[a, j]
                        )
    return mass


@compiled
def _sweep(
    quadratic: Quadratic,
    lam: float,
    blocks: Blocks,
    mass: Floats,
    coef: Floats,
    gradient: Floats,
    change: Floats,
) -> float:
    """Update each block, then the shared coefficients. Returns the size of the change."""
    gram, low_rank, _, _ = quadratic
    arms, columns = coef.shape
    values, moved = np.empty((columns, arms)), 0.0
    for g in range(len(blocks.weight)):
        first, stop, squares = blocks.start[g], blocks.start[g + 1], 0.0
        for i in range(first, stop):
            k = blocks.column[i]
            for a in range(arms):
                values[i, a] = coef[a, k] - gradient[a, k] / mass[i, a]
                squares += coef[a, k] ** 2
        shrink(values[first:stop], mass[first:stop], lam * blocks.weight[g], np.sqrt(squares))
        for i in range(first, stop):
            k = blocks.column[i]
            for a in range(arms):
                step = change[a, k] = values[i, a] - coef[a, k]
                if step != 0:
                    coef[a, k], moved = values[i, a], moved + mass[i, a] * step**2
                    for j in range(columns):
                        gradient[a, j] += step * gram[a, k, j]
    for r in range(len(low_rank)):
        add_multiple(gradient.reshape(-1), -dot(low_rank[r], change.reshape(-1)), low_rank[r])
    return float(np.sqrt(moved))


@compiled
def _extrapolate(states: Floats, changes: Floats, curvature: Floats) -> Floats:
    """Mix the states by the shares, summing to 1, that make the mixed change smallest."""
    products, shares = np.zeros((MEMORY, MEMORY)), np.empty(MEMORY)
    for i in range(MEMORY):
        shares[i] = 1.0
        for j in range(i + 1):
            total, one, other = 0.0, changes[i], changes[j]
            for entry in range(curvature.size):
                total += curvature.flat[entry] * one.flat[entry] * other.flat[entry]
            products[i, j] = total * (1 + 1e-10 * (i == j))
    factorise(products)  # a failure leaves numbers that the caller's comparison turns down
    solve_factored(products, shares)
    total, mixed = 0.0, np.zeros(states.shape[1:])
    for i in range(MEMORY):
        total += shares[i]
    for i in range(MEMORY):
        add_multiple(mixed, shares[i] / total, states[i])
    return mixed


@compiled
def _rise(lam: float, blocks: Blocks, old: Floats, new: Floats) -> float:
    """The objective's change between two states, from differences, so that it keeps its digits."""
    rise = 0.0
    for g in range(len(blocks.weight)):
        squares = growth = 0.0
        for i in range(blocks.start[g], blocks.start[g + 1]):
            k = blocks.column[i]
            for a in range(old.shape[1]):
                step = new[0, a, k] - old[0, a, k]
                rise += step * (new[1, a, k] + old[1, a, k]) / 2
                squares += old[0, a, k] ** 2
                growth += step * (new[0, a, k] + old[0, a, k])
        if growth != 0:
            norms = np.sqrt(squares) + np.sqrt(max(squares + growth, 0.0))
            rise += lam * blocks.weight[g] * growth / norms
    return rise

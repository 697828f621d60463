"""The augmented Lagrangian along a path, each lambda started from those already solved."""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.lagrangian import Scales, lagrangian
from fusionitr.kernels.preconditioner import Layout
from fusionitr.kernels.projections import Domain, scaled
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.strips import Sparse
from fusionitr.kernels.ties import Ties, snap
from fusionitr.kernels.vectors import assign


class Memory(NamedTuple):
    """The states at the last lambdas, in a ring."""

    lams: Floats
    states: Floats
    written: Ints  # (1,) how many lambdas have had a place


def empty_memory(places: int, size: int) -> Memory:
    return Memory(np.empty(places), np.empty((places, size)), np.zeros(1, np.intp))


@compiled
def follow(
    problem: tuple[Quadratic, Sparse, Floats, Domain, Ties, Scales],
    layout: Layout,
    limits: tuple[float, int, int],
    memory: Memory,
    state: Floats,
    lams: Floats,
    answers: tuple[Floats, Ints, Floats],
    begin: int,
) -> tuple[int, bool]:
    """Write the coefficients, steps and residuals from ``lams[begin]`` on, until one fails.

    The state holds the unknowns and then the multipliers, and the domain is that of lambda 1.
    Returns the position of the last lambda tried, and whether :func:`lagrangian` gave up there.
    """
    quadratic, rows, offset, unit_domain, ties, scales = problem
    tol, max_iter, patience = limits
    (coefs, n_iter, residuals), n = answers, len(scales.curvature)
    x, u = state[:n], state[n:]
    for i in range(begin, len(lams)):
        place = _guess(memory, lams[i], state)
        domain, left = scaled(unit_domain, lams[i]), max_iter - n_iter[i]
        steps, residuals[i], scale, gave_up = lagrangian(
            quadratic, rows, offset, domain, layout, scales, lams[i], x, u, tol, left, patience
        )
        n_iter[i] += steps
        error = (2 * min(max(tol, 1e-13), 1e-3)) ** 2 * scale
        snap(ties, domain, scales.natural, scales.curvature, error, x)
        assign(coefs[i], x[: quadratic.moment.size].reshape(quadratic.moment.shape))
        if place < len(memory.lams):
            memory.lams[place] = lams[i]
            assign(memory.states[place], state)
        if not residuals[i] <= tol:
            return i, gave_up
    return len(lams) - 1, False


@compiled
def _guess(memory: Memory, lam: float, state: Floats) -> int:
    """Put the state in line with two near ones, on either side if possible, unless they are far.

    Returns this lambda's place in the memory. One that has a place already goes on from the state.
    """
    (lams, states, written), one, other = memory, 0, 0
    known, least = min(written[0], len(lams)), (True, np.inf)
    for k in range(known):
        if lams[k] == lam:
            return k
        one = k if abs(lams[k] - lam) < abs(lams[one] - lam) else one
    for k in range(known):
        rank = (lams[k] > lam) == (lams[one] > lam), abs(lams[k] - lam)
        if k != one and rank < least:
            other, least = k, rank
    if known > 1 and max(lams[one], lams[other]) < 100 * lam:
        share = (lam - lams[one]) / (lams[other] - lams[one])
        for p in range(len(state) if share > -3 else 0):
            state[p] = states[one, p] + share * (states[other, p] - states[one, p])
    written[0] += 1
    return int((written[0] - 1) % max(len(lams), 1))

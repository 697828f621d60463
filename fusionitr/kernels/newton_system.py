"""The Newton system of the augmented Lagrangian, by preconditioned conjugate gradients.

Its matrix is the loss's Hessian, a damping on the diagonal, and ``A' J A``, where ``A`` is the
terms' matrix and ``J`` the derivative of the forces.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.interrupts import allow_interrupt
from fusionitr.kernels.preconditioner import Layout, System, factorise_system, precondition
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.strips import add_transposed, multiply
from fusionitr.kernels.vectors import add_multiple, dot


@compiled
def newton_step(
    system: System,
    layout: Layout,
    gradient: Floats,
    curvature: Floats,
    goal: float,
    limit: int,
    room: Floats,
) -> tuple[Floats, int]:
    """A step that leaves ``sum(gradient**2 / curvature)`` under ``goal``, and its iterations.

    ``room`` has a number for each row, and is overwritten.
    """
    factorise_system(system, layout)
    n, previous = len(gradient), np.inf
    step, direction, image, rest = np.zeros(n), np.zeros(n), np.empty(n), np.zeros(n)
    add_multiple(rest, -1.0, gradient)
    for iteration in range(1, limit + 1):
        allow_interrupt()
        solved = precondition(layout, rest)
        if not len(layout.arms.first):  # the factor is of the whole matrix
            return solved, 1
        size = dot(rest, solved)
        for p in range(n):
            direction[p] = solved[p] + size / previous * direction[p]
        multiply(system.rows, direction, room)
        pull(system, room)
        curve(system.quadratic, direction, image)
        for p in range(n):
            image[p] += system.damping[p] * direction[p]
        add_transposed(system.rows, room, image)
        bend, previous, left = dot(direction, image), size, 0.0
        if not bend > 0:
            break
        for p in range(n):
            step[p] += size / bend * direction[p]
            rest[p] -= size / bend * image[p]
            left += rest[p] ** 2 / curvature[p]
        if left <= goal:
            return step, iteration
    return step, limit


@compiled
def curve(quadratic: Quadratic, x: Floats, out: Floats) -> None:
    """Write the loss's Hessian times ``x``; it is 0 in the auxiliary variables."""
    gram, low_rank, moment, _ = quadratic
    arms, columns = moment.shape
    for a in range(arms):
        own = np.uint64(a * columns)
        for k in range(np.uint64(columns)):
            total = 0.0
            for j in range(np.uint64(columns)):
                total += gram[a, k, j] * x[own + j]
            out[own + k] = total
    for p in range(moment.size, len(out)):
        out[p] = 0.0
    for r in range(len(low_rank)):
        add_multiple(out[: moment.size], -dot(low_rank[r], x), low_rank[r])


@compiled
def pull(system: System, stretch: Floats) -> None:
    """Overwrite a small stretch of the rows with the change in their forces."""
    _, _, _, domain, spring, normal = system
    done = np.uint64(0)
    for j in range(len(domain.first)):
        first, along = np.uint64(domain.first[j]), 0.0
        for i in range(done, first):
            stretch[i] *= spring[i]
        done = np.uint64(domain.stop[j])
        for i in range(first, done):
            along += normal[i] * stretch[i]
        for i in range(first, done):
            stretch[i] = spring[i] * stretch[i] - along * normal[i]
    for i in range(done, np.uint64(len(stretch))):
        stretch[i] *= spring[i]

"""A proven lower bound on the optimal objective, from the patients' rows and the penalty's terms.

Write the objective as ``F(D x) + h(A x + b)``, for the loss ``F`` and the penalty's terms ``h``.
Any ``u`` and ``z`` with ``D'u + A'z = 0`` prove, by weak duality, that it is nowhere below::

    -F*(u) - h*(z) + b'z

We take ``u`` to be the gradient of ``F`` at a predictor ``eta``, so ``F*(u) = u'eta - F(eta)``.
Solvers propose ``eta`` and ``z``, and are not trusted: :func:`proven` checks every condition.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.projections import Kind
from fusionitr.kernels.quadratic import evaluate
from fusionitr.losses.expansion import Expansion
from fusionitr.penalties import Terms
from fusionitr.solvers.consistency import is_gradient
from fusionitr.solvers.lagrangian import Lagrangian
from fusionitr.solvers.newton import Answer, Newton
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.systems import semidefinite_solver

EPSILON = float(np.finfo(float).eps)
TIGHT = 1e-10
"""The tolerance of the search for dual variables, and the relative gap at which it ends."""


@dataclass(frozen=True, eq=False, repr=False)
class Dual:
    """Dual variables, and the bound that they prove.

    Attributes
    ----------
    bound : float
        No coefficients have a lower objective. It is minus infinity if nothing could be proved.
    rows : (n,) array or None
        ``u``, one number for each row of positive weight.
    terms : array or None
        ``z``, one number for each row of ``penalty.terms(shape).matrix``.
    nearest : Answer or None
        The best coefficients that the search for them met.
    """

    bound: float = -np.inf
    rows: Floats | None = None
    terms: Floats | None = None
    nearest: Answer | None = None

    def __repr__(self) -> str:
        return f"Dual(bound={self.bound:.12g})"


def find_dual(problem: Problem, lam: float, coef: Floats, eta: Floats) -> Dual:
    """Search from ``coef`` and its predictor, with neither the per-arm moments nor the prox."""
    loss = problem.loss
    if not loss.is_smooth or (terms := problem.cached.terms(loss.shape)) is None:
        return Dual()
    inner, best = Lagrangian(terms), Dual()
    if loss.minimum > -np.inf and _feasible(terms, lam, zeros := 0 * terms.offset):
        best = Dual(loss.minimum, 0 * loss.y, zeros)
    point = Newton(problem, inner, 0.0, 0).expansion(coef - problem.anchor, eta)
    for tolerance in (TIGHT, 1e-3 * TIGHT):
        try:
            nearest = Newton(problem, inner, tolerance, inner.max_iter).minimise(point, lam, 0.0)
        except SolverError:
            break
        best = replace(best, nearest=best.nearest or nearest)
        if not is_gradient(problem, point.descent.eta):
            break
        objective = problem.objective(nearest.coef, lam, nearest.shared_coef)
        scale, auxiliary = problem.scale(objective), inner.minimiser.auxiliary
        z = terms.project(inner.minimiser.multipliers, lam)
        for give in _gives(terms, lam, z, point.model.curvature, scale):
            found = proven(
                problem, terms, lam, *_balance(problem, terms, point, auxiliary, z, give)
            )
            if found.bound > best.bound:
                best = replace(found, nearest=nearest)
            if objective - best.bound <= TIGHT * scale:
                return best
    return best


def proven(problem: Problem, terms: Terms, lam: float, x: Floats, eta: Floats, z: Floats) -> Dual:
    """What ``eta`` and ``z`` prove. ``x`` holds coefficients, then auxiliaries, that give ``eta``.

    The equation must hold to the rounding of its own sums. If ``z`` is just outside the domain of
    ``h*``, both variables are shrunk towards 0, which proves the loss's minimum; the dual objective
    is concave, so it is above the chord.
    """
    loss, matrix, coef = problem.loss, terms.matrix, x[: terms.size].reshape(terms.shape)
    shared_coef, (u, second) = problem.shared_part(coef, eta), loss.derivatives(eta)
    X, shared = abs(loss.X), abs(loss.shared)
    bulk = np.einsum("ik,ik->i", X, abs(coef)[loss.arm]) + shared @ abs(shared_coef) + abs(eta)
    noise = abs(u) + second * bulk + loss.share * problem.baseline / problem.rough_fit.spread

    def transposed(X: Floats, shared: Floats, u: Floats, pull: Floats) -> Floats:
        pull[: terms.size] += loss.sum_by_arm(X, u).ravel()
        return np.append(pull, u @ shared)

    miss = transposed(loss.X, loss.shared, u, z @ matrix)
    size = transposed(X, shared, noise + len(u) / 128 * abs(u), abs(z) @ abs(matrix))
    # Rounding along a flat direction may be left in any arm, so a column is judged as a whole.
    size[: terms.size] = np.tile(size[: terms.size].reshape(terms.shape).sum(axis=0), len(coef))
    if not (abs(miss) <= 32 * EPSILON * size).all():
        return Dual()

    weight, squared = lam * terms.weight[terms.owner], terms.kind[terms.owner] == Kind.SQUARE
    squared &= weight > 0
    value, conjugate = loss.evaluate(eta), float(np.sum(z[squared] ** 2 / weight[squared])) / 2
    drift = u @ (loss.fitted(coef, shared_coef) - eta)
    bound = value + drift + z @ (matrix @ x + terms.offset) - conjugate
    summed = abs(u) @ bulk + abs(z) @ (abs(matrix @ x) + abs(terms.offset))
    bound -= 8 * EPSILON * (abs(value) + summed + noise.sum() * problem.rough_fit.spread)
    # What rounding leaves of the equation is charged as if the optimum were as far again away.
    reach = np.append(abs(coef - problem.anchor) + problem.units, abs(x[terms.size :]))
    bound -= abs(miss[: len(x)]) @ reach
    for shrink in (0.0, *np.geomspace(1e-14, 1e-1, 14)):
        if _feasible(terms, lam, (1 - shrink) * z):
            if shrink:
                bound = (1 - shrink) * bound + shrink * loss.minimum
            return Dual(float(bound), (1 - shrink) * u, (1 - shrink) * z)
    return Dual()


def _feasible(terms: Terms, lam: float, z: Floats) -> bool:
    """Whether ``z`` is in the domain of ``h*``, to its own rounding."""
    reach = np.maximum(lam * terms.weight[terms.owner], abs(z))
    return bool((abs(terms.project(z, lam) - z) <= 8 * EPSILON * reach).all())


def _gives(
    terms: Terms, lam: float, z: Floats, curvature: Floats, scale: float
) -> Iterator[Floats]:
    """How readily each entry of ``z`` may change: first not at all, which is cheap to solve for.

    On a singular problem it must. Entries at the edge of their domain then change least, and those
    that shrinking could not bring back do not change.
    """
    yield np.zeros(len(z))
    kind, radius = terms.kind[terms.owner], lam * terms.weight[terms.owner]
    compliance = np.append(1 / curvature, np.full(terms.n_auxiliary, 1 / curvature.min()))
    softness = terms.matrix.power(2) @ compliance
    natural = 1 / np.where(softness > 0, softness, np.inf)
    outward = (1 + 1e-6) * z
    share = np.where(terms.project(outward, lam) == outward, 1.0, 1e-3)
    give = np.where(kind >= Kind.SQUARE, natural, share * radius**2 / scale)
    fixed = (kind == Kind.MAX) | (kind == Kind.LINEAR) | ((radius == 0) & (kind < Kind.ZERO))
    fixed |= ((kind == Kind.HINGE) | (kind == Kind.NONPOSITIVE)) & (z <= 1e-8 * z.max(initial=0))
    yield give.clip(1e-10 * natural, natural) * ~fixed


def _balance(
    problem: Problem, terms: Terms, point: Expansion, auxiliary: Floats, z: Floats, give: Floats
) -> tuple[Floats, Floats, Floats]:
    """Newton's method on ``D'u + A'z = 0``, in which a step ``s`` adds ``give * A s`` to ``z``."""
    point = copy.copy(point)
    point.descent = copy.copy(point.descent)
    point.descent.damping = 1e-12
    point.refresh()
    (gram, low_rank, _, _), matrix, size = point.model.quadratic, terms.matrix, terms.size
    springs = matrix.T @ (sparse.diags_array(give) @ matrix)
    hessian = sparse.block_diag([*gram, sparse.csr_array((len(auxiliary),) * 2)]) + springs
    scales = np.append(point.model.curvature, np.zeros(len(auxiliary))) + springs.diagonal()
    solve = semidefinite_solver(hessian, np.pad(low_rank, ((0, 0), (0, len(auxiliary)))), scales)
    gradient, last = np.empty(terms.shape), np.inf
    for _ in range(20):
        evaluate(point.model.quadratic, point.coef, gradient)
        miss = np.append(gradient, 0 * auxiliary) + z @ matrix
        step, error = -solve(miss), miss[scales > 0] ** 2 @ (1 / scales[scales > 0])
        point.move(point.coef + step[:size].reshape(terms.shape))
        z, auxiliary = z + give * (matrix @ step), auxiliary + step[size:]
        if not error < last / 2:
            break
        last = error
    return np.append(point.coef + problem.anchor, auxiliary), point.descent.eta, z

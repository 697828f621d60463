"""How much a solution has left free: its degrees of freedom, its knots and its rank."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.inputs.limits import check_entries
from fusionitr.kernels.projections import Kind
from fusionitr.kernels.quadratic import evaluate
from fusionitr.losses.model import Model
from fusionitr.penalties.terms import Terms
from fusionitr.solvers.newton import local_model
from fusionitr.solvers.proximal import Options, Proximal
from fusionitr.solvers.solution import TIE, Solution

SINGULAR = 1e-10
"""A direction with less than this share of its entries' curvature has none."""
COUNTED = 500
"""Past this many free directions, none of them shrunk, the data are taken to determine them all."""


def degrees_of_freedom(solution: Solution) -> float:
    """The sum of each fitted value's derivative in its own outcome, without the shared columns.

    In the directions that keep every kink of the penalty, let ``H`` be the loss's Hessian and ``C``
    that of ``lam * P``. The answer is ``trace(H / (H + C))`` (Vaiter et al., 2017). Under l1 terms
    ``C`` is 0, and this counts the free parameters. Adaptive weights are taken as given.

    Examples
    --------
    >>> from fusionitr import LeastSquares, solve
    >>> from fusionitr.penalties import Trend
    >>> loss = LeastSquares(np.ones((5, 1)), [0.0, 0.1, -0.1, 2.0, 4.0], treatment=range(5))
    >>> bent = solve(loss, Trend(), lam=0.05)
    >>> round(degrees_of_freedom(bent), 6), knots(bent)
    (3.0, [[1, 2, 3]])
    """
    problem, coef = solution.problem, solution.coef
    if not problem.loss.is_smooth:
        raise InputError(f"Degrees of freedom need derivatives, which {problem.loss!r} lacks.")
    model, terms = local_model(problem, coef), problem.cached.terms(coef.shape)
    if terms is None:
        return _through_the_prox(solution, model)
    held, bend = _face(terms, solution)
    free = _null_space(held)
    if not (bend.nnz or terms.n_auxiliary) and free.shape[1] > COUNTED:
        return float(free.shape[1] - problem.flat.sum())
    hessian = _hessian(model, free[: coef.size])
    whole = hessian + (free.T @ bend @ free).toarray()
    size = free[: coef.size].power(2).T @ model.curvature.ravel() + whole.diagonal()
    whole[np.diag_indices_from(whole)] += SINGULAR * np.where(size > 0, size, 1.0)
    return float(np.linalg.solve(whole, hessian).trace())


def knots(solution: Solution) -> list[list[Any]]:
    """The arms of each norm or hinge that is not 0: for a trend, the doses around each bend."""
    if (terms := solution.problem.cached.terms(solution.coef.shape)) is None:
        return []
    d, found = solution.coef.shape[1], []
    for j in np.flatnonzero(_open_terms(terms, solution)):
        entries = terms.matrix.indices[slice(*terms.matrix.indptr[terms.start[j : j + 2]])]
        found.append(
            [solution.treatments[a] for a in np.unique(entries[entries < terms.size] // d)]
        )
    return found


def path_complexity(path: Iterable[Solution]) -> pd.DataFrame:
    """For each lambda: the degrees of freedom, the number of :func:`knots`, and the rank.

    The rank is that of the coefficients, centred in the columns whose mean is not penalised.
    """
    rows = []
    for solution in path:
        problem, coef = solution.problem, solution.coef
        terms = problem.cached.terms(coef.shape)
        centred = coef - problem.cached.ignores_shift(coef.shape) * coef.mean(axis=0)
        rows.append(
            {
                "lam": solution.lam,
                "degrees of freedom": degrees_of_freedom(solution),
                "knots": _open_terms(terms, solution).sum() if terms else np.nan,
                "rank": np.linalg.matrix_rank(centred / problem.units, tol=TIE),
            }
        )
    return pd.DataFrame(rows).set_index("lam")


def _rows(terms: Terms, solution: Solution) -> tuple[Floats, Floats]:
    """The terms' rows at the solution, and how far from 0 each may be by the solver's error."""
    units = solution.problem.units
    units = np.append(np.tile(units, terms.shape[0]), np.full(terms.n_auxiliary, units.min()))
    share = TIE / 100 if solution.exact or solution.solver == "lagrangian" else TIE
    return terms.rows(solution.coef), share * (abs(terms.matrix) @ units)


def _open_terms(terms: Terms, solution: Solution) -> Bools:
    v, error = _rows(terms, solution)
    sizes = np.where((terms.kind == Kind.HINGE)[terms.owner], v, abs(v))
    return np.logical_or.reduceat(sizes > error, terms.start[:-1]) & terms.adaptable & terms.binding


def _face(terms: Terms, solution: Solution) -> tuple[Any, Any]:
    """The rows that the penalty's kinks hold at 0, and its Hessian, both as sparse matrices."""
    (v, error), owner, first, matrix = (
        _rows(terms, solution),
        terms.owner,
        terms.start[:-1],
        terms.matrix,
    )
    kind, weight = terms.kind[owner], solution.lam * terms.weight[owner]
    acts, at_zero = (weight > 0) | (kind >= Kind.ZERO), abs(v) <= error
    closed = np.logical_and.reduceat(at_zero, first)[owner] & np.isin(kind, (Kind.L2, Kind.LINF))
    entrywise = at_zero & np.isin(kind, (Kind.L1, Kind.HINGE, Kind.NONPOSITIVE))
    held = matrix[acts & (closed | entrywise | (kind == Kind.ZERO))]

    sign = np.where((kind == Kind.LINF) & (v < 0), -1.0, 1.0)
    at_top = sign * v >= np.maximum.reduceat(sign * v, first)[owner] - error
    level = np.flatnonzero(acts & at_top & ~closed & np.isin(kind, (Kind.LINF, Kind.MAX)))
    top, same = _scaled(sign[level], matrix[level]), np.flatnonzero(np.diff(owner[level]) == 0)
    held = sparse.vstack([held, top[same + 1] - top[same]], format="csr")

    is_round = (kind == Kind.L2) & ~closed & (terms.lengths > 1)[owner]
    norm = np.where(is_round, np.hypot.reduceat(abs(v), first)[owner], 1.0)
    spring = weight * (is_round | (kind == Kind.SQUARE)) / norm
    shares = (is_round * np.sqrt(spring) * v / norm, (owner, np.arange(len(v))))
    normals = sparse.csr_array(shares, (len(first), len(v))) @ matrix
    return held, matrix.T @ _scaled(spring, matrix) - normals.T @ normals


def _null_space(rows: Any) -> Any:
    """A sparse basis. Ties are merged first, and the rest is solved one component at a time."""
    n, counts = rows.shape[1], np.diff(rows.indptr)
    ties = abs(rows[(counts == 2) & (rows.sum(axis=1) == 0)])
    labels = connected_components(ties.T @ ties, directed=False)[1]
    merged = sparse.csr_array((np.ones(n), (np.arange(n), labels)))
    rest = rows @ merged
    rest = rest.multiply(abs(rest) > 1e-12 * (abs(rows) @ merged)).tocsr()
    count, labels = connected_components(abs(rest).T @ abs(rest), directed=False)
    touched = np.bincount(labels, abs(rest).sum(axis=0), count) > 0
    alone = np.bincount(labels) == 1
    blocks = [merged[:, ~touched[labels]]]
    for component in np.flatnonzero(touched & ~alone):
        block = rest[:, labels == component]
        block = block[np.diff(block.indptr) > 0].toarray()
        basis = null_space(np.linalg.qr(block / abs(block).max(axis=1, keepdims=True), "r"), 1e-11)
        blocks.append(merged[:, labels == component] @ sparse.csr_array(basis))
    return sparse.hstack(blocks, format="csr")


def _hessian(model: Model, directions: Any) -> Floats:
    """The loss's Hessian in these directions, the columns of a sparse matrix."""
    check_entries(4 * directions.shape[1] ** 2, "The Hessian for the degrees of freedom")
    gram, low_rank, _, _ = model.quadratic
    blocks = sparse.bsr_array((gram, np.arange(len(gram)), np.arange(len(gram) + 1))).tocsr()
    explained = low_rank @ directions
    return (directions.T @ blocks @ directions).toarray() - explained.T @ explained


def _through_the_prox(solution: Solution, model: Model) -> float:
    """Differentiate ``B = prox(B - gradient / metric)``, the prox by finite differences."""
    fista, coef = (
        Proximal(solution.problem, Options()),
        np.ascontiguousarray(solution.coef - solution.problem.anchor),
    )
    metric, gradient, unit = fista.metric(model), np.empty(coef.shape), np.eye(coef.size)
    hessian = _hessian(model, sparse.eye_array(coef.size, format="csr"))
    evaluate(model.quadratic, coef, gradient)

    def prox(move: Floats) -> Floats:
        point, out = coef - gradient / metric + move.reshape(coef.shape), coef.copy()
        fista.kernel.prox(point, metric, solution.lam, *fista.kernel[1:3], out)
        return out.ravel()

    share = 1e-7 if solution.penalty.has_prox else 1e-3  # a conic prox has fewer digits
    steps, centre = share * np.tile(solution.problem.units, len(coef)), prox(0 * coef)
    jacobian = np.array([(prox(h * e) - centre) / h for h, e in zip(steps, unit, strict=True)]).T
    response = jacobian / metric.ravel()
    system = unit - jacobian + response @ hessian + 1e-7 * jacobian
    return float(np.linalg.solve(system, response @ hessian).trace())


def _scaled(factors: Floats, rows: Any) -> Any:
    return sparse.diags_array(factors, shape=(len(factors),) * 2).tocsr() @ rows

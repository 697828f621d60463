"""The part of the model that the penalty cannot see, on which no check's tolerance depends."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.reference import by_arm
from fusionitr.solvers.systems import semidefinite_solver


def free_directions(problem: Problem, lam: float) -> Any:
    """A sparse matrix whose columns span the changes of ``B.ravel()`` that cost no penalty.

    For a penalty that has no terms, these are only the shifts that it is known to ignore.
    """
    arms, d = shape = problem.loss.shape
    if (terms := problem.cached.terms(shape)) is None:
        shifts = np.eye(d)[:, problem.cached.ignores_shift(shape)]
        return sparse.csc_array(np.tile(shifts, (arms, 1)))
    rows = terms.matrix[np.flatnonzero(terms.times(float(lam > 0)).binding[terms.owner])]
    rows = sparse.diags_array(1 / np.maximum(abs(rows).sum(axis=1), 1e-300)) @ rows
    gram = (rows.T @ rows).tocsr()
    count, component = connected_components(gram, directed=False)
    members, blocks, diagonal = rows_by_arm(component, count), [], gram.diagonal()
    for own in members:
        block = gram[own][:, own].toarray() if len(own) > 1 else diagonal[own, None]
        values, vectors = np.linalg.eigh(block)
        blocks.append(vectors[:, values <= 1e-13 * values[-1]])
    position = np.argsort(np.concatenate(members))[: terms.size]
    return sparse.block_diag(blocks, format="csr")[position]


def free_design(problem: Problem, directions: Any) -> Any:
    """The sparse columns that those directions and the shared columns give the predictor."""
    loss = problem.loss
    own = by_arm(loss.X, loss.arm, loss.shape[0]).tocsr() @ directions
    return sparse.hstack([own, sparse.csr_array(loss.span.basis)], format="csr")


def strict(problem: Problem, lam: float) -> Problem:
    """The same problem, anchored at the regression on all that is unpenalised.

    Solvers take out only what all arms have in common. This also takes out an unpenalised column's
    coefficient in each arm, or a level for each component of a graph. The problem is left alone
    where that explains little more, or fits exactly and so leaves nothing to measure against.
    """
    loss, directions = problem.loss, free_directions(problem, lam)
    if directions.shape[1] <= problem.cached.ignores_shift(loss.shape).sum():
        return problem
    design, guess = free_design(problem, directions), loss.guess()
    gram = design.T @ (sparse.diags_array(loss.share) @ design)
    solve = semidefinite_solver(gram, np.zeros((0, gram.shape[0])), gram.diagonal())
    fit: Floats = np.zeros(gram.shape[0])
    for _ in range(3):
        fit += solve((loss.share * (guess - design @ fit)) @ design)
    if not 1e-24 * loss.excess(0 * guess) < loss.excess(design @ fit) < 1e-2 * problem.baseline:
        return problem
    origin = (directions @ fit[: directions.shape[1]]).reshape(loss.shape)
    return replace(problem, fit=loss.measured(origin, design @ fit))

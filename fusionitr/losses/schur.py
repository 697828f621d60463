"""Minimise the loss over the shared coefficients, once and for all."""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.step_sizes import NEGLIGIBLE


class Profile(NamedTuple):
    """The best shared coefficients are ``(explained - low_rank @ vec(B)) @ whitener``."""

    quadratic: Quadratic
    whitener: Floats
    explained: Floats
    ignores_shift: Bools
    """The columns in the span of the shared ones, where only differences of arms matter."""


def profile(moments: Floats, d: int) -> Profile:
    """Reduce each arm's moments of ``d`` own columns, the shared columns and the outcome.

    A column that is in the shared span only up to rounding, such as a single-precision copy, leaves
    a slope with no curvature, which a solver would follow for ever. It is put exactly in the span.
    """
    found = _profile(moments, d)
    size = np.sqrt(np.einsum("akk->k", found.quadratic.gram) * moments[:, -1, -1].sum())
    if not (found.ignores_shift & (abs(found.quadratic.moment.sum(axis=0)) > 1e-11 * size)).any():
        return found
    change, inside = np.eye(moments.shape[1]), np.flatnonzero(found.ignores_shift)
    change[inside, inside] = 0
    change[d:-1, inside] = found.whitener.T @ _pooled(found.quadratic)[:, inside]
    return _profile(change.T @ moments @ change, d)


def _profile(moments: Floats, d: int) -> Profile:
    arms, pooled = len(moments), moments[:, d:, d:].sum(axis=0)
    root = whitener(pooled[:-1, :-1])
    low_rank = root @ moments[:, d:-1, :d].transpose(1, 0, 2).reshape(-1, arms * d)
    explained = root @ pooled[:-1, -1]
    quadratic = Quadratic(
        np.ascontiguousarray(moments[:, :d, :d]),
        low_rank,
        moments[:, :d, -1] - (explained @ low_rank).reshape(arms, d),
        float(pooled[-1, -1] - explained @ explained) / 2,
    )
    total = np.einsum("akk->k", quadratic.gram)
    outside = total - (_pooled(quadratic) ** 2).sum(axis=0)
    return Profile(quadratic, root, explained, outside <= 1e2 * NEGLIGIBLE * total)


def pooled_fit(quadratic: Quadratic) -> tuple[Floats, float]:
    """The one row of coefficients that is best for all arms, nearly, and the loss there."""
    gram, pull, cross = quadratic.gram.sum(axis=0), quadratic.moment.sum(axis=0), _pooled(quadratic)
    gram.flat[:: len(gram) + 1] += 1e-10 * gram.diagonal() + (gram.diagonal() == 0)
    step = np.linalg.solve(gram - cross.T @ cross, pull)
    return step, quadratic.constant - float(pull @ step) / 2


def _pooled(quadratic: Quadratic) -> Floats:
    """Each own column's coordinates in an orthonormal basis of the shared span."""
    return quadratic.low_rank.reshape(-1, *quadratic.moment.shape).sum(axis=1)


def root_diagonal(gram: Floats) -> Floats:
    """The columns' norms, with 1 for a column of zeros."""
    diagonal = gram.diagonal()
    return np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def whitener(gram: Floats) -> Floats:
    """A (rank, s) matrix ``W`` for which ``W' W`` is a generalised inverse of ``gram``."""
    if not gram.size:
        return gram
    size = root_diagonal(gram)
    values, vectors = np.linalg.eigh(gram / np.outer(size, size))
    kept = values > NEGLIGIBLE * max(values[-1], 1.0)
    return (vectors[:, kept] / np.sqrt(values[kept])).T / size

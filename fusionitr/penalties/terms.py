"""A penalty as data: a weighted sum of simple functions of affine maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.projections import Domain, Kind, project, scaled
from fusionitr.penalties.expressions import minimum

FEASIBLE = 1e-6
"""A constraint holds if it is missed by under this share of the largest coefficient, or of 1."""

# Outside a ball, each row's multiplier lies between these, times lambda and the weight.
_LOWER = np.array([-1, 0, 0, 0, 0, 1, -np.inf, -np.inf, 0])
_UPPER = np.array([1, 0, 0, 1, 0, 1, np.inf, np.inf, np.inf])


@dataclass(frozen=True, eq=False, repr=False)
class Terms:
    """``P(B) = min over z of sum_j weight[j] * kind[j](v[start[j]:start[j + 1]])``.

    Here ``v = matrix @ [B.ravel(), z] + offset``, and ``z`` are any auxiliary variables. A
    constraint holds whatever its weight, and whatever lambda.

    Examples
    --------
    >>> terms = Terms.of((2, 1), Kind.L1, np.array([[1.0, -1.0]]), weight=[2.0])
    >>> terms, terms.value(np.array([[1.0], [4.0]]))
    (Terms(1 L1), 6.0)
    """

    shape: tuple[int, ...]
    matrix: sparse.csr_array
    offset: Floats
    start: Ints
    kind: Ints
    weight: Floats

    @classmethod
    def of(
        cls, shape: tuple[int, ...], kind: Kind, matrix: Any, weight: Any, lengths: Any = None
    ) -> Self:
        """Terms of one kind, which take the matrix's rows in turn: by default in equal runs."""
        matrix, weight = sparse.csr_array(matrix), np.asarray(weight, dtype=float)
        if lengths is None:
            lengths = np.full(len(weight), matrix.shape[0] // max(len(weight), 1))
        start = np.append(0, np.cumsum(lengths, dtype=np.intp))
        return cls(shape, matrix, np.zeros(start[-1]), start, np.full(len(weight), kind), weight)

    @classmethod
    def total(cls, parts: Sequence["Terms"]) -> Self:
        """The terms of a sum. Each part keeps its own auxiliary variables."""
        size = parts[0].size
        own = sparse.vstack([part.matrix[:, :size] for part in parts])
        auxiliary = sparse.block_diag([part.matrix[:, size:] for part in parts])
        return cls(
            parts[0].shape,
            sparse.hstack([own, auxiliary], format="csr"),
            np.concatenate([part.offset for part in parts]),
            np.append(0, np.cumsum(np.concatenate([part.lengths for part in parts]))),
            np.concatenate([part.kind for part in parts]),
            np.concatenate([part.weight for part in parts]),
        )

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.shape[0] * self.shape[1]

    @property
    def n_auxiliary(self) -> int:
        return self.matrix.shape[1] - self.size

    @cached_property
    def lengths(self) -> Ints:
        """Each term's number of rows."""
        return np.diff(self.start)

    @cached_property
    def owner(self) -> Ints:
        """Each row's term."""
        return np.repeat(np.arange(len(self.kind)), self.lengths)

    @property
    def adaptable(self) -> Bools:
        """The terms that take adaptive weights: norms and hinges."""
        return self.kind <= Kind.HINGE

    @property
    def binding(self) -> Bools:
        """The terms that have any effect."""
        return (self.weight > 0) | (self.kind >= Kind.ZERO)

    @property
    def has_ball(self) -> Bools:
        """The terms whose rows' multipliers are bounded together, and not one by one."""
        kind = self.kind
        return ((kind == Kind.L2) | (kind == Kind.LINF) | (kind == Kind.MAX)) & (self.weight > 0)

    def times(self, factors: Floats | float) -> Self:
        """These terms, with their weights multiplied."""
        return replace(self, weight=self.weight * factors)

    def rows(self, coef: Floats, auxiliary: Floats | None = None) -> Floats:
        """The vector ``v``; the auxiliary variables default to the best for ``coef``."""
        auxiliary = self._best_auxiliary(coef) if auxiliary is None else auxiliary
        return self.matrix @ np.append(coef, auxiliary) + self.offset

    def sizes(self, coef: Floats, auxiliary: Floats | None = None) -> Floats:
        """Each term's value before it is weighted. A constraint's is 0 or infinity."""
        v, sizes = self.rows(coef, auxiliary), np.zeros(len(self.kind))
        slack = FEASIBLE * np.abs(coef).max(initial=1.0)
        for kind in np.unique(self.kind):
            entrywise, combine = _VALUES[kind]
            found = combine.reduceat(entrywise(v), self.start[:-1])[self.kind == kind]
            sizes[self.kind == kind] = (
                np.where(found <= slack, 0, np.inf) if kind >= Kind.ZERO else found
            )
        return sizes

    def value(self, coef: Floats, auxiliary: Floats | None = None) -> float:
        """The penalty at ``coef``."""
        weight = np.where(self.kind >= Kind.ZERO, 1.0, self.weight)
        return float(weight @ self.sizes(coef, auxiliary))

    def expression(self, coef: cp.Expression) -> cp.Expression:
        """The penalty in cvxpy, with new auxiliary variables."""
        flat = cp.vec(coef, order="C")
        point = cp.hstack([flat, cp.Variable(self.n_auxiliary)]) if self.n_auxiliary else flat
        return self._expression(self.matrix, point, self.offset)

    def domain(self) -> Domain:
        """Where the multipliers lie."""
        kind, binding, lengths = self.kind, self.binding, self.lengths
        size = np.where(self.weight > 0, self.weight, 1.0)
        lower, upper = (np.where(binding, bound[kind] * size, 0.0) for bound in (_LOWER, _UPPER))
        give, balls = (kind == Kind.SQUARE) / size, np.flatnonzero(self.has_ball)
        first, stop = self.start[balls].astype(np.uint32), self.start[balls + 1].astype(np.uint32)
        by_row = lower.repeat(lengths), upper.repeat(lengths), give.repeat(lengths)
        return Domain(*by_row, first, stop, kind[balls], size[balls])

    def project(self, multipliers: Floats, lam: float) -> Floats:
        """The nearest multipliers at which each term of ``lam * P`` has a finite conjugate."""
        rows = len(self.offset)
        domain = scaled(self.domain(), float(lam))._replace(give=np.zeros(rows))
        nearest, load = np.empty(rows), np.ascontiguousarray(multipliers, dtype=float)
        project(domain, load, np.ones(rows), nearest, np.empty(rows), np.empty(rows))
        return nearest

    def is_norm(self) -> bool:
        """Whether ``P(c * B) = c * P(B)`` for ``c > 0``."""
        bent = (self.kind == Kind.SQUARE)[self.owner] | (self.offset != 0)
        return not bent[self.binding[self.owner]].any()

    def ignores_shift(self) -> Bools:
        """The columns in which adding one number to every arm changes nothing.

        A maximum or a sum whose rows all move alike changes linearly, and such changes may cancel.
        """
        shifts = np.tile(np.eye(self.shape[1]), (self.shape[0], 1))
        shifts = np.vstack([shifts, np.zeros((self.n_auxiliary, self.shape[1]))])
        moves, rounding = self.matrix @ shifts, 1e-13 * (abs(self.matrix) @ shifts)
        kind, weight = self.kind[self.owner], self.weight[self.owner]
        is_max, is_linear = kind == Kind.MAX, kind == Kind.LINEAR
        uneven = moves - is_max[:, None] * moves[self.start[self.owner]]
        still = (abs(uneven) <= rounding)[self.binding[self.owner] & ~is_linear].all(axis=0)
        share = weight * (is_linear + is_max / self.lengths[self.owner])
        return still & (abs(share @ moves) <= share @ rounding)

    def ties(self) -> tuple[Ints, Ints, Ints]:
        """The rows that are 0 just when two variables are equal, and those two variables."""
        begin, data, indices = self.matrix.indptr[:-1], self.matrix.data, self.matrix.indices
        rows = np.flatnonzero((np.diff(self.matrix.indptr) == 2) & (self.offset == 0))
        rows = rows[data[begin[rows]] == -data[begin[rows] + 1]]
        return rows, indices[begin[rows]], indices[begin[rows] + 1]

    def fuses_rows(self) -> bool:
        """Whether kinks tie two arms in every column: a norm of their difference, or a range."""
        arms, d = self.shape
        rows, one, other = self.ties()
        kinked = (self.adaptable & self.binding)[self.owner[rows]]
        kinked &= (np.maximum(one, other) < self.size) & (one % d == other % d)
        pair = np.minimum(one, other) * arms + np.maximum(one, other) // d
        pair = np.unique(pair[kinked])  # by the first entry and the second arm
        columns_tied = np.unique(pair // (arms * d) * arms + pair % arms, return_counts=True)[1]
        ranged = (self.kind == Kind.MAX)[self.owner] & (np.diff(self.matrix.indptr) == 1)
        return bool((columns_tied == d).any() or (ranged.any() and self.ignores_shift().all()))

    def _best_auxiliary(self, coef: Floats) -> Floats:
        """Found by Clarabel, on a scale where the known part of ``v`` is about 1."""
        z = np.zeros(self.n_auxiliary)
        known = self.rows(coef, z) if self.n_auxiliary else z
        if not (unit := np.abs(known).max(initial=0.0)):
            return z
        terms = self.times(np.where(self.kind == Kind.SQUARE, unit, 1.0))
        variable = cp.Variable(self.n_auxiliary)
        terms = terms.times(1 / (terms.weight.max() or 1.0))
        minimum(terms._expression(self.matrix[:, self.size :], variable, known / unit))
        return z if variable.value is None else unit * variable.value

    def _expression(self, matrix: Any, point: cp.Expression, offset: Floats) -> cp.Expression:
        """One vectorised atom for all the terms of one kind and length."""
        total = cp.Constant(0.0)
        for kind, length in np.unique(np.c_[self.kind, self.lengths][self.binding], axis=0):
            chosen = (self.kind == kind) & (self.lengths == length) & self.binding
            rows = np.flatnonzero(chosen[self.owner])
            v = cp.reshape(matrix[rows] @ point + offset[rows], (-1, int(length)), order="C")
            atom = _ATOMS[kind](v)
            total += atom if kind >= Kind.ZERO else self.weight[chosen] @ atom
        return total

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.kind, return_counts=True), strict=True)
        return f"Terms({', '.join(f'{count} {Kind(kind).name}' for kind, count in counts)})"


_VALUES: dict[int, Any] = {
    Kind.L1: (np.abs, np.add),
    Kind.L2: (np.abs, np.hypot),
    Kind.LINF: (np.abs, np.maximum),
    Kind.HINGE: (lambda v: np.maximum(v, 0), np.add),
    Kind.MAX: (np.asarray, np.maximum),
    Kind.LINEAR: (np.asarray, np.add),
    Kind.SQUARE: (lambda v: v**2 / 2, np.add),
    Kind.ZERO: (np.abs, np.maximum),
    Kind.NONPOSITIVE: (np.asarray, np.maximum),
}
_ATOMS: dict[int, Any] = {
    Kind.L1: lambda v: cp.sum(cp.abs(v), axis=1),
    Kind.L2: lambda v: cp.norm(v, 2, axis=1),
    Kind.LINF: lambda v: cp.norm(v, "inf", axis=1),
    Kind.HINGE: lambda v: cp.sum(cp.pos(v), axis=1),
    Kind.MAX: lambda v: cp.max(v, axis=1),
    Kind.LINEAR: lambda v: cp.sum(v, axis=1),
    Kind.SQUARE: lambda v: cp.sum(cp.square(v), axis=1) / 2,
    Kind.ZERO: lambda v: cp.transforms.indicator([v == 0]),
    Kind.NONPOSITIVE: lambda v: cp.transforms.indicator([v <= 0]),
}


def by_column(operator: Any, columns: int) -> sparse.csr_array:
    """The matrix that takes ``B.ravel()`` to ``(operator @ B).ravel()``."""
    return sparse.kron(sparse.csr_array(operator), sparse.eye_array(columns), format="csr")

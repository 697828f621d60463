"""Read a cvxpy expression as :class:`Terms`.

Atoms are matched by their exact type and settings. Anything else raises ``NotImplementedError``
here, and the expression is then left to a conic solver.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import BinaryOperator
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Equality, Inequality, NonNeg, Zero
from scipy import sparse

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.projections import Kind
from fusionitr.penalties.affine import Mix, along_axis, constant, leaves, positions
from fusionitr.penalties.terms import Terms

_L2, _POWER = type(cp.pnorm(cp.Variable(2), 2)), type(cp.square(cp.Variable()))
_CONSTRAINTS = {
    Equality: (Kind.ZERO, 1.0),
    Zero: (Kind.ZERO, 1.0),
    Inequality: (Kind.NONPOSITIVE, 1.0),
    NonNeg: (Kind.NONPOSITIVE, -1.0),
}
_HOMOGENEOUS = (
    *(AffAtom, Pnorm, cp.abs, cp.norm1, cp.norm_inf, cp.normNuc, cp.sigma_max, cp.lambda_max),
    *(cp.max, cp.min, cp.maximum, cp.minimum, cp.sum_largest, cp.cummax),
)


def read(expression: cp.Expression, coef: cp.Variable) -> Terms | None:
    """The terms of a convex, scalar expression of ``coef``, or None if it is not made of terms.

    >>> coef = cp.Variable((4, 2))
    >>> read(cp.sum(cp.norm(cp.diff(coef), axis=1)) + cp.sum_squares(coef), coef)
    Terms(3 L2, 1 SQUARE)
    >>> read(cp.normNuc(coef), coef) is None
    True
    """
    reader = _Reader(coef)
    try:
        reader.weighted_sum(expression, np.ones(1))
    except NotImplementedError:
        return None
    return reader.terms()


def outline(expression: cp.Expression, coef: cp.Variable) -> Terms | None:
    """A norm of each affine part of an expression. What changes no part leaves the whole alone."""
    pending, parts = [expression], [cp.Constant(0.0)]
    while pending:
        part = pending.pop()
        if not isinstance(part, cp.Expression) or (part.args and not part.is_affine()):
            pending += part.args if not isinstance(part, cp.Problem) else [coef]
        elif not part.is_constant():
            parts.append(cp.norm_inf(part))
    return read(cp.sum(cp.hstack(parts)), coef)


def is_homogeneous(expression: Any) -> bool:
    """Whether the expression's form shows that it doubles when its variables do."""
    if isinstance(expression, cp.Variable):
        return not expression.attributes["bounds"]
    if expression.is_constant():
        return expression.is_zero()
    if isinstance(expression, BinaryOperator | cp.dotsort):  # their constants are factors
        return all(is_homogeneous(part) for part in expression.args if not part.is_constant())
    return isinstance(expression, _HOMOGENEOUS) and all(map(is_homogeneous, expression.args))


class _Reader:
    """Gathers the rows, the entries of the matrix and the terms, in the order they are met."""

    def __init__(self, coef: cp.Variable) -> None:
        self.shape, self.first_column = coef.shape, {coef.id: 0}
        self.n_rows, self.n_columns = 0, coef.size
        empty = Mix(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))
        self.entries, self.offsets = [empty], [empty]
        self.blocks = [empty]  # of the terms' kinds, lengths and weights
        self.auxiliary: list[cp.Variable] = []

    def terms(self) -> Terms:
        (row, column, value), (offset_row, _, offset), (kind, lengths, weight) = (
            map(np.concatenate, zip(*parts, strict=True))
            for parts in (self.entries, self.offsets, self.blocks)
        )
        matrix = sparse.csr_array((value, (row, column)), (self.n_rows, self.n_columns))
        matrix.eliminate_zeros()
        offset = np.bincount(offset_row, offset, self.n_rows).astype(float)
        return Terms(self.shape, matrix, offset, np.append(0, np.cumsum(lengths)), kind, weight)

    def weighted_sum(self, expression: cp.Expression, weights: Floats) -> None:
        """Read ``weights @ expression.ravel()``."""
        entries = np.arange(expression.size)
        for leaf, mix in leaves(expression, Mix(0 * entries, entries, weights)):
            weight: Any = np.bincount(mix.entry, mix.share, leaf.size)
            if type(leaf) is cp.transforms.indicator:
                for constraint in leaf.args:
                    self._constraint(constraint)
            elif isinstance(leaf, cp.Variable) or leaf.is_constant():
                self._add(Kind.LINEAR, leaf, positions(leaf).reshape(1, -1), np.ones(1), weight)
            else:
                self._atom(leaf, weight)
        while self.auxiliary:
            self._attributes(self.auxiliary.pop())

    def _atom(self, atom: Any, weight: Floats) -> None:
        kind, inner = type(atom), atom.args[0]
        if kind in (cp.abs, cp.norm1) and not inner.is_affine():  # then its sign is known
            members = along_axis(atom) if kind is cp.norm1 else positions(inner).reshape(-1, 1)
            spread: Any = np.bincount(members.ravel(), weight.repeat(members.shape[1]))
            self.weighted_sum(inner, spread if inner.is_nonneg() else -spread)
        elif kind is cp.abs or (kind is cp.norm1 and atom.axis is None and inner.ndim > 1):
            entries = positions(inner).reshape(-1, 1)
            self._add(Kind.L1, inner, entries, np.broadcast_to(weight, inner.size))
        elif kind is cp.norm1:
            self._add(Kind.L1, inner, along_axis(atom), weight)
        elif _is_l2(atom):
            self._add(Kind.L2, inner, along_axis(atom), weight)
        elif kind is cp.norm_inf:
            self._add(Kind.LINF, inner, along_axis(atom), weight)
        elif kind is cp.max and type(inner) is cp.abs:
            self._add(Kind.LINF, inner.args[0], along_axis(atom), weight)
        elif kind in (cp.max, cp.min):
            sign = 1.0 if kind is cp.max else -1.0
            self._add(Kind.MAX, inner, along_axis(atom), sign * weight, sign)
        elif kind in (cp.maximum, cp.minimum):
            self._maximum(atom, weight, 1.0 if kind is cp.maximum else -1.0)
        else:
            self._square(atom, weight)

    def _maximum(self, atom: Any, weight: Floats, sign: float) -> None:
        """The entrywise maximum of several arguments, which with 0 as one of two is a hinge."""
        kept = [part for part in atom.args if not (part.is_constant() and part.is_zero())]
        is_hinge = (len(kept), len(atom.args)) == (1, 2)
        parts = [part + np.zeros(atom.shape) for part in (kept if is_hinge else atom.args)]
        stack = cp.vstack([cp.vec(part, order="C") for part in parts])
        kind = Kind.HINGE if is_hinge else Kind.MAX
        self._add(kind, stack, positions(stack).T, sign * weight, sign)

    def _square(self, atom: Any, weight: Floats) -> None:
        kind = type(atom)
        if kind is cp.quad_over_lin and atom.args[1].is_constant():
            weight = weight / constant(atom.args[1]).item()
            self._add(Kind.SQUARE, atom.args[0], along_axis(atom), 2 * weight)
        elif kind is _POWER and atom.p.value == 2:
            inner = atom.args[0]
            if _is_l2(inner):
                self._add(Kind.SQUARE, inner.args[0], along_axis(inner), 2 * weight)
            else:
                self._add(Kind.SQUARE, inner, positions(inner).reshape(-1, 1), 2 * weight)
        elif kind is QuadForm and atom.args[1].is_constant() and not atom.args[1].is_complex():
            form = weight.item() * constant(atom.args[1])
            values, vectors = np.linalg.eigh(form + form.T)
            if values[0] < -1e-12 * values[-1]:
                raise NotImplementedError("an indefinite quadratic form")
            root = np.sqrt(np.where(values > 1e-14 * values[-1], values, 0))[:, None] * vectors.T
            rotated = root @ cp.vec(atom.args[0], order="C")
            self._add(Kind.SQUARE, rotated, positions(rotated)[None], np.ones(1))
        else:
            raise NotImplementedError(kind.__name__)

    def _constraint(self, constraint: Any) -> None:
        if type(constraint) not in _CONSTRAINTS:
            raise NotImplementedError(type(constraint).__name__)
        (kind, sign), side = _CONSTRAINTS[type(constraint)], constraint.expr
        self._add(kind, side, positions(side).reshape(1, -1), np.ones(1), sign)

    def _attributes(self, variable: cp.Variable) -> None:
        """A variable declared with a sign is a constraint."""
        for name, setting in variable.attributes.items():
            if setting is None or setting is False:
                continue
            if name not in ("nonneg", "nonpos"):
                raise NotImplementedError(name)
            self._constraint(variable >= 0 if name == "nonneg" else variable <= 0)

    def _add(
        self, kind: Kind, argument: cp.Expression, members: Ints, weight: Floats, share: Any = 1.0
    ) -> None:
        """One term for each row of ``members``, which lists entries of ``share * argument``."""
        if (weight < 0).any() or argument.is_complex():
            raise NotImplementedError("a concave or complex term")
        entries, weight = members[weight > 0].ravel(), weight[weight > 0]
        rows = self.n_rows + np.arange(len(entries))
        self.n_rows += len(entries)
        count = np.ones(len(weight), np.intp)
        self.blocks.append(Mix(kind * count, members.shape[1] * count, weight))
        shares = np.broadcast_to(share, argument.size)[entries]
        for leaf, mix in leaves(argument, Mix(rows, entries, shares)):
            if isinstance(leaf, cp.Variable):
                self.entries.append(mix._replace(entry=mix.entry + self._column(leaf)))
            elif leaf.is_constant():
                shift = mix.share * constant(leaf).ravel()[mix.entry]
                self.offsets.append(mix._replace(share=shift))
            else:
                raise NotImplementedError(f"{type(leaf).__name__} inside another atom")

    def _column(self, variable: cp.Variable) -> int:
        if variable.id not in self.first_column:
            self.first_column[variable.id] = self.n_columns
            self.n_columns += variable.size
            self.auxiliary.append(variable)
        return self.first_column[variable.id]


def _is_l2(atom: Any) -> bool:
    """cvxpy writes any norm of one number as its l1 norm."""
    if type(atom) is cp.norm1:
        return bool(atom.size == atom.args[0].size)
    return type(atom) in (_L2, Pnorm) and atom.p == 2

"""Follow linear combinations of an expression's entries down through cvxpy's linear atoms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import add_expr, binary_operators, index, promote, unary_operators, wraps
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.vstack import Vstack
from scipy import sparse

from fusionitr.inputs.arrays import Floats, Ints

_REARRANGEMENTS = (
    index.index,
    index.special_index,
    cp.reshape,
    transpose,
    promote.Promote,
    cp.broadcast_to,
    Hstack,
    Vstack,
    Concatenate,
    wraps.nonneg_wrap,
)
"""Atoms whose every entry is a copy of one entry of an argument."""


class Mix(NamedTuple):
    """Linear combinations: number ``row[i]`` holds ``share[i]`` times entry ``entry[i]``.

    Entries are numbered as ``ravel`` numbers them.
    """

    row: Ints
    entry: Ints
    share: Floats


def leaves(expression: cp.Expression, mix: Mix) -> Iterator[tuple[cp.Expression, Mix]]:
    """The same combinations, as a sum over constants, variables and atoms that are not linear."""
    pending = [(expression, mix)]
    while pending:
        expression, mix = pending.pop()
        if _is_linear(expression):
            pending += reversed(list(_arguments(expression, mix)))
        else:
            yield expression, mix


def constant(expression: cp.Expression) -> Floats:
    """A constant's value, as a dense array of its shape."""
    value = expression.value
    return np.reshape(value.toarray() if sparse.issparse(value) else value, expression.shape)


def positions(expression: cp.Expression) -> Ints:
    """The numbers of an expression's entries, in its shape."""
    return np.arange(expression.size).reshape(expression.shape)


def _is_linear(expression: cp.Expression) -> bool:
    return (
        isinstance(expression, AffAtom)
        and type(expression).__module__.startswith("cvxpy.")
        and not expression.is_constant()
        and expression.is_atom_affine()
    )


def _arguments(atom: Any, mix: Mix) -> Iterator[tuple[cp.Expression, Mix]]:
    """Combinations of a linear atom's entries, as combinations of its arguments'."""
    row, entry, share = mix
    kind, arguments = type(atom), atom.args

    def spread(values: Any) -> Any:
        same = values.shape == atom.shape
        return (values if same else np.broadcast_to(values, atom.shape)).ravel()[entry]

    if kind in _REARRANGEMENTS:
        yield from _rearranged(atom, mix)
    elif kind is add_expr.AddExpression:
        yield from ((part, Mix(row, spread(positions(part)), share)) for part in arguments)
    elif kind is unary_operators.NegExpression:
        yield arguments[0], Mix(row, entry, -share)
    elif kind is binary_operators.DivExpression:
        top, bottom = arguments
        yield top, Mix(row, spread(positions(top)), share / spread(constant(bottom)))
    elif kind is binary_operators.multiply:
        factor, part = arguments if arguments[0].is_constant() else arguments[::-1]
        yield part, Mix(row, spread(positions(part)), share * spread(constant(factor)))
    elif kind is Sum:
        members = along_axis(atom)[entry]
        count = members.shape[1]
        yield arguments[0], Mix(row.repeat(count), members.ravel(), share.repeat(count))
    else:
        for part, jacobian in _jacobians(atom):
            mixed = sparse.csr_array((share, (row, entry)), (row.max(initial=0) + 1, atom.size))
            product = (mixed @ jacobian).tocoo()
            yield part, Mix(product.row, product.col, product.data)


def along_axis(atom: Any) -> Ints:
    """For each entry of a sum, a norm or a maximum, the entries of the argument that it takes."""
    numbers = positions(atom.args[0])
    axes = np.arange(numbers.ndim) if atom.axis is None else np.atleast_1d(atom.axis)
    return np.moveaxis(numbers, axes, np.arange(-len(axes), 0)).reshape(atom.size, -1)


def _rearranged(atom: Any, mix: Mix) -> Iterator[tuple[cp.Expression, Mix]]:
    """Rearrange the entries' numbers as the atom would their values, to see where each is from."""
    first = np.cumsum([0, *(part.size for part in atom.args)])
    numbers = [positions(part) + first[i] for i, part in enumerate(atom.args)]
    source = np.ravel(atom.numeric(numbers))[mix.entry].astype(np.intp)
    if len(atom.args) == 1:
        yield atom.args[0], Mix(mix.row, source, mix.share)
        return
    order = np.argsort(source, kind="stable")
    bounds = np.searchsorted(source[order], first)
    for i, part in enumerate(atom.args):
        own = order[bounds[i] : bounds[i + 1]]
        yield part, Mix(mix.row[own], source[own] - first[i], mix.share[own])


def _jacobians(atom: Any) -> Iterator[tuple[cp.Expression, Any]]:
    """The matrix of a product, or of any other atom that is linear in its one varying argument."""
    varying = [i for i, part in enumerate(atom.args) if not part.is_constant()]
    if len(varying) > 1:
        raise NotImplementedError(type(atom).__name__)
    part = atom.args[varying[0]]
    if type(atom) is binary_operators.MulExpression and max(a.ndim for a in atom.args) <= 2:
        left, right = atom.args
        if part is right:
            factor = sparse.coo_array(left.value.reshape(-1, right.shape[0]))
            yield part, sparse.kron(factor, sparse.eye_array(right.size // right.shape[0]), "csr")
        else:
            factor = sparse.coo_array(right.value.reshape(left.shape[-1], -1).T)
            yield part, sparse.kron(sparse.eye_array(left.size // left.shape[-1]), factor, "csr")
        return

    def image(entry: int) -> Any:
        unit = 1.0 * (positions(part) == entry)
        value = atom.numeric([unit if a is part else constant(a) for a in atom.args])
        return sparse.coo_array(value if sparse.issparse(value) else np.ravel(value)).reshape(1, -1)

    yield part, sparse.vstack([image(entry) for entry in range(part.size)], "csc").T

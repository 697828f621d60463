"""A penalty's operations, and the penalties that they make: weightings, multiples and sums."""

import copy
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.projections import Kind
from fusionitr.penalties.definition import Definition
from fusionitr.penalties.kernel import Kernel
from fusionitr.penalties.terms import Terms


class Penalty(Definition):
    """A convex function ``P`` of the (M, d) matrix that has one row of coefficients for each arm.

    Only :meth:`expression` is required, and the rest is read from it. Add :meth:`prox` to run
    FISTA, :meth:`bind` to match labels, and :meth:`sizes` with :meth:`reweighted` to choose the
    terms that take adaptive weights. Penalties add and scale: ``a + 0.5 * b``.

    Examples
    --------
    >>> class Lasso(Penalty):
    ...     def expression(self, coef):
    ...         return cp.sum(cp.abs(coef))
    >>> Lasso().value(np.array([[1.0, -2.0], [0.0, 3.0]])), Lasso().terms((2, 2))
    (6.0, Terms(4 L1))
    """

    def adapted(self, coef: Floats, cap: float) -> "Penalty":
        """This penalty under the adaptive weights ``min(cap, 1 / size)`` of a first estimate."""
        penalty = self.weighable()
        sizes = penalty.sizes(coef)
        return self if sizes is None else penalty.reweighted(1 / np.maximum(sizes, 1 / cap))

    def takes_weights(self, shape: tuple[int, ...]) -> bool:
        """Whether it has terms for adaptive weights and concave forms to act on."""
        return self.weighable().sizes(np.zeros(shape)) is not None

    @property
    def convex(self) -> "Penalty":
        """Itself, as a concave form's ``convex`` is the penalty inside it."""
        return self

    def cached(self) -> "Penalty":
        """The same function, which reads its expression at most once for each shape."""
        declared = any(map(self.defines, ("terms", "value", "ignores_shift", "is_norm")))
        return self if declared else Reading(self)

    def weighable(self) -> "Penalty":
        """The same function with ``sizes``: its own, or else those of its norms and hinges."""
        return self if self.defines("sizes") else Reading(self)

    def __add__(self, other: Any) -> "Penalty":
        if isinstance(other, Penalty):
            return Sum(self, other)
        return self if isinstance(other, int) and other == 0 else NotImplemented  # 0 starts sum()

    def __mul__(self, factor: Any) -> "Penalty":
        return Scaled(self, factor) if isinstance(factor, Real) else NotImplemented

    def __truediv__(self, divisor: Any) -> "Penalty":
        return self * (1 / divisor) if isinstance(divisor, Real) else NotImplemented

    def __rmul__(self, factor: Any) -> "Penalty":
        return self * factor

    __radd__ = __add__


class Reading(Penalty):
    """A penalty through the terms that are read from it, with a factor on each norm and hinge."""

    def __init__(self, base: Penalty, factors: Floats | None = None) -> None:
        self.base, self.factors = base, factors
        self._read: dict[tuple[int, ...], Terms | None] = {}

    def expression(self, coef: cp.Expression) -> cp.Expression:
        terms = None if self.factors is None else self.terms(coef.shape)
        return terms.expression(coef) if terms else self.base.checked_expression(coef)

    def terms(self, shape: tuple[int, ...]) -> Terms | None:
        if shape not in self._read:
            self._read[shape] = self.base.terms(shape)
        terms = self._read[shape]
        if self.factors is None:
            return terms
        if terms is None or np.shape(self.factors) != (terms.adaptable.sum(),):
            raise InputError(f"{self!r} has the weights of another shape than {shape}.")
        factors = np.ones(len(terms.kind))
        factors[terms.adaptable] = self.factors
        return terms.times(factors)

    def value(self, coef: Floats) -> float:
        terms = self.terms(np.shape(coef))
        return terms.value(coef) if terms else self.base.value(coef)

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> "Reading":
        base = self.base.bind(treatments, columns)
        return self if base is self.base else Reading(base, self.factors)

    def sizes(self, coef: Floats) -> Floats | None:
        terms = self.terms(np.shape(coef))
        return terms.sizes(coef)[terms.adaptable] if terms and terms.adaptable.any() else None

    def reweighted(self, factors: Floats) -> Self:
        changed = copy.copy(self)
        changed.factors = factors if self.factors is None else self.factors * factors
        return changed

    def fuses_rows(self, shape: tuple[int, ...]) -> bool:
        declared = self.base.defines("fuses_rows")
        return self.base.fuses_rows(shape) if declared else super().fuses_rows(shape)

    def __repr__(self) -> str:
        return repr(self.base) if self.factors is None else f"reweighted {self.base!r}"


class Scaled(Penalty):
    """``P(B) = factor * base(B)``, with whatever prox and adaptive weights ``base`` has."""

    def __init__(self, base: Penalty, factor: Any) -> None:
        if not 0 <= factor < np.inf:
            raise InputError(
                f"A penalty's factor must be finite and not negative, or the product is not "
                f"convex; it is {factor!r}."
            )
        self.base, self.factor = base, float(factor)

    def expression(self, coef: cp.Expression) -> cp.Expression:
        expression = self.base.checked_expression(coef)
        return self.factor * expression if self.factor else cp.Constant(0.0)

    def terms(self, shape: tuple[int, ...]) -> Terms | None:
        if not self.factor:
            return Terms.of(shape, Kind.L1, np.zeros((0, shape[0] * shape[1])), [])
        terms = self.base.terms(shape)
        return terms and terms.times(self.factor)

    def value(self, coef: Floats) -> float:
        return self.factor and self.factor * self.base.value(coef)

    def prox(self, coef: Floats, step: float) -> Floats:
        return self.base.prox(coef, self.factor * step) if self.factor else np.array(coef, float)

    def prox_diagonal(self, coef: Floats, steps: Floats) -> Floats:
        if not self.factor:
            return np.array(coef, float)
        return self.base.prox_diagonal(coef, self.factor * steps)

    def kernel(self, shape: tuple[int, ...]) -> Kernel | None:
        factors = np.full_like(self.sizes(np.zeros(shape)), self.factor)
        return self.base.reweighted(factors).kernel(shape)

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> "Scaled":
        return Scaled(self.base.bind(treatments, columns), self.factor)

    def sizes(self, coef: Floats) -> Floats | None:
        return self.base.sizes(coef)

    def reweighted(self, factors: Floats) -> "Scaled":
        return Scaled(self.base.reweighted(factors), self.factor)

    def adapted(self, coef: Floats, cap: float) -> "Scaled":
        return Scaled(self.base.adapted(coef, cap), self.factor)

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return self.base.ignores_shift(shape) | (self.factor == 0)

    def fuses_rows(self, shape: tuple[int, ...]) -> bool:
        return self.factor > 0 and self.base.fuses_rows(shape)

    def is_norm(self, shape: tuple[int, ...]) -> bool:
        return self.base.is_norm(shape)

    def defines(self, method: str) -> bool:
        return self.base.defines(method)

    def cached(self) -> "Scaled":
        return Scaled(self.base.cached(), self.factor)

    def weighable(self) -> "Scaled":
        return Scaled(self.base.weighable(), self.factor)

    def __repr__(self) -> str:
        base = f"({self.base!r})" if isinstance(self.base, Sum) else repr(self.base)
        return f"{self.factor:g} * {base}"


class Sum(Penalty):
    """``P(B) = sum of part(B) over the parts``. As parameters they are ``0``, ``1`` and so on.

    Examples
    --------
    >>> from fusionitr.penalties import GroupLasso, PairwiseFusion
    >>> penalty = PairwiseFusion() + 0.5 * GroupLasso()
    >>> penalty.value(np.array([[3.0], [4.0]])), penalty.get_params()["1__factor"]
    (3.5, 0.5)
    """

    def __init__(self, *parts: Penalty) -> None:
        if not (parts and all(isinstance(part, Penalty) for part in parts)):
            raise InputError(f"Only convex penalties can be added, as in Log(a + b), not {parts}.")
        self.parts: list[Penalty] = [
            inner for part in parts for inner in (part.parts if isinstance(part, Sum) else [part])
        ]
        self.shape: tuple[int, ...] | None = None

    def expression(self, coef: cp.Expression) -> cp.Expression:
        return sum(part.checked_expression(coef) for part in self.parts)

    def terms(self, shape: tuple[int, ...]) -> Terms | None:
        found = [terms for part in self.parts if (terms := part.terms(shape))]
        return Terms.total(found) if len(found) == len(self.parts) else None

    def value(self, coef: Floats) -> float:
        return sum(part.value(coef) for part in self.parts)

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> "Sum":
        bound = self._each(lambda part: part.bind(treatments, columns))
        bound.shape = (len(treatments), len(columns))
        return bound

    def sizes(self, coef: Floats) -> Floats | None:
        """The parts' sizes, end to end. A part that has none keeps its weights."""
        found = [sizes.ravel() for part in self.parts if (sizes := part.sizes(coef)) is not None]
        return np.concatenate(found) if found else None

    def reweighted(self, factors: Floats) -> "Sum":
        if self.shape is None:
            raise InputError("A sum must be bound before it is reweighted: call bind first.")
        zeros = np.zeros(self.shape)

        def with_its_share(part: Penalty) -> Penalty:
            nonlocal factors
            if (sizes := part.sizes(zeros)) is None:
                return part
            own, factors = np.split(factors, [sizes.size])
            return part.reweighted(own.reshape(sizes.shape))

        return self._each(with_its_share)

    def adapted(self, coef: Floats, cap: float) -> "Sum":
        return self._each(lambda part: part.adapted(coef, cap))

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return np.logical_and.reduce([part.ignores_shift(shape) for part in self.parts])

    def fuses_rows(self, shape: tuple[int, ...]) -> bool:
        return any(part.fuses_rows(shape) for part in self.parts)

    def is_norm(self, shape: tuple[int, ...]) -> bool:
        return all(part.is_norm(shape) for part in self.parts)

    def cached(self) -> "Sum":
        return self._each(lambda part: part.cached())

    def weighable(self) -> "Sum":
        return self._each(lambda part: part.weighable())

    def _each(self, change: Callable[[Penalty], Penalty]) -> "Sum":
        changed = copy.copy(self)
        changed.parts = [change(part) for part in self.parts]
        return changed

    def _arguments(self) -> dict[str, Any]:
        return {str(i): part for i, part in enumerate(self.parts)}

    def _rebuilt(self, arguments: dict[str, Any]) -> Self:
        return type(self)(*arguments.values())

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

"""The methods that define a penalty, each with the default that is read from its expression."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, Self, TypeVar, cast

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.losses.conic import as_convex_scalar
from fusionitr.penalties.expressions import blaming, minimum
from fusionitr.penalties.kernel import Kernel
from fusionitr.penalties.minimiser import Minimiser
from fusionitr.penalties.parameters import Parametrised
from fusionitr.penalties.reading import is_homogeneous, outline, read
from fusionitr.penalties.terms import Terms

Method = TypeVar("Method", bound=Callable[..., Any])


class Definition(Parametrised):
    """What a subclass of :class:`Penalty` may write. Only :meth:`expression` is required."""

    def expression(self, coef: cp.Expression) -> cp.Expression:
        """``P(coef)`` as a convex, scalar cvxpy expression. This is the penalty's definition.

        It is minimised over any cvxpy variables that it makes for itself.
        """
        raise InputError(f"{type(self).__name__} must define expression(self, coef).")

    def checked_expression(self, coef: cp.Expression) -> cp.Expression:
        """:meth:`expression`, refused with the reason unless it is scalar and provably convex."""
        advice = ", or for a concave penalty wrap a convex one in Log, SCAD or MCP"
        with blaming(type(self).__name__, coef.shape):
            return as_convex_scalar(self.expression(coef), type(self).__name__, advice)

    def terms(self, shape: tuple[int, ...]) -> Terms | None:
        """The penalty as norms, squares and constraints of affine maps, or None if it is not."""
        coef = cp.Variable(shape)
        expression = self.checked_expression(coef)
        with blaming(type(self).__name__, shape):
            return read(expression, coef)

    def value(self, coef: Floats) -> float:
        """``P(coef)`` for an array."""
        expression = self.checked_expression(cp.Constant(coef))
        if expression.variables() and (terms := self.terms(np.shape(coef))):
            return terms.value(coef)
        with blaming(type(self).__name__, np.shape(coef)):
            return minimum(expression)

    def prox(self, coef: Floats, step: float) -> Floats:
        """The minimiser of ``|B - coef|**2 / 2 + step * P(B)``; the scalar step includes lambda."""
        coef = np.asarray(coef, dtype=float)
        return self.prox_diagonal(coef, np.full(coef.shape, float(step))) if step else coef.copy()

    def prox_diagonal(self, coef: Floats, steps: Floats) -> Floats:
        """The minimiser of ``sum((B - coef)**2 / steps) / 2 + P(B)``, for positive (M, d) steps.

        With it, FISTA is indifferent to the columns' scales and the arms' sizes.
        """
        point, metric = np.array(coef, dtype=float, order="C"), np.ascontiguousarray(1 / steps)
        if self.defines("kernel") and (kernel := self.kernel(point.shape)):
            out = np.zeros(point.shape)
            kernel.prox(point, metric, 1.0, kernel.parameters, kernel.memory, out)
            return out
        if (terms := self.terms(point.shape)) is None:
            raise InputError(f"{type(self).__name__} has no prox.")
        return Minimiser(terms).prox(point, metric, 1.0)

    def kernel(self, shape: tuple[int, ...]) -> Kernel | None:
        """A compiled prox for coefficients of this shape, with fresh memory."""
        return None

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        """This penalty, aligned to the labels of the rows and columns of the coefficients.

        Every solve calls it, so binding twice must be the same as binding once.
        """
        return self

    def sizes(self, coef: Floats) -> Floats | None:
        """The size of each term, for a penalty that says itself what its weighted terms are."""
        return None

    def reweighted(self, factors: Floats) -> Self:
        """This penalty with each term's weight multiplied by its factor, laid out as ``sizes``."""
        raise InputError(f"{type(self).__name__} must define reweighted(self, factors).")

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        """The columns in which adding one number to every arm is known to change nothing."""
        terms = self._outline(shape)
        return terms.ignores_shift() if terms else np.zeros(shape[1], dtype=bool)

    def fuses_rows(self, shape: tuple[int, ...]) -> bool:
        """Whether it makes whole rows of pairs of arms equal, so that its path is a tree."""
        terms = self._outline(shape)
        return terms is not None and terms.fuses_rows()

    def is_norm(self, shape: tuple[int, ...]) -> bool:
        """Whether ``P(c * B) = c * P(B)`` for ``c > 0`` is known to hold."""
        terms = self.terms(shape)
        return terms.is_norm() if terms else is_homogeneous(self.expression(cp.Variable(shape)))

    def defines(self, method: str) -> bool:
        """Whether it has this optional method, written for its expression and not a parent's."""
        return _defines(cast(type, type(self)), method)

    @property
    def prox_form(self) -> str | None:
        """The method that FISTA calls: a prox written in NumPy, or else a compiled one."""
        return next(filter(self.defines, ("prox_diagonal", "prox", "kernel")), None)

    @property
    def has_prox(self) -> bool:
        """Whether it has a prox of its own, which makes FISTA its default solver."""
        return self.prox_form is not None

    def _outline(self, shape: tuple[int, ...]) -> Terms | None:
        coef = cp.Variable(shape)
        return self.terms(shape) or outline(self.checked_expression(coef), coef)


@cache
def _defines(kind: type, method: str) -> bool:
    owner = next(parent for parent in kind.__mro__ if {method, "expression"} & set(vars(parent)))
    return owner is not Definition and method in vars(owner)


def shortcut(method: Method) -> Method:
    """Mark a method as true of its class's expression alone, and not of a subclass's other one."""
    name = method.__name__

    @wraps(method)
    def guarded(self: Definition, argument: Any) -> Any:
        return (method if self.defines(name) else getattr(Definition, name))(self, argument)

    return cast(Method, guarded)

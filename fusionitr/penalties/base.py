"""What a penalty is."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from numbers import Real
from typing import Any, NamedTuple, cast

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.quadratic import Quadratic

_SCALES = (1.0, 2.0**16, 2.0**48)


class Kernel(NamedTuple):
    """A compiled prox, which lets the whole FISTA loop run compiled.

    ``prox(point, metric, lam, parameters, memory, out)`` writes into ``out`` the minimiser of
    ``sum(metric * (B - point)**2) / 2 + lam * P(B)``. On entry ``out`` and ``memory`` hold what the
    previous call left, as a warm start that changes no answer beyond FISTA's tolerance. All arrays
    are contiguous floats: ``memory`` has three axes and the others two.

    ``exact`` says that the prox gives fused entries identical numbers, and dropped ones 0.

    ``polish(quadratic, curvature, lam, parameters, coef, spent, goal)`` may lower the objective in
    place by other means, and then returns 0. If the ``spent`` iterations since it last did are too
    few to justify its cost, it returns how many would. ``goal`` is the size of gradient, over the
    root of ``curvature``, that FISTA accepts.
    """

    prox: Callable[[Floats, Floats, float, Floats, Floats, Floats], None]
    parameters: Floats
    memory: Floats
    exact: bool = True
    polish: Callable[[Quadratic, Floats, float, Floats, Floats, int, float], int] | None = None


class Penalty:
    """A convex function ``P`` of the (M, d) matrix that has one row of coefficients for each arm.

    Only :meth:`expression` is required. Add :meth:`prox` to run FISTA, :meth:`bind` to match
    labels, and :meth:`sizes` with :meth:`reweighted` to take adaptive weights. Penalties add and
    scale: ``a + 0.5 * b``.

    Examples
    --------
    >>> class Lasso(Penalty):
    ...     def expression(self, coef):
    ...         return cp.sum(cp.abs(coef))
    >>> Lasso().value(np.array([[1.0, -2.0], [0.0, 3.0]]))
    6.0
    """

    def __init_subclass__(cls) -> None:
        """Forget the inherited shortcuts that a subclass's own formula has made untrue."""
        if "expression" in vars(cls):
            for name in {"value", "ignores_shift", "sizes"} - set(vars(cls)):
                setattr(cls, name, vars(Penalty)[name])

    def expression(self, coef: cp.Expression) -> cp.Expression:
        """``P(coef)`` as a convex, scalar cvxpy expression. This is the penalty's definition."""
        raise InputError(f"{type(self).__name__} must define expression(self, coef).")

    def value(self, coef: Floats) -> float:
        """``P(coef)`` for an array."""
        expression = self.checked_expression(cp.Constant(coef))
        with _blaming(self, np.shape(coef)):
            return float(expression.value)

    def prox(self, coef: Floats, step: float) -> Floats:
        """The minimiser of ``|B - coef|**2 / 2 + step * P(B)``; the scalar step includes lambda."""
        coef = np.asarray(coef, dtype=float)
        return self.prox_diagonal(coef, np.full(coef.shape, float(step))) if step else coef.copy()

    def prox_diagonal(self, coef: Floats, steps: Floats) -> Floats:
        """The minimiser of ``sum((B - coef)**2 / steps) / 2 + P(B)``, for positive (M, d) steps.

        With it, FISTA is indifferent to the columns' scales and the arms' sizes.
        """
        kernel = self.kernel(coef.shape)
        if kernel is None:
            raise InputError(f"{type(self).__name__} has no prox.")
        out = np.zeros(coef.shape)
        point, metric = np.array(coef, dtype=float, order="C"), np.ascontiguousarray(1 / steps)
        kernel.prox(point, metric, 1.0, kernel.parameters, kernel.memory, out)
        return out

    def kernel(self, shape: tuple[int, ...]) -> Kernel | None:
        """A compiled prox for coefficients of this shape, with fresh memory."""
        return None

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> "Penalty":
        """This penalty, aligned to the labels of the rows and columns of the coefficients.

        Every solve calls it, so binding twice must be the same as binding once.
        """
        return self

    def sizes(self, coef: Floats) -> Floats | None:
        """The size of each term, for a penalty that is a weighted sum of nonnegative terms."""
        return None

    def reweighted(self, factors: Floats) -> "Penalty":
        """This penalty with each term's weight multiplied by its factor, laid out as ``sizes``."""
        raise InputError(f"{type(self).__name__} must define reweighted(self, factors).")

    def adapted(self, coef: Floats, cap: float) -> "Penalty":
        """This penalty under the adaptive weights ``min(cap, 1 / size)`` of a first estimate."""
        sizes = self.sizes(coef)
        return self if sizes is None else self.reweighted(1 / np.maximum(sizes, 1 / cap))

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        """The columns in which adding one number to every arm leaves the penalty unchanged.

        A convex function that is finite and constant along one whole line is so along all that
        are parallel to it. The line is tried at very different scales, since a kink may lie far.
        """
        probe = np.random.default_rng(0).normal(size=shape)

        def ignores(shift: Floats) -> bool:
            return all(
                _constant(self.value(c * (probe + s * shift)) for s in (0, 9, -9)) for c in _SCALES
            )

        if ignores(1 + probe[0] ** 2):
            return np.ones(shape[1], dtype=bool)
        return np.array([ignores(column) for column in np.eye(shape[1])])

    def is_norm(self, shape: tuple[int, ...]) -> bool:
        """Whether ``P(c * B) = c * P(B)`` for ``c > 0``, tried at very different scales."""
        probe = np.random.default_rng(0).normal(size=shape)
        return all(
            _constant(self.value(c * side) / c for c in (2.0**-30, *_SCALES[1:]))
            for side in (probe, -probe)
        )

    def checked_expression(self, coef: cp.Expression) -> cp.Expression:
        """:meth:`expression`, refused with the reason unless it is scalar and provably convex."""
        with _blaming(self, coef.shape):
            name, found = type(self).__name__, self.expression(coef)
        if isinstance(found, int | float):
            return cp.Constant(found)
        if not isinstance(found, cp.Expression) or found.size != 1:
            what = f"has shape {found.shape}" if hasattr(found, "shape") else f"is {found!r}"
            raise InputError(f"{name}.expression must return one cvxpy scalar, but it {what}.")
        if not found.is_convex():
            raise InputError(
                f"{name}.expression is not convex, or cvxpy cannot prove that it is (its curvature "
                f"is {found.curvature.lower()}). Rewrite it with cvxpy's convex atoms, or for a "
                "concave penalty wrap a convex one in Log, SCAD or MCP."
            )
        return found if found.ndim == 0 else cp.sum(found)

    def defines(self, method: str) -> bool:
        """Whether a subclass has replaced this optional method."""
        return getattr(type(self), method) is not getattr(Penalty, method)

    @property
    def prox_form(self) -> str | None:
        """The method that FISTA calls: the one defined last, and among those the fastest."""
        return _prox_facts(cast(type, type(self)))[0]

    @property
    def has_prox(self) -> bool:
        """Whether there is a prox that was written for this expression, not for a parent's."""
        return _prox_facts(cast(type, type(self)))[1]

    def __add__(self, other: Any) -> "Penalty":
        from fusionitr.penalties.algebra import Sum

        if isinstance(other, Penalty):
            return Sum(self, other)
        return self if isinstance(other, int) and other == 0 else NotImplemented  # 0 starts sum()

    def __mul__(self, factor: Any) -> "Penalty":
        from fusionitr.penalties.algebra import scale

        return scale(self, factor) if isinstance(factor, Real) else NotImplemented

    def __truediv__(self, divisor: Any) -> "Penalty":
        return self * (1 / divisor) if isinstance(divisor, Real) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _constant(values: Iterator[float]) -> bool:
    """Whether the values are finite and equal. Two infinities prove nothing."""
    with np.errstate(all="ignore"):
        first = next(values)
        return math.isfinite(first) and all(math.isclose(v, first, rel_tol=1e-12) for v in values)


@contextmanager
def _blaming(penalty: Penalty, shape: tuple[int, ...]) -> Iterator[None]:
    """Say which expression failed and on what shape, which inside ``SCAF`` the user cannot know."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{type(penalty).__name__}.expression fails when coef has shape {shape}, arms by "
            f"columns. {type(error).__name__}: {str(error).strip()}"
        ) from error


@cache
def _prox_facts(kind: type) -> tuple[str | None, bool]:
    """A class's ``prox_form`` and ``has_prox``, which depend on where it defines its methods."""

    def age(method: str) -> int:
        return next(i for i, parent in enumerate(kind.__mro__) if method in vars(parent))

    forms = ("kernel", "prox_diagonal", "prox")
    own = [form for form in forms if getattr(kind, form) is not getattr(Penalty, form)]
    form = min(own, key=age, default=None)
    return form, form is not None and age(form) <= age("expression")

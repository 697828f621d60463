"""What a loss is."""

from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.kernels.step_sizes import NEGLIGIBLE, with_stand_ins
from fusionitr.losses.conic import as_convex_scalar, solve_accurately
from fusionitr.losses.data import Data
from fusionitr.losses.descent import best_coordinates, lowest
from fusionitr.losses.span import Span

ROUNDING = 1e-14
"""No baseline is below this share of the loss of a predictor of zeros."""

_FORMULAS = ("evaluate", "derivatives", "coupling", "minimum", "coercive", "ignores_constant")
_DERIVED = ("value", "quick_value", "gradient", "fitted", "shared_coef")


class RoughFit(NamedTuple):
    """A rough fit, from which solvers start and tolerances are measured."""

    origin: Floats  # (M, d) coefficients, or (d,) for all arms alike
    baseline: float  # the loss there, above its minimum
    spread: float  # the typical size of what it leaves unexplained, on the predictor's scale


class Loss(Data):
    """A convex function of the predictor ``eta[i] = shared[i] @ theta + X[i] @ B[treatment[i]]``.

    Only :meth:`expression` is required. Add :meth:`derivatives` to run Newton's method around
    FISTA, and :meth:`evaluate` to spare cvxpy the arithmetic. They read ``self.y`` and
    ``self.sample_weight``, which averages 1. A subclass that restates the expression inherits none
    of its parent's other formulas.

    Parameters
    ----------
    X : (n, d) array or table
        Used as given: no intercept is added and nothing is rescaled.
    y : (n,) array
    treatment : (n,) labels
        Row ``a`` of ``B`` belongs to the ``a``-th label in sorted order.
    shared : (n, s) array or table, optional
        Columns with one unpenalised coefficient for all arms.
    sample_weight : (n,) array, optional
        Frequencies: weight 2 repeats a row and weight 0 deletes it.
    treatments : list of labels, optional
        The arms, in the order of the rows of ``B``. Some may have no rows.

    Examples
    --------
    >>> class Absolute(Loss):
    ...     def expression(self, eta):
    ...         return self.sample_weight @ cp.abs(self.y - eta) / len(self.y)
    >>> Absolute(np.ones((4, 1)), [1.0, 3, 5, 9], treatment=list("aabb")).value([[1.0], [5.0]])
    1.5
    """

    coercive = False
    """Whether the loss grows without bound with the predictor, so that a minimum always exists."""
    ignores_constant = False
    """Whether adding one number to the whole predictor leaves the loss unchanged."""

    def __init_subclass__(cls) -> None:
        def generation(name: str) -> int:
            return next(i for i, parent in enumerate(cls.__mro__) if name in vars(parent))

        for name in _FORMULAS:
            if generation(name) > generation("expression"):
                setattr(cls, name, vars(Loss)[name])

    def expression(self, eta: cp.Expression) -> cp.Expression:
        """The loss of an (n,) predictor as a convex, scalar cvxpy expression: its definition."""
        raise InputError(f"{type(self).__name__} must define expression(self, eta).")

    def evaluate(self, eta: Floats) -> float:
        """The loss of an (n,) array, minimised over any variables of the expression's own."""
        expression = self.checked_expression(cp.Constant(eta))
        if expression.variables():
            solve_accurately(cp.Problem(cp.Minimize(expression)), "clarabel")
        return float(expression.value)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of the expression in each entry of the predictor.

        They include the row weights and the division by n. If the Hessian is not diagonal, the
        second may be any diagonal that lies above it.
        """
        raise InputError(f"{type(self).__name__} must define derivatives(self, eta).")

    def coupling(self, eta: Floats) -> Floats:
        """A matrix ``C`` of few rows with ``diag(second) - C'C`` still above the Hessian."""
        return np.zeros((0, len(eta)))

    @cached_property
    def minimum(self) -> float:
        """A number that the loss is never below."""
        return 0.0 if self.checked_expression(cp.Variable(len(self.y))).is_nonneg() else -np.inf

    def guess(self) -> Floats:
        """The outcome on the scale of the predictor, roughly."""
        return self.y

    @staticmethod
    def inverse_link(eta: Floats) -> Floats:
        """What a predictor says on the scale of the outcome."""
        return eta

    @property
    def is_smooth(self) -> bool:
        """Whether the loss has derivatives."""
        return type(self).derivatives is not Loss.derivatives

    @property
    def is_quadratic(self) -> bool:
        """Whether the loss is one quadratic, so that it needs no Newton steps."""
        return False

    def checked_expression(self, eta: cp.Expression) -> cp.Expression:
        """:meth:`expression`, refused with the reason unless it is scalar and provably convex."""
        return as_convex_scalar(self.expression(eta), type(self).__name__)

    def refuse_unheeded_overrides(self) -> None:
        """Raise if a subclass has replaced a method that follows from the loss's formulas."""
        for name in _DERIVED:
            if not getattr(type(self), name).__module__.startswith("fusionitr.losses."):
                raise InputError(
                    f"{type(self).__name__} overrides {name}, which the solvers would not heed. "
                    "Define expression(self, eta), and for speed derivatives(self, eta)."
                )

    def fitted(self, coef: Any, shared_coef: Any = None) -> Floats:
        """The predictor. The shared coefficients default to the best for ``coef``."""
        coef = np.asarray(coef, dtype=float)
        theta = self.shared_coef(coef) if shared_coef is None else shared_coef
        return np.einsum("ik,ik->i", self.X, coef[self.arm]) + self.shared @ theta

    def value(self, coef: Any, shared_coef: Any = None) -> float:
        """The loss of (M, d) coefficients, summed row by row."""
        return self.evaluate(self.fitted(coef, shared_coef))

    def quick_value(self, coef: Floats, shared_coef: Floats | None = None) -> float:
        """:meth:`value` by the fastest route, for shared coefficients that are at their best."""
        return self.value(coef, shared_coef)

    def gradient(self, coef: Floats) -> Floats:
        """The gradient in ``coef``, with the shared coefficients at their best."""
        return self.sum_by_arm(self.X, self.derivatives(self.fitted(coef))[0])

    def shared_coef(self, coef: Floats) -> Floats:
        """The shared coefficients that are best for ``coef``, or for each of a stack of them."""
        if np.ndim(coef) > 2:
            return np.array([self.shared_coef(one) for one in coef])
        if not self.span.back.size:
            return np.zeros(self.n_shared)
        return self.span.back @ best_coordinates(self, self.fitted(coef, np.zeros(self.n_shared)))

    def sum_by_arm(self, columns: Floats, weight: Floats) -> Floats:
        """Each arm's weighted sums of the (n, d) columns."""
        sums = [np.bincount(self.arm, weight * column, self.shape[0]) for column in columns.T]
        return np.column_stack(sums)

    @cached_property
    def span(self) -> Span:
        """An orthonormal basis of the shared columns."""
        return Span(self.shared, self.share, self.ignores_constant)

    @cached_property
    def by_arm(self) -> tuple[Floats, Ints, Ints]:
        """``X`` beside that basis, sorted by arm, as :mod:`fusionitr.kernels.rows` takes them."""
        rows = rows_by_arm(self.arm, self.shape[0])
        order, bounds = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        return np.column_stack([self.X, self.span.basis]).take(order, axis=0), bounds, order

    @cached_property
    def ignores_shift(self) -> Bools:
        """The columns in the span of the shared ones, where only differences of arms matter."""
        outside = self.share @ self.span.residuals(self.X) ** 2
        return np.asarray(outside <= 1e2 * NEGLIGIBLE * (self.share @ self.X**2))

    @cached_property
    def squares(self) -> Floats:
        """Each arm's share of each column's mean square; a stand-in where it has none."""
        return with_stand_ins(self.sum_by_arm(self.X**2, self.share))

    def rough_fit(self, columns: Bools) -> RoughFit:
        """The regression of :meth:`guess` on these columns and the shared ones, or 0 if better."""
        if (key := columns.tobytes()) not in self._rough_fits:
            self._rough_fits[key] = self._rough_fit(columns)
        return self._rough_fits[key]

    def excess(self, eta: Floats) -> float:
        """How far the loss of a predictor is above its minimum, or from 0 if none is known."""
        with np.errstate(all="ignore"):
            found = abs(self.evaluate(eta) - (self.minimum if self.minimum > -np.inf else 0.0))
        return found if found < np.inf else np.inf

    def _rough_fit(self, columns: Bools) -> RoughFit:
        design = np.column_stack([self.X[:, columns], self.shared])
        span, guess = Span(design, self.share, self.ignores_constant), self.guess()
        coordinates, origin = span.coordinates(guess), np.zeros(len(columns))
        eta = span.basis @ coordinates
        at_fit, at_zero = self.excess(eta), self.excess(0 * eta)
        if not at_fit < 1e2 * at_zero and at_fit:  # the guess is not on the predictor's scale
            return RoughFit(origin, at_zero if 0 < at_zero < np.inf else 1.0, 1.0)
        if lowest(self, [eta, 0 * eta]) is not eta:
            return self.measured(origin, 0 * eta)
        origin[columns] = (span.back @ coordinates)[: columns.sum()]
        return self.measured(origin, eta)

    def measured(self, origin: Floats, eta: Floats) -> RoughFit:
        """The fit with these coefficients and this predictor. Its sizes stay above rounding."""
        guess, at_zero = self.guess(), self.excess(0 * eta)
        spread = max(self.share @ abs(guess - eta), ROUNDING**0.5 * (self.share @ abs(guess)))
        baseline = max(self.excess(eta), ROUNDING * at_zero if at_zero < np.inf else 0.0)
        return RoughFit(origin, baseline or 1.0, float(spread) or 1.0)

    @cached_property
    def _rough_fits(self) -> dict[bytes, RoughFit]:
        return {}

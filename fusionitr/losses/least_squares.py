"""The least-squares loss, and its reduction to per-arm statistics."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.quadratic import evaluate, translated
from fusionitr.losses.base import ROUNDING, Loss, RoughFit
from fusionitr.losses.model import Hessian, Model
from fusionitr.losses.moments import arm_moments
from fusionitr.losses.schur import NEGLIGIBLE, pooled_fit, profile, root_diagonal
from fusionitr.losses.span import constant_column, mean


class LeastSquares(Loss):
    """Weighted least squares. With row weights ``w`` rescaled to average 1, the loss is::

        (1 / 2n) sum_i w[i] * (y[i] - shared[i] @ theta - X[i] @ B[treatment[i]]) ** 2

    which is ``L_n`` in equation (7) of Ma, Zeng and Liu (2022) when nothing is shared or weighted.
    The arguments are those of :class:`Loss`.

    Examples
    --------
    >>> loss = LeastSquares([[1.0], [1.0], [1.0]], [1.0, 3.0, 5.0], treatment=["a", "a", "b"])
    >>> loss
    LeastSquares(arms=2, columns=1, shared=0)
    >>> round(loss.value([[2.0], [5.0]]), 4)
    0.3333
    """

    coercive, minimum = True, 0.0
    # The sums are of `y - X @ origin - shared @ _shared_origin`, and of `shared - _means`.
    origin: Floats
    _shared_origin: Floats
    _means: Floats
    _intercept: Floats  # the shared coefficients that make a column of ones

    def __init__(
        self,
        X: Any,
        y: Any,
        treatment: Any,
        shared: Any = None,
        sample_weight: Any = None,
        *,
        treatments: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(X, y, treatment, shared, sample_weight, treatments=treatments)
        level = self._centre()
        self._reduce(self._sums(self.y - level))
        self._zero = self._outcome + level**2 / 2
        # Where one fit for all arms explains nearly everything, the sums have lost the digits of
        # the rest. They are taken again, of the residuals.
        for _ in range(2):
            step, left = pooled_fit(self.quadratic)
            if left >= 1e-2 * self._outcome:
                break
            coef = np.broadcast_to(self.origin + step, self.shape)
            self.origin, self._shared_origin = coef[0], self._best_shared(coef)
            self._reduce(self._sums(self.y - self.fitted(coef, self._shared_origin)))

    def expression(self, eta: cp.Expression) -> cp.Expression:
        return cp.sum_squares(cp.multiply(np.sqrt(self.share), self.y - eta)) / 2

    def evaluate(self, eta: Floats) -> float:
        return float(self.share @ (self.y - eta) ** 2) / 2

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        return self.share * (eta - self.y), self.share

    @property
    def is_quadratic(self) -> bool:
        own = type(self)
        return own.evaluate is LeastSquares.evaluate and own.derivatives is LeastSquares.derivatives

    @classmethod
    def from_moments(
        cls,
        moments: Floats,
        total_weight: float,
        *,
        x: Sequence[int] | Ints,
        shared: Sequence[int] | Ints = (),
        y: int = -1,
        treatments: Sequence[Any] | None = None,
        columns: Sequence[Any] | None = None,
    ) -> "LeastSquares":
        """Build the loss from :func:`arm_moments` of a table, with no pass over its rows.

        ``x``, ``shared`` and ``y`` are positions of the table's columns, and ``total_weight`` is
        the sum of the row weights. An arm may have no rows. Centre the outcome beforehand:
        moments cannot give back the digits that a large mean has cost.
        """
        if cls is not LeastSquares:
            raise InputError(f"{cls.__name__} cannot be built from moments: give it the rows.")
        used = np.array([*x, *shared, y], dtype=np.intp)
        return MomentSquares(
            moments.take(used, axis=1).take(used, axis=2) / total_weight,
            list(range(len(moments)) if treatments is None else treatments),
            list(range(len(x)) if columns is None else columns),
        )

    def model(self, fit: RoughFit) -> Model:
        """The loss as a quadratic in ``B - fit.origin``."""
        offset = fit.origin - self.origin
        quadratic = translated(self.quadratic, offset) if offset.any() else self.quadratic
        return Model(quadratic, self.hessian, 1e-4 * fit.baseline)

    def quick_value(self, coef: Floats, shared_coef: Floats | None = None) -> float:
        if not self.is_quadratic:
            return super().quick_value(coef, shared_coef)
        return self._from_gram(coef)[0]

    def gradient(self, coef: Floats) -> Floats:
        return self._from_gram(coef)[1] if self.is_quadratic else super().gradient(coef)

    def shared_coef(self, coef: Floats) -> Floats:
        return self._best_shared(coef) if self.is_quadratic else super().shared_coef(coef)

    @cached_property
    def ignores_shift(self) -> Bools:
        return self._profile.ignores_shift

    @cached_property
    def squares(self) -> Floats:
        return self.hessian.curvature

    def _rough_fit(self, columns: Bools) -> RoughFit:
        if not self.is_quadratic:
            return super()._rough_fit(columns)
        origin, least = np.where(columns, self.origin, 0.0), ROUNDING * self._zero
        # The outcome's mean is no yardstick even where it is penalised, unless it is all there is.
        baseline = self._from_gram(np.where(columns, self.origin, self._level))[0]
        if baseline <= least:
            baseline = max(self._from_gram(origin)[0], least) or 1.0
        return RoughFit(origin, baseline, (2 * baseline) ** 0.5)

    def _centre(self) -> float:
        """Take out the means that a constant column can put back, and return the outcome's.

        A constant shared column absorbs the means of the outcome and of the other shared columns.
        Failing that, a constant column of ``X`` absorbs the outcome's, as ``origin``.
        """
        table, d = self._table, self.shape[1]
        self._start_from_zero()
        if (constant := constant_column(table[:, :-1])) is None:
            return 0.0
        share = None if self._frequency is None else self.share
        level = float(mean(self.y, share))
        if constant < d:
            self.origin[constant] = level / table[0, constant]
        else:
            self._means = mean(self.shared, share)
            self._means[constant - d], self._intercept[constant - d] = 0.0, 1 / table[0, constant]
            self._shared_origin = level * self._intercept
        return level

    def _start_from_zero(self) -> None:
        self._level = self.origin = np.zeros(self.shape[1])
        self._shared_origin, self._means, self._intercept = np.zeros((3, self.n_shared))

    def _sums(self, outcome: Floats) -> Floats:
        """The moments with this outcome, for which the table's last column is room."""
        self._table[:, -1], weight = outcome, self._frequency
        means = np.append(self._means, 0.0) if self._means.any() else None
        moments = arm_moments(self._table, self.arm, self.shape[0], weight, means)
        return moments / (len(outcome) if weight is None else weight.sum())

    def _reduce(self, moments: Floats) -> None:
        """Minimise over the shared coefficients once and for all."""
        self._profile = profile(moments, self.shape[1])
        self.quadratic, self._outcome = self._profile.quadratic, float(moments[:, -1, -1].sum()) / 2
        self.hessian = Hessian(self.quadratic.gram)

    def _from_gram(self, coef: Floats) -> tuple[float, Floats]:
        moved, gradient = np.empty((2, *self.shape))
        np.subtract(coef, self.origin, out=moved)
        return evaluate(self.quadratic, moved, gradient), gradient

    def _best_shared(self, coef: Floats) -> Floats:
        flat = (coef - self.origin).reshape(*coef.shape[:-2], -1)
        _, whitener, explained, _ = self._profile
        centred = (explained - flat @ self.quadratic.low_rank.T) @ whitener
        return self._shared_origin + centred - (centred @ self._means)[..., None] * self._intercept


class MomentSquares(LeastSquares):
    """Least squares from per-arm moments. Its rows are made up, on request, to have just those."""

    has_rows = False

    def __init__(self, moments: Floats, treatments: list[Any], columns: list[Any]) -> None:
        self.treatments, self.columns, self._moments = treatments, columns, moments
        self.shape, self._frequency = (len(moments), len(columns)), None
        self.n_shared = moments.shape[1] - len(columns) - 1
        self._start_from_zero()
        self._reduce(moments)
        self._zero = self._outcome

    @cached_property
    def _made_up(self) -> tuple[Floats, Ints]:
        size = root_diagonal(self._moments.sum(axis=0))
        values, vectors = np.linalg.eigh(self._moments / np.outer(size, size))
        kept = values > NEGLIGIBLE * 1e-2 * values.max()
        kept[0, -1] = True  # one row, even if all the moments are 0
        arm, which = np.nonzero(kept)
        roots = np.sqrt(len(arm) * values[arm, which, None])
        return roots * vectors[arm, :, which] * size, arm

    @cached_property
    def _table(self) -> Floats:  # type: ignore[override]
        return self._made_up[0]

    @cached_property
    def arm(self) -> Ints:  # type: ignore[override]
        return self._made_up[1]

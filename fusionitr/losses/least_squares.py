"""The least-squares loss, and its reduction to per-arm statistics."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import as_numbers, listed, refuse_gaps
from fusionitr.inputs.labels import encode_treatment
from fusionitr.inputs.matrix import as_matrix
from fusionitr.inputs.trial import as_column, as_frequencies, check_indexes
from fusionitr.kernels.quadratic import evaluate
from fusionitr.losses.moments import arm_moments
from fusionitr.losses.schur import NEGLIGIBLE, profile, root_diagonal

LARGEST = 1e100


class Rows(NamedTuple):
    """The loss is ``sum_i weight[i] * (y[i] - shared[i] @ theta - X[i] @ B[arm[i]])**2 / 2``."""

    X: Floats
    shared: Floats
    y: Floats
    arm: Ints
    weight: Floats

    def fitted(self, coef: Floats, shared_coef: Floats) -> Floats:
        return np.einsum("ik,ik->i", self.X, coef[self.arm]) + self.shared @ shared_coef


class LeastSquares:
    """Weighted least squares with one row of coefficients for each arm.

    With row weights ``w`` rescaled to average 1, the loss is::

        (1 / 2n) sum_i w[i] * (y[i] - shared[i] @ theta - X[i] @ B[treatment[i]]) ** 2

    which is ``L_n`` in equation (7) of Ma, Zeng and Liu (2022) when nothing is shared or weighted.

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

    Examples
    --------
    >>> loss = LeastSquares([[1.0], [1.0], [1.0]], [1.0, 3.0, 5.0], treatment=["a", "a", "b"])
    >>> loss
    LeastSquares(arms=2, columns=1, shared=0)
    >>> round(loss.value([[2.0], [5.0]]), 4)
    0.3333
    """

    def __init__(
        self, X: Any, y: Any, treatment: Any, shared: Any = None, sample_weight: Any = None
    ) -> None:
        check_indexes(X=X, y=y, treatment=treatment, shared=shared, sample_weight=sample_weight)
        X, self.columns = as_matrix(X, "X")
        n, d = X.shape
        if d == 0:
            raise InputError("X has no columns. For arm means alone, give a column of ones.")
        shared, shared_columns = (
            (X[:, :0], []) if shared is None else as_matrix(shared, "shared", n)
        )
        table = np.column_stack([X, shared, as_numbers(as_column(y, "y", n), "y")])
        treatment, weight = as_column(treatment, "treatment", n), None
        if sample_weight is not None:
            weight = as_frequencies(as_column(sample_weight, "sample_weight", n), n)
            table, treatment, weight = (part[weight > 0] for part in (table, treatment, weight))
        if not np.vdot(table, table) < LARGEST**2:
            names = [*(f"X[{c}]" for c in self.columns), *(f"shared[{c}]" for c in shared_columns)]
            refuse_gaps(dict(zip([*names, "y"], (~np.isfinite(table)).sum(axis=0), strict=True)))
            raise InputError(
                f"The data reach {abs(table).max():.1e}, too large to square. Rescale."
            )
        self.treatments, arm = encode_treatment(treatment)

        self._centre(table, d, weight)
        total = len(table) if weight is None else weight.sum()
        self._reduce(arm_moments(table, arm, len(self.treatments), weight) / total, d)
        share = (np.ones(len(table)) if weight is None else weight) / total
        self.rows = Rows(table[:, :d], table[:, d:-1], table[:, -1], arm, share)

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
    ) -> Self:
        """Build the loss from :func:`arm_moments` of a table, with no pass over its rows.

        ``x``, ``shared`` and ``y`` are positions of the table's columns, and ``total_weight`` is
        the sum of the row weights. An arm may have no rows. Centre the outcome beforehand:
        moments cannot give back the digits that a large mean has cost.
        """
        loss = cls.__new__(cls)
        loss.treatments = list(range(len(moments)) if treatments is None else treatments)
        loss.columns = list(range(len(x)) if columns is None else columns)
        loss.origin, loss._means, loss._intercept = (
            np.zeros(len(x)),
            np.zeros(len(shared) + 1),
            None,
        )
        used = np.array([*x, *shared, y], dtype=np.intp)
        loss._reduce(moments.take(used, axis=1).take(used, axis=2) / total_weight, len(x))
        return loss

    def _centre(self, table: Floats, d: int, weight: Floats | None) -> None:
        """Take out the means that a constant column can put back, so that sums keep their digits.

        A constant shared column absorbs the means of the outcome and of the other shared columns.
        Failing that, a constant column of ``X`` absorbs the outcome's, as ``origin``.
        """
        first = table[0].copy()
        candidates = np.flatnonzero((first == table[-1])[:-1] & (first != 0)[:-1])
        constant = next((k for k in candidates[::-1] if (table[:, k] == first[k]).all()), None)
        self.origin, self._means = np.zeros(d), np.zeros(table.shape[1] - d)
        self._intercept: Floats | None = None
        if constant is None:
            return
        moved = slice(d if constant >= d else -1, None)
        means = first[moved] + np.average(table[:, moved] - first[moved], axis=0, weights=weight)
        if constant < d:
            self.origin[constant] = means[0] / first[constant]
        else:
            means[constant - d] = 0.0
            self._means = means
            self._intercept = (np.arange(len(means) - 1) == constant - d) / first[constant]
        table[:, moved] -= means

    def _reduce(self, moments: Floats, d: int) -> None:
        """Minimise over the shared coefficients once and for all."""
        self._moments = moments
        self.shape = (len(moments), d)
        self.quadratic, self._whitener, self._explained, self.ignores_shift = profile(moments, d)
        # The yardstick for objectives: the loss of the outcome's mean, or of 0 with no intercept.
        squares = float(moments[:, -1, -1].sum())
        self.baseline = squares / 2 or float(self.origin @ self.origin) or 1.0

    @cached_property
    def rows(self) -> Rows:
        """The data, with the outcome measured from ``origin`` and any means taken out.

        A loss built from moments gives rows that have exactly those moments.
        """
        size = root_diagonal(self._moments.sum(axis=0))
        values, vectors = np.linalg.eigh(self._moments / np.outer(size, size))
        arm, which = np.nonzero(values > NEGLIGIBLE * 1e-2 * values.max())
        table = np.sqrt(values[arm, which, None]) * vectors[arm, :, which] * size
        d = self.shape[1]
        return Rows(table[:, :d], table[:, d:-1], table[:, -1], arm, np.ones(len(arm)))

    def as_coef(self, values: Any, name: str) -> Floats:
        """Check an (M, d) matrix. A labelled table is matched to the arms and columns by name."""
        if isinstance(values, pd.DataFrame):
            for axis, wanted, what in ((0, self.treatments, "arms"), (1, self.columns, "columns")):
                given, names = [str(label) for label in values.axes[axis]], list(map(str, wanted))
                if sorted(given) == sorted(names):
                    values = values.take([given.index(label) for label in names], axis=axis)
                elif list(range(len(wanted))) not in (list(values.axes[axis]), axis and wanted):
                    raise InputError(f"{name} has the {what} {listed(given)}, not {listed(names)}.")
        coef = as_numbers(values, name)
        if coef.shape != self.shape:
            raise InputError(f"{name} has shape {coef.shape}; arms by columns is {self.shape}.")
        if not np.isfinite(coef).all():
            raise InputError(f"{name} has missing or infinite values.")
        return np.ascontiguousarray(coef)

    def shared_coef(self, coef: Floats) -> Floats:
        """The shared coefficients that are best for ``coef``, or for each of a stack of them."""
        flat = (coef - self.origin).reshape(*coef.shape[:-2], -1)
        return self.uncentre((self._explained - flat @ self.quadratic.low_rank.T) @ self._whitener)

    def uncentre(self, shared_coef: Floats, sign: int = 1) -> Floats:
        """Turn shared coefficients for ``rows`` into those for the data as given; -1 turns back."""
        if self._intercept is None:
            return shared_coef
        lost = self._means[-1] - shared_coef @ self._means[:-1]
        return shared_coef + sign * lost[..., None] * self._intercept

    def fitted(self, coef: Any, shared_coef: Any = None) -> Floats:
        """Fitted values of ``rows``; the shared coefficients default to the best for ``coef``."""
        coef = np.asarray(coef, dtype=float)
        theta = self.shared_coef(coef) if shared_coef is None else np.asarray(shared_coef, float)
        return self.rows.fitted(coef - self.origin, self.uncentre(theta, sign=-1))

    def value(self, coef: Any, shared_coef: Any = None) -> float:
        """The loss, summed row by row."""
        return float(self.rows.weight @ (self.rows.y - self.fitted(coef, shared_coef)) ** 2) / 2

    def quick_value(self, coef: Floats) -> float:
        """The loss from the Gram matrices, with the shared coefficients at their best."""
        moved = np.ascontiguousarray(coef - self.origin)
        return evaluate(self.quadratic, moved, np.empty(self.shape))

    def gradient(self, coef: Floats) -> Floats:
        """The gradient in ``coef``, with the shared coefficients at their best."""
        gradient = np.empty(self.shape)
        evaluate(self.quadratic, np.ascontiguousarray(coef - self.origin), gradient)
        return gradient

    @cached_property
    def curvature(self) -> Floats:
        """The diagonal of each arm's Gram matrix; a stand-in where an arm has no information."""
        diagonal = np.einsum("akk->ak", self.quadratic.gram)
        typical = diagonal.mean(axis=0)
        stand_in = np.where(typical > 0, 1e-2 * typical, 1.0)
        return np.ascontiguousarray(np.where(diagonal > NEGLIGIBLE * typical, diagonal, stand_in))

    @cached_property
    def metric(self) -> Floats:
        """(M, d) inverse step sizes: each arm's curvatures, scaled to lie above its Gram matrix.

        The scale bounds the largest eigenvalue of the arm's correlation matrix ``I + C`` by
        ``1 + trace(C**16) ** (1 / 16)``, which is close and far cheaper than the eigenvalue.
        """
        inverse = self.curvature**-0.5
        power = self.quadratic.gram * inverse[:, :, None]
        power *= inverse[:, None, :]
        np.einsum("akk->ak", power)[:] = 0
        for _ in range(3):
            power = power @ power
        return self.curvature * (1 + np.einsum("ajk,ajk->a", power, power) ** (1 / 16))[:, None]

    @cached_property
    def units(self) -> Floats:
        """For each column, the size of coefficient that would explain the whole outcome."""
        return np.sqrt(2 * self.scale(self.quadratic.constant) / self.curvature.sum(axis=0))

    def scale(self, objective: float) -> float:
        """What errors in an objective are measured against: itself, unless it is nearly 0."""
        return max(objective, 1e-4 * self.baseline)

    def __repr__(self) -> str:
        arms, d = self.shape
        return f"LeastSquares(arms={arms}, columns={d}, shared={self._whitener.shape[1]})"

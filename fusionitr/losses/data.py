"""The patients' rows of a convex problem, checked once and kept as they were given."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import as_numbers, listed, refuse_gaps
from fusionitr.inputs.labels import encode_labels, encode_treatment
from fusionitr.inputs.limits import check_size
from fusionitr.inputs.matrix import as_matrix
from fusionitr.inputs.trial import as_column, as_frequencies, check_indexes

LARGEST = 1e100


class Data:
    """What every :class:`Loss` holds, whatever its formula."""

    has_rows = True
    """Whether the rows are the patients' own, and not made up to match their moments."""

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
        check_indexes(X=X, y=y, treatment=treatment, shared=shared, sample_weight=sample_weight)
        given = (X, y, treatment, shared, sample_weight)
        self._index = next(
            (v.index for v in given if isinstance(v, pd.Series | pd.DataFrame)), None
        )
        X, self.columns = as_matrix(X, "X")
        n, d = X.shape
        if d == 0:
            raise InputError("X has no columns. For arm means alone, give a column of ones.")
        shared, shared_columns = (
            (X[:, :0], []) if shared is None else as_matrix(shared, "shared", n)
        )
        table = np.column_stack([X, shared, as_numbers(as_column(y, "y", n), "y")])
        treatment, self._given, self._frequency = as_column(treatment, "treatment", n), n, None
        self._kept: Any = slice(None)
        if sample_weight is not None or n == 0:
            column = None if n == 0 else as_column(sample_weight, "sample_weight", n)
            weight = as_frequencies(column, n)
            self._kept = slice(None) if weight.all() else weight > 0
            table, treatment = table[self._kept], treatment[self._kept]
            self._frequency = weight[self._kept].copy()
        if not np.vdot(table, table) < LARGEST**2:
            names = [*(f"X[{c}]" for c in self.columns), *(f"shared[{c}]" for c in shared_columns)]
            refuse_gaps(dict(zip([*names, "y"], (~np.isfinite(table)).sum(axis=0), strict=True)))
            raise InputError(
                f"The data reach {abs(table).max():.1e}, too large to square. Rescale."
            )
        self.treatments, self.arm = _encode(treatment, treatments)
        self._table, self.shape = table, (len(self.treatments), d)
        self.n_shared = len(shared_columns)

    @property
    def X(self) -> Floats:
        return self._table[:, : self.shape[1]]

    @property
    def shared(self) -> Floats:
        return self._table[:, self.shape[1] : -1]

    @cached_property
    def y(self) -> Floats:
        return self._table[:, -1].copy()  # a copy, since least squares works in that column

    @cached_property
    def frequency(self) -> Floats:
        """The row weights as they were given."""
        return np.ones(len(self._table)) if self._frequency is None else self._frequency

    @cached_property
    def sample_weight(self) -> Floats:
        """The row weights, rescaled to average 1."""
        return self.frequency / self.frequency.mean()

    @cached_property
    def share(self) -> Floats:
        """The row weights, rescaled to sum to 1."""
        return self.frequency / self.frequency.sum()

    def per_row(self, values: Any, name: str) -> Floats:
        """Check one more number for each row, and leave out the rows of weight 0."""
        if self._index is not None:
            check_indexes(**{"X": pd.DataFrame(index=self._index), name: values})
        numbers = as_numbers(as_column(values, name, self._given)[self._kept], name)
        refuse_gaps({name: int(np.count_nonzero(~np.isfinite(numbers)))})
        return numbers.copy()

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

    def __repr__(self) -> str:
        arms, d = self.shape
        return f"{type(self).__name__}(arms={arms}, columns={d}, shared={self.n_shared})"


def _encode(treatment: np.ndarray, treatments: Sequence[Any] | None) -> tuple[list[Any], Ints]:
    """The arms' labels and each row's arm. A list of the arms may name some that have no rows."""
    if treatments is None:
        return encode_treatment(treatment)
    position = {label: a for a, label in enumerate(treatments)}
    if len(position) != len(treatments):
        raise InputError(f"treatments must name each arm once, but is {listed(treatments)}.")
    check_size(arms=len(position))
    found, code = encode_labels(treatment, "treatment")
    if unknown := [label for label in found if label not in position]:
        raise InputError(f"treatment has the arms {listed(unknown)}, which treatments lacks.")
    return list(treatments), np.array([position[label] for label in found], np.intp)[code]

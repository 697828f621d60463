"""Weights of a penalty's terms: checked once, and matched by label when they carry labels."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.penalties.base import Penalty


class Weighted(Penalty):
    """A penalty whose terms have nonnegative weights; ``None`` stands for all ones."""

    weights: Floats | None
    labels: list[Any] | None

    def _store(self, weights: Any, labels: Any) -> None:
        self.labels = None if labels is None else list(labels)
        try:
            self.weights = None if weights is None else np.array(weights, dtype=float, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"Penalty weights must be numbers: {error}") from None
        if self.weights is not None and not np.all(np.isfinite(self.weights) & (self.weights >= 0)):
            raise InputError("Penalty weights must be finite and not negative.")

    def _weights(self, shape: tuple[int, ...], what: str) -> Floats:
        if self.weights is None:
            return np.ones(shape)
        if self.weights.shape != shape:
            raise InputError(
                f"{type(self).__name__} has weights of shape {self.weights.shape}, but there are "
                f"{shape[0]} {what}."
            )
        return self.weights

    def _matched(self, wanted: Sequence[Any], what: str) -> Self:
        """A copy whose labelled weights are in the order of ``wanted``."""
        if self.labels is None or self.weights is None:
            return self
        position = {label: i for i, label in enumerate(self.labels)}
        if len(position) < len(self.labels):
            raise InputError(f"The penalty weights name one of the {what} twice.")
        if missing := [label for label in wanted if label not in position]:
            raise InputError(f"The penalty has no weights for the {what} {missing}.")
        order = [position[label] for label in wanted]
        matched = self._with(self.weights[np.ix_(*[order] * self.weights.ndim)])
        matched.labels = list(wanted)
        return matched

    def _with(self, weights: Floats) -> Self:
        changed = copy.copy(self)
        changed.weights = weights
        return changed

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        if "weights" in arguments and self.labels is not None and self.weights is not None:
            axes = [pd.Index(self.labels, tupleize_cols=False)] * self.weights.ndim
            table = pd.Series if self.weights.ndim == 1 else pd.DataFrame
            arguments["weights"] = table(self.weights, *axes)
        return arguments


class ColumnWeighted(Weighted):
    """A penalty with a weight for each column: an array, or a mapping from column names."""

    def __init__(self, weights: Any = None) -> None:
        if isinstance(weights, Mapping):
            weights = pd.Series(weights)
        self._store(weights, weights.index if isinstance(weights, pd.Series) else None)

    def column_weights(self, columns: int) -> Floats:
        """The (d,) weights."""
        return self._weights((columns,), "columns")

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        return self._matched(columns, "columns")

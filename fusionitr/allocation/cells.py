"""The edge: labelled tables of subpopulations by arms become checked arrays here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.allocation.limits import check_cells
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.positions import positions


@dataclass(frozen=True)
class Cells:
    """The labels of a trial's subpopulations and arms. A cell is one arm in one subpopulation."""

    subpopulations: list[Any]
    treatments: list[Any]

    def __post_init__(self) -> None:
        check_cells(*self.shape)
        for labels, name in ((self.subpopulations, "subpopulation"), (self.treatments, "arm")):
            words = pd.Index([str(label) for label in labels])
            if words.has_duplicates:
                raise InputError(f"The {name} {words[words.duplicated()][0]!r} is named twice.")

    @classmethod
    def of(cls, *tables: Any) -> "Cells":
        """The labels of the first data frame, or else the positions in the first table."""
        given = [table for table in tables if table is not None]
        table: Any = next(
            (t for t in given if isinstance(t, pd.DataFrame)), given[0] if given else []
        )
        shape = _floats(table, "A table of means or variances").shape
        if len(shape) != 2 or 0 in shape:
            raise InputError(
                f"Means and variances must have shape (subpopulations, arms), not {shape}."
            )
        if isinstance(table, pd.DataFrame):
            return cls(table.index.tolist(), table.columns.tolist())
        return cls(list(range(shape[0])), list(range(shape[1])))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.subpopulations), len(self.treatments)

    @property
    def order(self) -> tuple[Ints, Ints]:
        """The subpopulations and the arms in an order that is the same however they are listed."""
        return canonical_order(self.subpopulations), canonical_order(self.treatments)

    def table(self, values: np.ndarray) -> pd.DataFrame:
        """Put the labels back on a (subpopulations, arms) array."""
        return pd.DataFrame(
            values,
            pd.Index(self.subpopulations, name="subpopulation", tupleize_cols=False),
            pd.Index(self.treatments, name="treatment", tupleize_cols=False),
        )

    def rows(self, **columns: np.ndarray) -> pd.DataFrame:
        """A row for each cell, from (subpopulations, arms) arrays."""
        labels = {
            "subpopulation": [label for label in self.subpopulations for _ in self.treatments],
            "treatment": self.treatments * len(self.subpopulations),
        }
        return pd.DataFrame(labels | {name: values.ravel() for name, values in columns.items()})

    def assignments(self, subpopulation: Ints, arm: Ints, chances: Floats) -> pd.DataFrame:
        """A row for each patient, from the (patients, subpopulations, arms) chances they had."""
        within = chances[np.arange(len(arm)), subpopulation]
        offered = within.sum(axis=1)
        return pd.DataFrame(
            {
                "subpopulation": [self.subpopulations[i] for i in subpopulation],
                "treatment": [self.treatments[j] for j in arm],
                "subpopulation_probability": offered,
                "treatment_probability": within[np.arange(len(arm)), arm] / offered,
            }
        )

    def by_cell(self, values: Any, name: str, least: float = 0.0) -> Floats:
        """A finite number for each cell, from a table, one number an arm, or one for all."""
        if isinstance(values, pd.DataFrame):
            rows = _order(values.index, self.subpopulations, name)
            values = values.iloc[rows, _order(values.columns, self.treatments, name)]
        elif isinstance(values, Mapping | pd.Series):
            values = pd.Series(values)
            values = values.iloc[_order(values.index, self.treatments, name)]
        array = _floats(values, name)
        if array.shape not in ((), self.shape[1:], self.shape):
            raise InputError(
                f"{name} has shape {array.shape}, but (subpopulations, arms) is {self.shape}."
            )
        array = np.broadcast_to(array, self.shape).copy()
        if len(bad := np.argwhere(~(np.isfinite(array) & (array >= least)))):
            i, j = bad[0]
            raise InputError(
                f"{name} must be finite{f' and at least {least:g}' * (least > -np.inf)}, but is "
                f"{array[i, j]:g} for arm {self.treatments[j]!r} in subpopulation "
                f"{self.subpopulations[i]!r}."
            )
        return array

    def caps(self, caps: Any) -> Floats:
        """The most patients in each subpopulation; one that a dict leaves out has no cap."""
        return _by_label(np.inf if caps is None else caps, self.subpopulations, "caps", np.inf)

    def prevalence(self, prevalence: Any) -> Floats:
        """Shares that sum to 1; equal by default."""
        given = 1 if prevalence is None else prevalence
        shares = _by_label(given, self.subpopulations, "prevalence", absent=0)
        if not (np.isfinite(shares) & (shares > 0)).all():
            raise InputError("prevalence must be finite and above 0 for every subpopulation.")
        return shares / shares.sum()

    def by_arm(self, values: Any, name: str) -> Floats:
        """A number for each arm; 0 for one that a dict leaves out."""
        return _by_label(values, self.treatments, name, absent=0)


def _by_label(values: Any, labels: list[Any], name: str, absent: float) -> Floats:
    array = np.full(len(labels), float(absent))
    if isinstance(values, Mapping | pd.Series):
        given = dict(values.items())
        array[positions(list(given), labels, name)] = _floats(list(given.values()), name)
    elif _floats(values, name).shape in ((), array.shape):
        array[:] = values
    else:
        raise InputError(f"{name} must hold one number for each of {listed(labels)}.")
    if not (array >= 0).all():
        raise InputError(f"{name} must not be negative or missing.")
    return array


def canonical_order(labels: Sequence[Any]) -> Ints:
    """The positions that sort labels: by value if all spell numbers, and otherwise as text.

    A label sorts the same whether it was typed or read from a file.

    >>> canonical_order(["10", "2"]), canonical_order(["usual", "new"])
    (array([1, 0]), array([1, 0]))
    """
    words = [str(label) for label in labels]
    try:
        return np.lexsort((words, [float(word) for word in words]))
    except ValueError:
        return np.argsort(words)


def whole(value: Any, name: str, least: int) -> int:
    """A whole number of at least ``least``."""
    if not (isinstance(value, Real) and float(value) >= least and float(value).is_integer()):
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def positive(value: Any, name: str, below: float = np.inf) -> float:
    """A finite number above 0."""
    if not (isinstance(value, Real) and 0 < float(value) < below):
        upper = f" and below {below:g}" * (below < np.inf)
        raise InputError(f"{name} must be a number above 0{upper}, not {value!r}.")
    return float(value)


def _order(labels: pd.Index, wanted: list[Any], name: str) -> Ints:
    found = positions(labels.tolist(), wanted, name)
    if not np.array_equal(np.sort(found), np.arange(len(wanted))):
        raise InputError(f"{name} must name each of {listed(wanted)} once.")
    return np.argsort(found)


def _floats(values: Any, name: str) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold only numbers, in rows of equal length.") from None

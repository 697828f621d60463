"""Covariates: a table of numbers and categories becomes a matrix of floats."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.identifiers import are_dates
from fusionitr.inputs.labels import encode_labels, refuse_lookalikes
from fusionitr.inputs.limits import check_size

_NUMBERS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}
_IMPUTE = " A rule that is fitted with missing='impute' (--impute) fills in covariates itself."


@dataclass(frozen=True)
class Encoder:
    """How each covariate becomes columns. Nothing is centred or rescaled.

    A number stays one column. A category has an indicator for each level but its first, the
    reference. Levels are ordered by frequency, so that renaming them changes no fit.

    Attributes
    ----------
    covariates : list of str
        The table's column names, or ``x0``, ``x1``, ... for an array.
    levels : dict
        The levels of each categorical covariate, commonest first.
    named : bool
        Whether the names came from the user. Tables are then matched by name.
    fill : dict
        What stands in for a covariate's missing values: its mean, or its commonest level. A
        covariate that is not listed may have none.

    Examples
    --------
    >>> table = pd.DataFrame({"age": [50, 60, 70], "site": ["lung", "colon", "lung"]})
    >>> encoder = Encoder.fit(table)
    >>> encoder.columns
    ['age', 'site=colon']
    >>> encoder.transform(pd.DataFrame({"site": ["colon"], "age": [41]}))
    array([[41.,  1.]])
    """

    covariates: list[str]
    levels: dict[str, list[Any]]
    named: bool = True
    fill: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def fit(cls, X: Any, weight: Floats | None = None, impute: bool = False) -> "Encoder":
        """Learn the names, the levels of text and categorical columns, and if asked, the fill."""
        table = as_table(X)
        named = _has_names(table)
        names = [str(name) if named else f"x{j}" for j, name in enumerate(table.columns)]
        _refuse_repeats(names)
        columns = {name: table.iloc[:, j] for j, name in enumerate(names)}
        categories = [name for name, column in columns.items() if not _is_number(column, name)]
        if not impute and any(columns[name].isna().any() for name in categories):
            refuse_gaps({name: _count_gaps(column) for name, column in columns.items()}, _IMPUTE)
        levels, fill = {}, {}
        for name in names if impute else categories:
            seen = columns[name].notna().to_numpy()
            if not seen.any():
                raise InputError(f"The covariate {name!r} is missing in every row. Leave it out.")
            column, counts = columns[name][seen], None if weight is None else weight[seen]
            if name in categories:
                levels[name] = _levels(column, name, counts)
                fill[name] = levels[name][0]
            else:
                fill[name] = float(np.average(as_numbers(column, name), weights=counts))
        encoder = cls(names, levels, named, fill if impute else {})
        check_size(rows=len(table), columns=len(encoder.columns))
        _refuse_repeats(encoder.columns)
        return encoder

    @property
    def columns(self) -> list[str]:
        """The name of each encoded column: ``age`` for a number, ``site=colon`` for a level."""
        return [column for name in self.covariates for column in self._columns_of(name)]

    @property
    def blocks(self) -> Ints:
        """For each encoded column, the position of its covariate. Every covariate has a column."""
        widths = [len(self._columns_of(name)) for name in self.covariates]
        return np.repeat(np.arange(len(widths)), np.array(widths, dtype=np.intp))

    def transform(self, X: Any) -> Floats:
        """Return a C-ordered (n, p) matrix, which may share memory with ``X``.

        A table's columns are matched by name and the others ignored; an array's by position.
        """
        table = self.select(X)
        check_size(rows=len(table), columns=len(self.columns))
        if not self.levels and all(_is_plain_number(dtype) for dtype in table.dtypes):
            matrix = np.ascontiguousarray(table.to_numpy(dtype=float))
            if np.isfinite(matrix).all():
                return matrix
        gaps = {name: _count_gaps(table[name]) for name in self.covariates}
        gaps |= {name: gaps[name] - int(table[name].isna().sum()) for name in self.fill}
        refuse_gaps(gaps, "" if self.fill else _IMPUTE)
        matrix = np.empty((len(table), len(self.columns)))
        start = 0
        for name in self.covariates:
            block = self._encode(table[name], name)
            matrix[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return matrix

    def gaps(self, X: Any) -> Bools:
        """Rows by covariates: where ``X`` has no value."""
        return np.asarray(self.select(X).isna())

    def on(self, covariates: list[str]) -> "Encoder":
        """The encoder of these covariates alone, which are then matched by name."""
        levels = {name: self.levels[name] for name in covariates if name in self.levels}
        fill = {name: self.fill[name] for name in covariates if name in self.fill}
        return Encoder(covariates, levels, True, fill)

    def select(self, X: Any) -> pd.DataFrame:
        """Return the covariates of ``X``, not yet encoded, under their names and in their order."""
        table = as_table(X)
        given = [str(name) for name in table.columns]
        if not self.named:  # an array's columns may since have been numbered, and reordered
            given = [f"x{name}" if name.isdigit() else name for name in given]
        all_found = set(self.covariates) <= set(given)
        if (self.named and all_found) or (_has_names(table) and (self.named or all_found)):
            position = {name: j for j, name in enumerate(given)}
            if absent := [name for name in self.covariates if name not in position]:
                raise InputError(f"X lacks covariates that were used at fit: {listed(absent)}.")
            wanted = set(self.covariates)
            _refuse_repeats([name for name in given if name in wanted])
            if given != self.covariates:
                table = table.iloc[:, [position[name] for name in self.covariates]]
        elif len(given) != len(self.covariates):
            raise InputError(
                f"X has {len(given)} columns, but {len(self.covariates)} were used at fit: "
                f"{listed(self.covariates)}."
            )
        table = table.copy(deep=False)
        table.columns = self.covariates
        return table

    def _columns_of(self, name: str) -> list[str]:
        if name not in self.levels:
            return [name]
        return [f"{name}={level}" for level in self.levels[name][1:] or self.levels[name]]

    def _encode(self, column: pd.Series, name: str) -> np.ndarray:
        if name not in self.levels:
            numbers = as_numbers(column, f"The covariate {name!r}")
            return np.where(np.isnan(numbers), self.fill.get(name, np.nan), numbers)[:, None]
        if name in self.fill:
            column = column.astype(object).where(column.notna(), self.fill[name])
        position = {level: k for k, level in enumerate(self.levels[name])}
        found, codes = _labels(column, name)
        if unseen := [level for level in found if level not in position]:
            raise InputError(
                f"The covariate {name!r} has levels that were not seen at fit: {listed(unseen)}. "
                f"The known levels are {listed(position)}."
            )
        level = np.array([position[value] for value in found], dtype=np.intp)[codes]
        indicators: np.ndarray = level[:, None] == np.arange(len(position))
        return indicators[:, 1:] if len(position) > 1 else indicators


def as_table(X: Any) -> pd.DataFrame:
    """View a data frame, a series, a dict of columns, an array or a list of rows as a table."""
    if hasattr(X, "toarray"):
        raise InputError("X is a sparse matrix; pass X.toarray().")
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        return _with_plain_categories(X)
    try:
        if isinstance(X, pd.Series | dict):
            return pd.DataFrame(X)
        values = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    except ValueError as error:
        raise InputError(f"X cannot be read as a table: {error}.") from error
    if values.ndim != 2:
        raise InputError(
            f"X must be a table with one row a patient, but has shape {values.shape}. "
            "For a single covariate use X.reshape(-1, 1), for a single row X.reshape(1, -1)."
        )
    return pd.DataFrame(values, copy=False)


def as_numbers(values: Any, name: str) -> Floats:
    """Convert to floats, with NaN where a value is missing. Text is refused, not parsed."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.dtype.kind not in "biuf":
        absent = np.asarray(pd.isna(array))
        present = array[~absent]
        if pd.api.types.infer_dtype(present) not in _NUMBERS:
            odd = next((v for v in present if not isinstance(v, int | float)), present[0])
            raise InputError(f"{name} must hold numbers, but holds {str(odd)!r}.")
        array = np.where(absent, np.nan, array)
    return np.asarray(array, dtype=float)


def refuse_gaps(counts: dict[str, int], advice: str = "") -> None:
    """Raise if any of these columns has rows with a missing or infinite value."""
    gaps = [f"{name!r} ({n:,} {'row' if n == 1 else 'rows'})" for name, n in counts.items() if n]
    if gaps:
        more = f" and {len(gaps) - 30} more columns" if len(gaps) > 30 else ""
        raise InputError(
            f"There are missing or infinite values in {', '.join(gaps[:30])}{more}. "
            f"Fill them in, or drop those rows or columns.{advice}"
        )


def listed(values: Iterable[Any], most: int = 10) -> str:
    """The first few values, for a message."""
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(item) for item in items[:most]) + more


def counted(number: float, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "arm"), counted(1200, "row")
    ('1 arm', '1,200 rows')
    """
    return f"{number:,.0f} {noun}{'s' * (number != 1)}"


def _with_plain_categories(table: pd.DataFrame) -> pd.DataFrame:
    """Arrow's dictionary columns as pandas' own categoricals."""
    for j, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
            table = table.copy(deep=False)
            table.isetitem(j, table.iloc[:, j].astype(object).astype("category"))
    return table


def _has_names(table: pd.DataFrame) -> bool:
    return not table.columns.equals(pd.RangeIndex(table.shape[1]))


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"X has more than one column named {listed(repeated)}.")


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_number(column: pd.Series, name: str) -> bool:
    kind = pd.api.types.infer_dtype(column)
    if kind in _NUMBERS or kind in ("string", "categorical"):
        return kind in _NUMBERS
    if kind.startswith("mixed"):
        kinds = listed(sorted({type(value).__name__ for value in column.dropna()}))
        raise InputError(
            f"The covariate {name!r} mixes the types {kinds}. Make it all numbers or all text."
        )
    raise InputError(f"The covariate {name!r} holds {kind} values. Convert it to numbers or text.")


def _count_gaps(column: pd.Series) -> int:
    if pd.api.types.infer_dtype(column) in _NUMBERS:
        return int(np.count_nonzero(~np.isfinite(as_numbers(column, "X"))))
    return int(column.isna().sum())


def _labels(column: pd.Series, name: str) -> tuple[list[Any], Ints]:
    """Labels that JSON can hold: others, such as the intervals of ``pd.cut``, become text."""
    found, codes = encode_labels(column, name)
    return [v if isinstance(v, str | int | float) else str(v) for v in found], codes


def _levels(column: pd.Series, name: str, weight: Floats | None) -> list[Any]:
    found, codes = _labels(column, name)
    counts, declared = np.bincount(codes, weight), isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and are_dates(found):
        raise InputError(
            f"The covariate {name!r} holds dates, such as {found[0]!r}. Convert them to a number, "
            "such as days since the trial opened, or leave them out."
        )
    if counts.sum() >= 10 and len(found) > 0.5 * max(counts.sum(), len(column)):
        raise InputError(
            f"The covariate {name!r} has {len(found):,} different labels in {len(column):,} rows, "
            f"such as {listed(found[:3])}. Leave it out if it is an identifier, and convert it if "
            "it holds numbers."
        )
    if not declared:  # declared levels may be "Aa" and "AA"
        refuse_lookalikes(found, f"The covariate {name!r}")
    return [found[k] for k in np.argsort(-counts, kind="stable")]

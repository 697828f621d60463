"""The one reader of tables. A column is interpreted only when it is asked for."""

import csv
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from fusionitr.errors import InputError
from fusionitr.files import numbers
from fusionitr.files.cells import Cells, Reading, is_word
from fusionitr.files.column import Column, clean
from fusionitr.files.delimited import read_delimited
from fusionitr.files.names import find_name
from fusionitr.files.typed import read_parquet, read_statistical
from fusionitr.files.workbook import UNCALCULATED, read_workbook
from fusionitr.files.writing import Place
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.identifiers import are_dates

_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"], read_statistical),
}
_DAMAGE = (OSError, EOFError, csv.Error, zlib.error, BadZipFile, pa.ArrowException, CalamineError)
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?|summe|gesamt|mean|average")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FAILED = re.compile(r"#[A-Z/0_]{3,}[!?]|#N/A|#GETTING_DATA|#{4,}|Err:5\d\d")


class TableFile:
    """A table as it stands in a file. Names are matched whatever their letter case and spacing.

    ``names`` are its columns; one without a name is ``"(column 3)"``. ``rows`` are the file's own
    numbers of the rows that are not empty. ``readings`` says how each column has been read.
    """

    def __init__(self, path: Path, cells: Cells, reading: Reading) -> None:
        self.path, self.rows, self.notes = path, cells.rows, cells.notes
        self.reading, self._usual, self.readings = reading, cells.usual_mark, dict[str, str]()
        if len(cells.header) != len(cells.columns):
            raise InputError(f"It has {len(cells.columns)} columns, not {len(cells.header)}.")
        named = [
            (clean(" ".join(name.split())) or f"(column {j + 1})", column)
            for j, (name, column) in enumerate(zip(cells.header, cells.columns, strict=True))
            if name.strip() or not column.is_empty().all()
        ]
        self.names, self._columns = [name for name, _ in named], dict(named)
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"More than one column is called {listed(twice)}. Rename them.")
        empty = np.ones(len(self), dtype=bool)
        for column in self._columns.values():
            empty &= empty.any() and column.is_empty()
        self.keep(~empty)
        if len(self) > 2:
            self._refuse_totals()

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        size = f"{len(self):,} rows, {len(self.names):,} columns"
        return f"{self.path.name}: {'; '.join([size, *self.notes])}"

    def keep(self, rows: Bools) -> None:
        """Forget the other rows."""
        if not rows.all():
            self._columns = {name: c[np.flatnonzero(rows)] for name, c in self._columns.items()}
            self.rows = self.rows[rows]

    def find(self, name: str) -> str:
        """The file's spelling of a column's name, or an error with the nearest names."""
        try:
            return name if name in self._columns else find_name(name, self.names)
        except InputError as error:
            hint = "If the header was not found, give --header-row; if there is none, --names."
            raise InputError(f"{self.path.name}: {error} {hint}") from None

    def text(self, name: str) -> pd.Series:
        """A column exactly as written, but for spaces around it; an empty cell is missing."""
        return self._series(name, *self._column(name).labels)

    def copied(self, name: str) -> pd.Series:
        """A column to write out again: codes for missing stay, and whole numbers stay whole."""
        column = self._columns[self.find(name)]
        if (cells := column.typed) is None or column.text.null_count < len(self):
            return self._series(name, *column.labels)
        with suppress(pa.ArrowInvalid):  # a workbook holds an identifier as a float
            cells = cells.cast(pa.int64())
        return cells.to_pandas(types_mapper=pd.ArrowDtype)

    def labels(self, name: str, identifiers: bool = False) -> pd.Series:
        """A column of labels: integers if all are plainly written so, and otherwise text.

        Two spellings of a number are an error, though as ``identifiers`` 3.1 and 3.10 differ.
        """
        levels, places = self._labels(name)
        if twins := numbers.spelled_twice(levels, whole_only=identifiers):
            raise self._error(name, f"has both {twins[0]!r} and {twins[1]!r}. Spell them alike.")
        self.readings[self.find(name)] = f"{len(levels):,} label{'s' * (len(levels) != 1)}"
        if all(map(_INTEGER.fullmatch, levels)):
            return self._series(name, list(map(int, levels)), places).infer_objects()
        return self._series(name, levels, places)

    def numbers(self, name: str) -> pd.Series:
        """A column of floats, NaN where missing, or an error with the row that is no number."""
        values, odd = self._numbers(name)
        if odd.any():
            raise self._error(name, f"must hold numbers, but {self._offender(name, odd)}.")
        return pd.Series(values, name=self.find(name), copy=False)

    def column(self, name: str) -> pd.Series:
        """A column as numbers or as text, whichever it holds; a mixture is an error."""
        column = self._column(name)
        top = column[: numbers.SAMPLE].labels[0][:50]
        words = len(top) == 50 and not any(re.match(r"\W*\d", cell) for cell in top)
        ticks = (self._mark or self._usual) == "." and column.has_ticks()
        if not (words or ticks or column.has_value_labels()):
            values, odd = self._numbers(name)
            if not (odd.any() or column.has_codes(values)):
                return pd.Series(values, name=self.find(name), copy=False)
            units = len(top) > 12 and all(map(numbers.QUANTITY.fullmatch, top))
            mostly = 0 < odd.sum() <= np.isfinite(values).sum()
            if mostly or (odd.any() and units and not are_dates(top)):
                advice = "or --categorical (labels= in Python) if the column holds categories"
                problem = f"looks like numbers, but {self._offender(name, odd)}, {advice}."
                raise self._error(name, problem)
        levels, places = self._labels(name)
        self.readings[self.find(name)] = f"text: {listed(levels, most=4)}"
        return self._series(name, levels, places)

    def refuse_codes(self, names: Iterable[str]) -> None:
        """Raise if one of these numeric columns still holds a code for a missing value."""
        for name in names:
            values, genuine = self._numbers(name)[0], self.reading.genuine
            if (code := numbers.missing_code(values[~np.isin(values, genuine)])) is not None:
                rows, shown = self.rows[values == code], f"{code:.{7 if code % 1 else 16}g}"
                fact = f"holds {shown} in row {rows[0]} ({len(rows):,} in all), far from the rest"
                ways = f"--missing {shown}; if it was measured, --genuine {shown}"
                raise self._error(name, f"{fact}. If it means missing, give {ways}.")

    @cached_property
    def _mark(self) -> str | None:
        """The file's one decimal mark, unless no column shows it."""
        marks = self._usual + numbers.OTHER_MARK[self._usual]  # in a conflict, the first prevails
        shown = (mark for mark in marks for column in self._columns.values() if column.shows(mark))
        return self.reading.decimal or next(shown, None)

    def _column(self, name: str) -> Column:
        column, missing = self._columns[self.find(name)], _several(self.reading.missing)
        return column.without(missing, self._mark or self._usual) if missing else column

    def _numbers(self, name: str) -> tuple[Floats, Bools]:
        column, mark = self._column(name), self._mark
        if not mark and column.may_hold("," if self._usual == "." else ".,"):
            (point, odd), (comma, other) = column.numbers("."), column.numbers(",")
            if odd.sum() == other.sum() and (differ := np.abs(point - comma) > 0).any():
                cell = column.text[differ.argmax()].as_py()
                problem = "where the mark could separate decimals or thousands. Give --decimal."
                raise self._error(name, f"holds {cell!r}, {problem}")
            mark = "," if other.sum() < odd.sum() else "."
        commas = mark == "," and column.may_hold(",")
        how = " with decimal commas" * commas + ", percentages as fractions" * column.may_hold("%")
        self.readings[self.find(name)] = f"numbers{how}"
        return column.numbers(mark or ".")

    def _offender(self, name: str, odd: Bools) -> str:
        levels, places = self._labels(name)
        cell = levels[places[odd.argmax()]][:60]
        hint = f"--missing {cell!r} if it means missing" if is_word(cell) else "--decimal"
        return f"row {self.rows[odd.argmax()]} holds {cell!r}. Mend that row, or give {hint}"

    def _labels(self, name: str) -> tuple[list[str], Ints]:
        levels, places = (column := self._column(name)).labels
        for cell in filter(_FAILED.fullmatch, levels if column.may_hold("#:") else ()):
            row = self.rows[np.argmax(places == levels.index(cell))]
            if cell != UNCALCULATED:
                raise self._error(name, f"has a formula that failed: row {row} holds {cell!r}.")
            advice = "Open the workbook in a spreadsheet, recalculate it and save it."
            raise self._error(name, f"has formulas never calculated, as in row {row}. {advice}")
        return levels, places

    def _series(self, name: str, levels: list[Any], places: Ints) -> pd.Series:
        values = np.array([*levels, pd.NA], dtype=object)[places]
        return pd.Series(values, name=self.find(name), dtype=object, copy=False)

    def _refuse_totals(self) -> None:
        def is_new(column: Column) -> bool:
            return bool(column.labels[1][-1] not in column.labels[1][:-1])

        columns = list(self._columns.values())
        last = {j: word for j, column in enumerate(columns) for word in column[-1:].labels[0]}
        first, word = next(iter(last.items()), (0, ""))
        if not (_TOTAL.fullmatch(word) and is_new(columns[first])):
            return
        # "Average" may be a patient's class, and then the row's other labels are familiar.
        beside = (columns[j] for j, cell in last.items() if j == 1 or is_word(cell))
        if word.lower() != "average" or all(map(is_new, beside)):
            raise InputError(f"Row {self.rows[-1]} is a row of totals ({word!r}). Delete it.")

    def _error(self, name: str, problem: str) -> InputError:
        return InputError(f"{self.path.name}: column {self.find(name)!r} {problem}")


def open_table(path: Place, reading: Reading | None = None, allow_empty: bool = False) -> TableFile:
    """Open a file, in the format that the end of its name gives."""
    path, reading = Path(path), reading or Reading()
    try:
        cells = _READERS.get(path.suffix.lower(), read_delimited)(path, reading)
        file = TableFile(path, cells, reading)
        if not (len(file) or allow_empty):
            raise InputError("It has no rows below its header.")
        return file
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def read_table(
    path: Place, columns: Iterable[str] | None = None, *, labels: Iterable[str] = (), **reading: Any
) -> pd.DataFrame:
    """Read a table as people save it, or raise an error that names what is ambiguous.

    Parameters
    ----------
    path
        A text file, gzipped or not, a workbook, or a Parquet, Stata, SPSS or SAS file.
    columns
        The columns to read, in any letter case; all by default.
    labels
        Columns that hold labels, such as the treatment, even if they look like numbers.
    **reading
        ``encoding``, ``separator``, ``decimal``, ``sheet``, ``hidden_rows``, ``header_row``,
        ``names`` and ``missing``, as in the manual's page on files.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs["readings"]`` says how each column was read.
    """
    file = open_table(path, Reading(**reading))
    as_labels = {file.find(name) for name in _several(labels)}
    read = {
        name: file.labels(name) if file.find(name) in as_labels else file.column(name)
        for name in (file.names if columns is None else _several(columns))
    }
    table = pd.DataFrame(read, index=pd.RangeIndex(len(file)), copy=False)
    table.attrs["readings"] = {name: file.readings[file.find(name)] for name in read}
    return table


def _several(names: Iterable[str]) -> list[str]:
    return list(map(str, [names] if isinstance(names, str | int | float) else names))

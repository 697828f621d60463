"""The one reader of tables. A column is interpreted only when it is asked for."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.files import column
from fusionitr.files.cells import Cells, Reading
from fusionitr.files.column import SAMPLE, as_labels, as_numbers, is_empty, may_hold, shows
from fusionitr.files.delimited import read_delimited
from fusionitr.files.names import find_name
from fusionitr.files.numbers import QUANTITY, is_word, missing_code, shown
from fusionitr.files.opening import Place, opened
from fusionitr.files.typed import read_parquet, read_statistical
from fusionitr.files.workbook import read_workbook
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.covariates import counted, listed
from fusionitr.inputs.identifiers import are_dates
from fusionitr.inputs.labels import refuse_lookalikes

_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"], read_statistical),
}
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?|summe|gesamt|mean|average")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FAILED = re.compile(r"#[A-Z/0_]{3,}[!?]|#N/A|#GETTING_DATA|#{4,}|Err:5\d\d")


class TableFile:
    """A table as it stands in a file. Names are matched whatever their letter case and spacing.

    ``names`` are its columns; one without a name is ``"(column 3)"``. ``rows`` are the file's own
    numbers of the rows that are not empty. ``readings`` says how each column has been read.
    """

    def __init__(self, path: Path, cells: Cells, reading: Reading) -> None:
        self.path, self.reading, self.notes = path, reading, cells.notes
        self._usual, self.readings = cells.usual_mark, dict[str, str]()
        table, header = cells.table, [column.spelt(" ".join(name.split())) for name in cells.header]
        if len(header) != table.shape[1]:
            raise InputError(f"It has {table.shape[1]} columns, not {len(header)}.")
        table.columns = [name or f"(column {j})" for j, name in enumerate(header, 1)]
        if table.columns.has_duplicates:
            twice = table.columns[table.columns.duplicated()].unique()
            raise InputError(f"More than one column is called {listed(twice)}. Rename them.")
        self.names = [n for n, cells in table.items() if n in header or not is_empty(cells).all()]
        self._table, empty = table, np.ones(len(table), dtype=bool)
        for _, values in table.items():
            empty &= empty.any() and is_empty(values)
        self.keep(~empty)
        if len(self) > 2:
            self._refuse_totals()

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        size = f"{counted(len(self), 'row')}, {counted(len(self.names), 'column')}"
        return f"{self.path.name}: {'; '.join([size, *self.notes])}"

    def keep(self, rows: Bools) -> None:
        """Forget the other rows."""
        self._table = self._table if rows.all() else self._table[rows]
        self.rows = self._table.index.to_numpy() + 1

    def find(self, name: str) -> str:
        """The file's spelling of a column's name, or an error with the nearest names."""
        try:
            return name if name in self._table else find_name(name, self.names)
        except InputError as error:
            hint = "If the header was not found, give --header-row; if there is none, --names."
            raise InputError(f"{self.path.name}: {error} {hint}") from None

    def text(self, name: str) -> pd.Series:
        """A column exactly as written, but for spaces around it; an empty cell is missing."""
        return _series(*as_labels(cells := self._cells(name)), cells.name)

    def copied(self, name: str) -> pd.Series:
        """A column to write out again: codes for missing stay, and whole numbers stay whole."""
        cells = self._table[self.find(name)].reset_index(drop=True)
        return cells.convert_dtypes() if cells.dtype.kind in "iuf" else _series(*as_labels(cells))

    def labels(self, name: str, *differ: str) -> pd.Series:
        """A column of labels: integers if all are plainly written so, and otherwise text.

        Two spellings of a label are an error, unless they differ in case or in one of ``differ``.
        """
        levels, places = self._labels(cells := self._cells(name))
        self.readings[cells.name] = counted(len(levels), "label")
        if all(map(_INTEGER.fullmatch, levels)):
            return _series(list(map(int, levels)), places, cells.name).infer_objects()
        refuse_lookalikes(levels, f"The column {cells.name!r}", ("case", *differ))
        return _series(levels, places, cells.name)

    def numbers(self, name: str) -> pd.Series:
        """A column of floats, NaN where missing, or an error with the row that is no number."""
        values, odd = self._numbers(cells := self._cells(name))
        if odd.any():
            raise self._error(cells, f"must hold numbers, but {self._offender(cells[odd])}.")
        return pd.Series(values, name=cells.name, copy=False)

    def column(self, name: str) -> pd.Series:
        """A column as numbers or as text, whichever it holds; a mixture is an error."""
        cells = self._cells(name)
        ticks = (self._mark or self._usual) == "." and column.has_ticks(cells)
        if not (column.are_words(cells) or ticks or column.has_value_labels(cells)):
            values, odd = self._numbers(cells)
            if not (odd.any() or column.has_codes(cells, values)):
                return pd.Series(values, name=cells.name, copy=False)
            top = as_labels(cells[:SAMPLE])[0][:50]
            units = len(top) > 12 and all(map(QUANTITY.fullmatch, top)) and not are_dates(top)
            if odd.any() and (units or odd.sum() <= np.isfinite(values).sum()):
                advice = "or --categorical (labels= in Python) if the column holds categories"
                problem = f"looks like numbers, but {self._offender(cells[odd])}, {advice}."
                raise self._error(cells, problem)
        levels, places = self._labels(cells)
        self.readings[cells.name] = f"text: {listed(levels, most=4)}"
        return _series(levels, places, cells.name)

    def refuse_codes(self, names: Iterable[str]) -> None:
        """Raise if one of these numeric columns still holds a code for a missing value."""
        for values in map(self.numbers, names):
            if code := missing_code(values[~values.isin(self.reading.genuine)].to_numpy()):
                rows, number = self.rows[values == code], shown(code)
                fact = f"holds {number} in row {rows[0]} ({len(rows):,} in all), far from the rest"
                ways = f"--missing {number}; if it was measured, --genuine {number}"
                raise self._error(values, f"{fact}. If it means missing, give {ways}.")

    @cached_property
    def _mark(self) -> str | None:
        """The file's one decimal mark, unless no column shows it. In a conflict, the usual one."""
        tops = [top for _, top in self._table[:SAMPLE].items() if may_hold(top, ".,")]
        marks = sorted(".,", key=lambda mark: mark != self._usual)
        found = (m for m in marks for top in tops if shows(top, m) and not column.has_ticks(top))
        return self.reading.decimal or next(found, None)

    def _cells(self, name: str) -> pd.Series:
        cells, missing = self._table[self.find(name)], _several(self.reading.missing)
        return column.without(cells, missing, self._mark or self._usual) if missing else cells

    def _numbers(self, cells: pd.Series) -> tuple[Floats, Bools]:
        mark = self._mark
        if not mark and may_hold(cells, "," + "." * (self._usual == ",")):
            mark = next((mark for mark in ".," if shows(cells, mark)), None)
            differ = np.abs(as_numbers(cells, ".")[0] - as_numbers(cells, ",")[0]) > 0
            if not mark and differ.any():
                problem = "where the mark could separate decimals or thousands. Give --decimal."
                raise self._error(cells, f"holds {cells[differ].iloc[0]!r}, {problem}")
        commas = " with decimal commas" * (mark == "," and may_hold(cells, ","))
        shares = ", percentages as fractions" * may_hold(cells[:SAMPLE], "%")
        self.readings[cells.name] = f"numbers{commas}{shares}"
        return as_numbers(cells, mark or ".")

    def _offender(self, odd: pd.Series) -> str:
        cell = self._labels(odd[:1])[0][0][:60]
        hint = f"--missing {cell!r} if it means missing" if is_word(cell) else "--decimal"
        return f"row {odd.index[0] + 1} holds {cell!r}. Mend that row, or give {hint}"

    def _labels(self, cells: pd.Series) -> tuple[list[str], Ints]:
        levels, places = as_labels(cells)
        for cell in filter(_FAILED.fullmatch, levels if may_hold(cells, "#:") else ()):
            row = cells.index[np.argmax(places == levels.index(cell))] + 1
            problem = "has formulas that failed, or that a spreadsheet must first calculate"
            raise self._error(cells, f"{problem}: row {row} holds {cell!r}.")
        return levels, places

    def _refuse_totals(self) -> None:
        def is_new(name: str) -> bool:
            return bool((self.text(name) == last[name]).sum() == 1)

        last = self._table[self.names].iloc[-1].dropna().map(column.spelt)
        word = last.iloc[0]
        if not (_TOTAL.fullmatch(word) and is_new(last.index[0])):
            return
        # "Average" may be a patient's class, and then the row's other labels are familiar.
        beside = (name for name, cell in last.items() if name == self.names[1] or is_word(cell))
        if word.lower() != "average" or all(map(is_new, beside)):
            raise InputError(f"Row {self.rows[-1]} is a row of totals ({word!r}). Delete it.")

    def _error(self, cells: pd.Series, problem: str) -> InputError:
        return InputError(f"{self.path.name}: column {cells.name!r} {problem}")


def open_table(path: Place, reading: Reading | None = None, allow_empty: bool = False) -> TableFile:
    """Open a file, in the format that the end of its name gives."""
    reading = reading or Reading()
    with opened(path) as path:
        cells = _READERS.get(path.suffix.lower(), read_delimited)(path, reading)
        file = TableFile(path, cells, reading)
        if not (len(file) or allow_empty):
            raise InputError("It has no rows below its header.")
    return file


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
    labelled = {file.find(name) for name in _several(labels)}
    read = {
        name: file.labels(name, "first zeros") if file.find(name) in labelled else file.column(name)
        for name in (file.names if columns is None else _several(columns))
    }
    table = pd.DataFrame(read, index=pd.RangeIndex(len(file)), copy=False)
    table.attrs["readings"] = {name: file.readings[file.find(name)] for name in read}
    return table


def _series(levels: list[Any], places: Ints, name: Any = None) -> pd.Series:
    return pd.Series(np.array([*levels, pd.NA], dtype=object)[places], name=name, dtype=object)


def _several(names: Iterable[str]) -> list[str]:
    return list(map(str, [names] if isinstance(names, str | int | float) else names))

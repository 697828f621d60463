"""The one reader of tables. A column is interpreted only when it is asked for."""

import csv
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.errors import InputError
from fusionitr.files import numbers
from fusionitr.files.binary import read_parquet, read_workbook
from fusionitr.files.cells import SHEET_ERRORS, Cells, Reading, blanked, is_word
from fusionitr.files.columns import clean, levels_of, tidy, truth_values, without
from fusionitr.files.delimited import read_delimited
from fusionitr.files.names import find_name
from fusionitr.inputs.covariates import listed

_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
}
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt|mean|average", re.IGNORECASE)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class TableFile:
    """A table as it stands in a file. :func:`open_table` makes one.

    Names are matched whatever their letter case and spacing.

    Attributes
    ----------
    names : list of str
        The columns. One without a name is called ``"(column 3)"``.
    rows : array of int
        The number of each row in the file, for messages. Empty rows are gone.
    readings : dict
        How each column that was asked for has been read, in words.
    """

    def __init__(self, path: Path, cells: Cells, reading: Reading) -> None:
        self.path, self.notes, self.readings = path, cells.notes, dict[str, str]()
        self._reading, self._separator = reading, cells.separator
        self._missing = list(map(str, _several(reading.missing)))
        written = [tidy(column) for column in cells.columns]
        columns = [without(column, self._missing) for column in written]
        filled = np.zeros(len(cells.rows), dtype=bool)
        for column in columns:
            if not filled.all():
                filled |= column.is_valid().to_numpy()
        self.rows = cells.rows[filled]
        named = [
            (clean(" ".join(name.split())) or f"(column {j + 1})", j)
            for j, (name, column) in enumerate(zip(cells.header, columns, strict=True))
            if name.strip() or column.null_count < len(column)
        ]
        self.names = [name for name, _ in named]
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"More than one column is called {listed(twice)}. Rename them.")
        self._cells = {
            n: columns[j] if filled.all() else columns[j].filter(filled) for n, j in named
        }
        self._written, self._filled = {name: written[j] for name, j in named}, filled
        if len(self):
            self._refuse_totals()

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        size = f"{len(self):,} rows, {len(self.names):,} columns"
        return f"{self.path.name}: {'; '.join([size, *self.notes])}"

    def find(self, name: str) -> str:
        """The file's spelling of a column's name, or an error with the nearest names."""
        if name in self._cells:
            return name
        try:
            return find_name(name, self.names)
        except InputError as error:
            doubt = any(note.startswith("header") for note in self.notes) or any(
                name.startswith("(column ") for name in self.names[1:]
            )
            hint = " If those are not the header, give --header-row." * doubt
            raise InputError(f"{self.path.name}: {error}{hint}") from None

    def text(self, name: str) -> pd.Series:
        """A column exactly as written, but for spaces around it; an empty cell is missing."""
        name = self.find(name)
        return self._series(name, *levels_of(self._cells[name]))

    def copied(self, name: str) -> pd.Series:
        """A column to write out again: codes for missing stay, and whole numbers stay whole."""
        name = self.find(name)
        cells = self._written[name].filter(self._filled)
        if pa.types.is_string(cells.type):
            return self._series(name, *levels_of(cells))
        if pa.types.is_floating(cells.type):
            with suppress(pa.ArrowInvalid):  # a workbook holds an identifier as a float
                cells = cells.cast(pa.int64())
        return cells.to_pandas(types_mapper=pd.ArrowDtype)

    def labels(self, name: str, identifiers: bool = False) -> pd.Series:
        """A column of labels: integers if all are plainly written so, and otherwise text.

        ``NA``, ``None`` and ``007`` are labels like any other. Only an empty cell is missing.
        Two spellings of a number are an error, though as ``identifiers`` 3.1 and 3.10 differ.
        """
        name = self.find(name)
        levels, codes = self._labels(name)
        if twins := numbers.spelled_twice(levels, whole_only=identifiers):
            raise self._error(name, f"has both {twins[0]!r} and {twins[1]!r}. Spell them alike.")
        self.readings[name] = f"{len(levels):,} {'label' if len(levels) == 1 else 'labels'}"
        if all(map(_INTEGER.fullmatch, levels)):
            return self._series(name, [int(level) for level in levels], codes).infer_objects()
        return self._series(name, levels, codes)

    def numbers(self, name: str) -> pd.Series:
        """A column of floats, NaN where missing, or an error with the row that is no number."""
        name = self.find(name)
        values = self._numbers(name)
        if values is None:
            raise self._error(name, f"must hold numbers, but {self._offender(name)[1]}.")
        return values

    def column(self, name: str) -> pd.Series:
        """A column as numbers or as text, whichever it holds; a mixture is an error."""
        name = self.find(name)
        values = self._numbers(name)
        if values is not None and not self._is_code(name, values):
            return values
        text = self._series(name, *self._labels(name))
        levels = text.dropna().unique().tolist()
        if values is None:
            share, offender = self._offender(name)
            if share >= 0.5 or (len(levels) > 12 and all(map(numbers.has_unit, levels[:50]))):
                raise self._error(
                    name,
                    f"looks like numbers, but {offender}. Mend it, or if its values are "
                    "categories, say so with --categorical (labels= in Python).",
                )
        self.readings[name] = f"text: {listed(sorted(levels), most=4)}"
        return text

    def _numbers(self, name: str) -> pd.Series | None:
        cells, how = self._cells[name], "numbers"
        if pa.types.is_string(cells.type):
            for mark in self._marks(name):
                if (parsed := numbers.parse(cells, mark)) is not None:
                    how += " with decimal commas" * (mark == ",")
                    break
            else:
                if (parsed := truth_values(cells)) is None:
                    return None
                how = "true or false, as 1 or 0"
            cells = parsed
        self.readings[name] = how
        cells = numbers.without_codes(cells.cast(pa.float64(), safe=False), self._missing)
        values = cells.to_numpy()  # may be Arrow's own memory, which is read-only
        return pd.Series(np.require(values, requirements="W"), name=name, copy=False)

    def _marks(self, name: str) -> str:
        """The decimal marks to try on a column: both, unless both would fit and disagree."""
        if self._reading.decimal is not None:
            return self._reading.decimal
        cell = numbers.ambiguous_cell(self._cells[name])
        if cell is None:
            return ".,"
        usual = "," if self._separator == ";" else "."
        if self._shown_marks == {usual} or self._shown_marks == set(cell) & set(".,"):
            return "".join(self._shown_marks)
        if not self._shown_marks and "." in cell and usual == ".":
            return "."
        raise self._error(
            name,
            f"holds {cell!r}, where the mark could separate decimals or thousands. "
            "Name the decimal mark: --decimal . or --decimal ,",
        )

    @cached_property
    def _shown_marks(self) -> set[str]:
        text = [cells for cells in self._cells.values() if pa.types.is_string(cells.type)]
        return set().union(*map(numbers.shown_marks, text[:200]))

    def _is_code(self, name: str, values: pd.Series) -> bool:
        """Whether reading whole numbers would lose a leading zero or their last digits."""
        cells, top = self._cells[name], values.to_numpy()[:1000]
        if not pa.types.is_string(cells.type) or np.any(np.abs(top - np.rint(top)) > 0):
            return False
        return bool(pc.any(pc.match_substring_regex(cells, r"^(0\d+|\d{17,})$")).as_py())

    def _offender(self, name: str) -> tuple[float, str]:
        """The share of filled cells that are numbers, and the first that is not."""
        cells = numbers.without_missing(self._cells[name])
        fits = [numbers.is_number(cells, mark) for mark in self._reading.decimal or ".,"]
        best = max(fits, key=lambda fit: pc.sum(fit).as_py() or 0)
        first = pc.index(best, False).as_py()
        return pc.mean(best).as_py(), f"row {self.rows[first]} holds {cells[first].as_py()[:60]!r}"

    def _labels(self, name: str) -> tuple[list[str], np.ndarray]:
        """The levels and codes of a column, less the user's codes for missing, however written."""
        cells = self._cells[name]
        if self._missing and pa.types.is_string(cells.type):
            plain = blanked(cells, pc.invert(pc.match_substring_regex(cells, r"^-?\d+\.\d+$")))
            kept = numbers.without_codes(plain.cast(pa.float64()), self._missing)
            cells = blanked(cells, pc.and_(plain.is_valid(), kept.is_null()))
        levels, codes = levels_of(cells)
        if failed := [k for k, level in enumerate(levels) if level in SHEET_ERRORS]:
            row, cell = self.rows[np.argmax(codes == failed[0])], levels[failed[0]]
            raise self._error(name, f"has a formula that failed: row {row} holds {cell!r}.")
        return levels, codes

    def _series(self, name: str, levels: list[Any], codes: np.ndarray) -> pd.Series:
        values = np.array([*levels, pd.NA], dtype=object)[codes]
        return pd.Series(values, name=name, dtype=object, copy=False)

    def _refuse_totals(self) -> None:
        def is_new(cells: pa.ChunkedArray) -> bool:
            return bool(pc.index(cells, cells[-1]).as_py() == len(cells) - 1)

        first, *others = (cells for cells in self._cells.values() if cells[-1].is_valid)
        if not (_TOTAL.fullmatch(word := str(first[-1])) and is_new(first) and len(self) > 2):
            return
        # "Average" may be a patient's class, and then the row's other labels are familiar.
        beside = [cells for cells in list(self._cells.values())[1:2] if cells is not first]
        labels = beside + [cells for cells in others if is_word(str(cells[-1]))]
        labelled = (cells[-1].is_valid and not is_new(cells) for cells in labels)
        if not (word.lower() == "average" and any(labelled)):
            raise InputError(f"Row {self.rows[-1]} is a row of totals ({word!r}). Delete it.")

    def _error(self, name: str, problem: str) -> InputError:
        return InputError(f"{self.path.name}: column {name!r} {problem}")


def open_table(
    path: str | PathLike[str], reading: Reading | None = None, *, allow_empty: bool = False
) -> TableFile:
    """Open a CSV, TSV, gzipped, Excel or Parquet file, told apart by the end of its name."""
    path, reading = Path(path), reading or Reading()
    try:
        cells = _READERS.get(path.suffix.lower(), read_delimited)(path, reading)
        file = TableFile(path, cells, reading)
        if not (len(file) or allow_empty):
            raise InputError("It has no rows below its header.")
        return file
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except (OSError, EOFError, csv.Error, zlib.error, zipfile.BadZipFile, pa.ArrowException) as e:
        raise InputError(f"Cannot read {path}: {getattr(e, 'strerror', None) or e}") from None


def read_table(
    path: str | PathLike[str],
    columns: Iterable[str] | None = None,
    *,
    labels: Iterable[str] = (),
    **reading: Any,
) -> pd.DataFrame:
    """Read a table as people save it, or raise an error that names what is ambiguous.

    Parameters
    ----------
    path
        A CSV or TSV file, gzipped or not, a workbook or a Parquet file.
    columns
        The columns to read, in any letter case; all by default.
    labels
        Columns that hold labels, such as the treatment, even if they look like numbers.
    **reading
        ``encoding``, ``separator``, ``decimal``, ``sheet``, ``header_row`` and ``missing``,
        as in :class:`Reading`.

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


def _several(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str | int | float) else names

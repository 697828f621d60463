"""What every file format is turned into: a header and columns of cells, not yet interpreted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Ints

MAX_BYTES = 4_000_000_000
"""The largest file, once unpacked."""

HEAD_ROWS = 100
"""The layout of a file is judged from this many rows."""

MISSING_NUMBER = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "?")
"""Among numbers, these mean a missing value, in any letter case. Among labels they are labels."""

SHEET_ERRORS = ("#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!")
"""What a spreadsheet shows for a formula that failed. None is a label."""

_NUMBER = re.compile(r"[-+\u2212]?[\d.,\s]*\d[.,]?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Reading:
    """How to read a file. What is left as None is worked out from the file.

    Parameters
    ----------
    encoding
        Of a text file, such as ``"cp1252"`` or ``"utf-16"``. It is never guessed.
    separator
        Between the cells of a text file: one character, or ``"tab"``.
    decimal
        The decimal mark, ``"."`` or ``","``.
    sheet
        The name of a workbook's sheet; by default the first that holds a table.
    header_row
        The row that holds the column names, counted from 1.
    missing
        Further cell contents that mean a missing value, in every column.
    """

    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")


@dataclass(frozen=True)
class Cells:
    """Columns of text, or of numbers where the format has its own, below their header."""

    header: list[str]
    columns: list[pa.ChunkedArray]
    rows: Ints
    """The number of each row, as a spreadsheet shows it."""
    notes: list[str]
    separator: str | None = None


def blanked(cells: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with nulls in the marked places."""
    # Not a null scalar: given one, some versions of Arrow corrupt a slice of text.
    return pc.if_else(where, pa.nulls(len(cells), cells.type), cells)


def check_bytes(size: int, limit: int = MAX_BYTES) -> None:
    """Refuse a file that is too large once unpacked."""
    if size > limit:
        raise InputError(f"It holds more than {limit:,} bytes once unpacked, which is the limit.")


def find_header(head: Sequence[Sequence[str]], header_row: int | None) -> int:
    """The position of the header: the first row with the most words above the columns in use.

    A title has fewer words than the header because it spans fewer columns, and a row of data
    because some of its cells are numbers. The search ends at the second row that is plainly data.

    >>> find_header([["Trial 7", ""], [], ["arm", "y"], ["a", "1"], ["b", "2"]], None)
    2
    """
    filled = {i: row for i, row in enumerate(head) if any(cell.strip() for cell in row)}
    if not filled:
        raise InputError("It is empty.")
    if header_row is not None:
        if header_row - 1 not in filled:
            raise InputError(f"Row {header_row} is empty, so it cannot be the header.")
        return header_row - 1
    body = list(filled.values())[len(filled) // 2 :]
    used = sorted({j for row in body for j, cell in enumerate(row) if cell.strip()})

    def words(position: int) -> int:
        row = filled[position]
        found = [j < len(row) and is_word(row[j]) for j in used]
        if found[1:] and all(found[1:]) and not row[used[0]].strip():
            return len(used)  # R and pandas leave the column of row names unnamed
        return sum(found) - (row[0].startswith("# ") and not all(found)) * len(used)

    usual, candidates, data = max(mode(map(_span, body)), 3), [], 0
    for position, row in filled.items():
        candidates.append(position)
        data += _span(row) >= usual and any(map(_NUMBER.fullmatch, row))
        if data == 2 and words(max(candidates, key=words)) >= usual:
            break
    return max(candidates, key=words)


def _span(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def header_note(position: int) -> list[str]:
    """What the summary says about rows that were passed over."""
    return [f"header on row {position + 1}"] if position else []


def is_word(cell: str) -> bool:
    """Whether the cell is neither empty, nor a number, nor a missing one."""
    cell = cell.strip().lower()
    return bool(cell) and cell not in MISSING_NUMBER and not _NUMBER.fullmatch(cell)

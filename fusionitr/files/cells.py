"""What every file format is turned into: a header and columns of cells, not yet interpreted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

import pandas as pd

from fusionitr.errors import InputError
from fusionitr.files.numbers import is_number, is_word

HEAD_ROWS = 100  # the layout of a file is judged from this many

_WORDING = re.compile(r"\?|\w \w+ \w|^\{")  # survey tools add a row of JSON too


@dataclass(frozen=True)
class Reading:
    """The options of :func:`read_table`. What is None is worked out from the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    hidden_rows: str | None = None
    header_row: int | None = None
    names: Sequence[str] = ()
    missing: Sequence[str] = ()
    genuine: Sequence[float] = ()

    def __post_init__(self) -> None:
        for name, choices in {"decimal": (".", ","), "hidden_rows": ("keep", "skip")}.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}.")


@dataclass(frozen=True)
class Cells:
    """The cells below a header. Their index counts the rows of the file from 0."""

    header: list[str]
    table: pd.DataFrame
    notes: list[str]
    usual_mark: str = "."


def layout(head: list[list[str]], reading: Reading) -> tuple[list[str], int, list[str]]:
    """The header, the number of rows above the data, and notes on those that were passed over.

    >>> layout([["Trial 7", ""], [], ["arm", "y"], ["a", "1"], ["b", "2"]], Reading())
    (['arm', 'y'], 3, ['header on row 3'])
    """
    filled = {i: row for i, row in enumerate(head) if _span(row)}
    if not filled:
        raise InputError("It is empty.")
    if reading.names:
        return list(reading.names), reading.header_row or 0, []
    position = _find_header(filled) if reading.header_row is None else reading.header_row - 1
    if position not in filled:
        raise InputError(f"Row {position + 1} is empty, so it cannot be the header.")
    header, start = head[position], position + 1
    familiar = _recurs(header, head[:position] + head[start:]) or not any(map(is_word, header))
    if familiar and any(map(is_number, header)) and not reading.header_row:
        raise InputError(
            f"Row {start} looks like data, not like a header. Name the columns with --names a,b,c, "
            "or the header's row with --header-row."
        )
    notes = [f"header on row {start}"] * (start > 1)
    while start + 1 < len(head) and _is_wording(head[start], head[start + 1 :]):
        start += 1
        notes.append(f"row {start} describes the columns")
    return header, start, notes


def _find_header(filled: dict[int, list[str]]) -> int:
    """The first row with the most words above the columns in use.

    A title has fewer words than the header because it spans fewer columns, and a row of data
    because some of its cells are numbers. The search ends at the second row that is plainly data.
    """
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
        data += _span(row) >= usual and any(map(is_number, row))
        if data == 2 and words(max(candidates, key=words)) >= usual:
            break
    return max(candidates, key=words)


def _is_wording(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is all words that do not recur, with a question or a phrase above numbers."""
    above = (a for other in below for a, b in zip(row, other, strict=False) if is_number(b))
    return all(map(is_word, row)) and any(map(_WORDING.search, above)) and not _recurs(row, below)


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    return any(a == b and is_word(a) for other in below for a, b in zip(row, other, strict=False))


def _span(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)

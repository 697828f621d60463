"""CSV and TSV files, plain or gzipped, and R's ``write.table``."""

import csv
import gzip
import io
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fusionitr.errors import InputError
from fusionitr.files import cells
from fusionitr.files.cells import HEAD_ROWS, Cells, Reading, layout
from fusionitr.files.column import Column
from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.limits import check_size

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_lines, _records = partial(io.StringIO, newline=""), partial(csv.reader, skipinitialspace=True)


def read_delimited(path: Path, reading: Reading) -> Cells:
    """Split a text file into cells."""
    text = _text(path, reading.encoding or "utf-8-sig")
    top = text[:2_000_000]  # enough to judge the layout by
    separator = {"tab": "\t", r"\t": "\t"}.get(reading.separator or "", reading.separator)
    separator = _separator(top) if separator is None else separator
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"The separator must be one character or 'tab', not {separator!r}.")
    head = _head(top, separator, HEAD_ROWS + (reading.header_row or 0))
    if re.match(r"sep=.\s*[\r\n]", top):  # a hint for Excel
        head[0] = []
    header, start, notes = layout(head, reading)
    list(islice(_records(lines := _lines(top), delimiter=separator), start))
    text = text[lines.tell() :]
    if not reading.names:
        header = _fit_to_rows(header, head[start:], separator.isspace() or text.startswith('"'))
    if separator == " " or ('"' in text and f'{separator} "' in text):  # Arrow keeps such spaces
        records = _records(_lines(text), delimiter=separator)
        csv.writer(lines := io.StringIO(), delimiter=separator).writerows(records)
        text = lines.getvalue()
    check_size(rows=text.count("\n"), columns=len(header))
    columns, rows = _split(text, separator, len(header), start)
    notes.insert(0, f"separated by {SEPARATORS.get(separator, repr(separator))}")
    return Cells(header, columns, rows, notes, "," if separator == ";" else ".")


def _text(path: Path, encoding: str) -> str:
    data = bytearray()
    cells.check_bytes(path.stat().st_size)
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while block := file.read(1 << 22):
            data += block
            cells.check_bytes(len(data), cells.MAX_BYTES)
    try:
        return data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"It cannot be read as text ({error}). Save it as CSV UTF-8, or name its encoding: "
            "--encoding cp1252 for Excel's plain CSV in Western Europe and the Americas, "
            "--encoding utf-16 for Excel's Unicode Text."
        ) from None


def _head(text: str, separator: str, count: int = HEAD_ROWS) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a quote that never closes; the full reading names its row
        rows.extend(islice(_records(_lines(text), delimiter=separator), count))
    return rows


def _separator(text: str) -> str:
    """The one that cuts the most rows into the same number of cells. Spaces are a last resort."""

    def agreement(separator: str) -> tuple[int, int]:
        rows = _head(text, separator) if separator in text else []
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    scores = {separator: agreement(separator) for separator in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    count, width = agreement(" ")
    if re.match(r'"[^"\n]+" "\w', text) or (width > 2 and count > 2 * scores[best][0] + 1):
        return " "
    return best if scores[best][0] else ","


def _fit_to_rows(header: list[str], rows: list[list[str]], like_r: bool) -> list[str]:
    """Allow for R's unnamed row names, and for a separator that ends the rows or the header."""
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    if not any(cell.strip() for row in rows for cell in header[width:] + row[len(header) :]):
        return (header + [""] * width)[:width]
    named = like_r and width == len(header) + 1 and len({row[0] for row in rows}) == len(rows)
    return [""] * named + header


def _split(text: str, separator: str, width: int, above: int) -> tuple[list[Column], Ints]:
    """The cells as text, and the number of each row."""
    names, blank, ragged = list(map(str, range(width))), [], []

    def odd_row(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f'{separator}" \t\xa0'):
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    as_text = {"column_types": dict.fromkeys(names, pa.string()), "check_utf8": False}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text.encode() or b"\n"),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values='"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=odd_row,
            ),
            arrow_csv.ConvertOptions(**as_text, null_values=[""], strings_can_be_null=True),
        )
    except pa.ArrowInvalid:
        _check_quotes(text, separator, above)
        if not ragged:
            raise
        row, found = ragged[0], ragged[0].actual_columns
        raise InputError(
            f"Row {row.number + above} has {found} cell{'s' * (found > 1)} where the header has "
            f"{width}: {row.text[:60]!r}. Mend or delete that row, or give --separator or "
            "--header-row."
        ) from None
    columns = [Column(column.combine_chunks()) for column in table.columns]
    if '"' in text and any(column.may_hold("\r\n") for column in columns):
        _check_quotes(text, separator, above)
    return columns, np.delete(np.arange(len(table) + len(blank)), blank) + above + 1


def _check_quotes(text: str, separator: str, row: int) -> None:
    """A stray quote swallows the rows after it; tell that from a cell of several lines."""
    lines = (line.rstrip(" \r\n") + "\n" for line in _lines(text))
    try:
        for _ in csv.reader(lines, delimiter=separator, strict=True) if '"' in text else ():
            row += 1
    except csv.Error:
        raise InputError(f'Row {row + 1} opens a quote (") that it does not close.') from None

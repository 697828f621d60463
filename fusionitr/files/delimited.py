"""CSV and TSV files, plain or gzipped."""

import csv
import gzip
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fusionitr.errors import InputError
from fusionitr.files import cells
from fusionitr.files.cells import HEAD_ROWS, Cells, Reading, find_header, header_note
from fusionitr.inputs.limits import check_size

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_HEAD_CHARACTERS = 2_000_000


def read_delimited(path: Path, reading: Reading) -> Cells:
    """Split a text file into cells."""
    text = _text(path, reading.encoding)
    separator = _separator(text, reading.separator)
    head = _head(text, separator, HEAD_ROWS + (reading.header_row or 0))
    if re.match(r"sep=.\s*[\r\n]", text):  # a hint for Excel
        head[0] = []
    position = find_header(head, reading.header_row)
    header = _fit_to_rows(head[position], head[position + 1 :])
    breaks = text.count("\n")
    check_size(rows=breaks - position - 1, columns=len(header))

    padded = '"' in text and f'{separator} "' in text
    if position or padded:
        text = _rewritten(text, separator, position, padded)
    data = text.encode()
    del text
    table, numbers = _split(data, separator, len(header), first_row=position + 2)
    one_line_each = len(numbers) and numbers[-1] == breaks + (not data.endswith(b"\n"))
    joined = (pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns)
    if b'"' in data and not one_line_each and any(joined):
        _check_quotes(data.decode(), separator, position)
    notes = [f"separated by {SEPARATORS.get(separator, repr(separator))}", *header_note(position)]
    return Cells(header, table.columns, numbers, notes, separator)


def _text(path: Path, encoding: str) -> str:
    try:
        return _unpacked(path).decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"It cannot be read as text ({error}). Save it as CSV UTF-8, or name its encoding: "
            "--encoding cp1252 for Excel's plain CSV in Western Europe and the Americas, "
            "--encoding utf-16 for Excel's Unicode Text."
        ) from None


def _unpacked(path: Path) -> bytearray:
    data = bytearray()
    cells.check_bytes(path.stat().st_size, cells.MAX_BYTES)
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while block := file.read(1 << 22):
            data += block
            cells.check_bytes(len(data), cells.MAX_BYTES)
    return data


def _separator(text: str, given: str | None) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    if given is not None:
        given = "\t" if given in ("tab", r"\t") else given
        if len(given) != 1 or not given.isascii() or given in '"\r\n':
            raise InputError(f"The separator must be one character or 'tab', not {given!r}.")
        return given

    def agreement(separator: str) -> tuple[int, int]:
        rows = _head(text, separator, HEAD_ROWS) if separator in text[:_HEAD_CHARACTERS] else []
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    scores = {separator: agreement(separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else ","


def _head(text: str, separator: str, count: int) -> list[list[str]]:
    lines = io.StringIO(text[:_HEAD_CHARACTERS], newline="")
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a quote that never closes; the full reading names its row
        rows.extend(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), count))
    return rows


def _fit_to_rows(header: list[str], rows: list[list[str]]) -> list[str]:
    """Allow for a separator that ends every row but not the header, or the header alone."""
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    beyond = header[width:] + [cell for row in rows for cell in row[len(header) :]]
    return header if any(cell.strip() for cell in beyond) else (header + [""] * width)[:width]


def _rewritten(text: str, separator: str, position: int, padded: bool) -> str:
    """The text from the header on, without spaces before quotes, which Arrow would keep."""
    lines = io.StringIO(text if padded else text[:_HEAD_CHARACTERS], newline="")
    records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    list(islice(records, position))
    if not padded:
        return text[lines.tell() :]
    clean = io.StringIO()
    csv.writer(clean, delimiter=separator).writerows(records)
    return clean.getvalue()


def _split(data: bytes, separator: str, width: int, first_row: int) -> tuple[pa.Table, np.ndarray]:
    """The cells below the header, as text, and the number of each row."""
    names = [str(j) for j in range(width)]
    blank, ragged = [], []

    def odd_row(row: arrow_csv.InvalidRow) -> str:
        if row.number > 1 and row.text.strip(f'{separator}" \t\xa0'):
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,
                invalid_row_handler=odd_row,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        _check_quotes(data.decode() if b'"' in data else "", separator, first_row - 2)
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"Row {row.number + first_row - 2} has {row.actual_columns} "
            f"{'cell' if row.actual_columns == 1 else 'cells'} where the header has {width}: "
            f"{row.text[:60]!r}. Mend or delete that row, or give --separator or --header-row."
        ) from None
    numbers = np.delete(np.arange(len(table) + len(blank)), blank) + first_row - 1
    below = int(0 not in blank)
    return table.slice(below), numbers[below:]


def _check_quotes(text: str, separator: str, rows_above: int) -> None:
    """A stray quote swallows the rows after it; tell that from a cell of several lines."""
    lines = (line.rstrip(" \r\n") + "\n" for line in io.StringIO(text, newline=""))
    row = rows_above
    try:
        for _ in csv.reader(lines, delimiter=separator, strict=True):
            row += 1
    except csv.Error:
        raise InputError(f'Row {row + 1} opens a quote (") that it does not close.') from None

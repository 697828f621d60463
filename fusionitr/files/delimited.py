"""CSV and TSV files, plain or gzipped, and R's ``write.table``."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from fusionitr.errors import InputError
from fusionitr.files.cells import HEAD_ROWS, Cells, Reading, layout
from fusionitr.files.column import may_hold
from fusionitr.files.opening import read_bytes
from fusionitr.inputs.covariates import counted
from fusionitr.inputs.limits import check_size

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}


def read_delimited(path: Path, reading: Reading) -> Cells:
    """Split a text file into cells."""
    data = read_bytes(path)
    try:
        if reading.encoding or not data.isascii():
            data = data.decode(reading.encoding or "utf-8-sig").encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"It cannot be read as text ({error}). Save it as CSV UTF-8, or name its encoding: "
            "--encoding cp1252 for Excel's plain CSV in Western Europe and the Americas, "
            "--encoding utf-16 for Excel's Unicode Text."
        ) from None
    separator = re.sub(r"tab|\\t", "\t", reading.separator or _separator(data))
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"The separator must be one character or 'tab', not {separator!r}.")
    head = _head(data, separator, reading.header_row or 0)
    if re.match(rb"sep=.\s*[\r\n]", data):  # a hint for Excel
        head[0] = []
    header, start, notes = layout(head, reading)
    if not reading.names:
        header = _fit_to_rows(header, head[start:], separator.isspace() or b'"' in data[:1])
    check_size(rows=data.count(b"\n"), columns=len(header))
    table = _table(data, separator, len(header), start)
    notes.insert(0, f"separated by {SEPARATORS.get(separator, repr(separator))}")
    table.index += start
    return Cells(header, table, notes, "," if separator == ";" else ".")


def _records(data: bytes, separator: str, strict: bool = False) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _head(data: bytes, separator: str, more: int = 0) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a quote that never closes; the full reading names its row
        rows.extend(islice(_records(data, separator), HEAD_ROWS + more))
    return rows


def _separator(data: bytes) -> str:
    """The one that cuts the most rows into the same number of cells. Spaces are a last resort."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _head(data, separator) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    best, (count, width) = max("\t;,|", key=agreement), agreement(" ")
    if re.match(rb'"[^"\n]+" "\w', data) or (width > 2 and count > 2 * agreement(best)[0] + 1):
        return " "
    return best if agreement(best)[0] else ","


def _fit_to_rows(header: list[str], rows: list[list[str]], like_r: bool) -> list[str]:
    """Allow for R's unnamed row names, and for a separator that ends the rows or the header."""
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    width = mode(map(len, rows or [header]))
    if not any(cell.strip() for row in rows for cell in header[width:] + row[len(header) :]):
        return (header + [""] * width)[:width]
    named = like_r and width == len(header) + 1 and len({row[0] for row in rows}) == len(rows)
    return [""] * named + header


def _table(data: bytes, separator: str, width: int, start: int) -> pd.DataFrame:
    """Arrow splits a plain file as it stands. Any other is first checked and made plain."""

    def split(data: bytes, lines_above: int) -> pd.DataFrame:
        names = ReadOptions(column_names=list(kinds), skip_rows=lines_above, block_size=1 << 22)
        table = read_csv(pa.BufferReader(data), names, parsing, as_text)
        return table.to_pandas(types_mapper=pd.ArrowDtype)

    kinds, quotes = {str(j): "string" for j in range(width)}, b'"' in data
    as_text = ConvertOptions(column_types=kinds, null_values=[""], strings_can_be_null=True)
    as_text.check_utf8 = False  # that was done
    parsing = ParseOptions(delimiter=separator, newlines_in_values=quotes, ignore_empty_lines=False)
    list(islice(above := _records(data, separator), start))
    with suppress(pa.ArrowInvalid):
        table = split(data, above.line_num)
        if not (quotes and any(may_hold(cells, '"\r\n') for _, cells in table.items())):
            return table
    return split(_made_plain(data, separator, width, start), start)


def _made_plain(data: bytes, separator: str, width: int, start: int) -> bytes:
    """The rows without spaces around their quotes, and empty ones and the header as empty lines."""
    data = re.sub(rb'" +(?=[\r\n%b]|$)' % re.escape(separator.encode()), b'"', data)
    writer, number = csv.writer(plain := io.StringIO(), delimiter=separator), 0
    try:
        for number, row in enumerate(_records(data, separator, strict=True), 1):
            filled = number > start and "".join(row).strip()
            if filled and len(row) != width:
                raise InputError(
                    f"Row {number} has {counted(len(row), 'cell')} where the header has {width}. "
                    "Mend or delete that row, or give --separator or --header-row."
                )
            writer.writerow(row if filled else [])
    except csv.Error:
        raise InputError(f'Row {number + 1} opens a quote (") that it does not close.') from None
    return plain.getvalue().encode()

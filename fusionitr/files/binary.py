"""Workbooks and Parquet files, whose cells already have types."""

import datetime
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from fusionitr.errors import InputError
from fusionitr.files.cells import HEAD_ROWS, Cells, Reading, check_bytes, find_header, header_note
from fusionitr.files.names import find_name
from fusionitr.inputs.limits import check_size

MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_WORKBOOK_CELLS = 30_000_000
"""Between a sheet's first and last cell, empty ones included, since each takes memory."""


def read_parquet(path: Path, reading: Reading) -> Cells:
    """Read a Parquet file. Types other than numbers become text."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        check_size(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_bytes(sum(group.total_byte_size for group in groups))
        table = file.read()
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    columns = [_plain(column) for column in table.columns]
    return Cells(header, columns, np.arange(len(table)) + 1, ["Parquet"])


def read_workbook(path: Path, reading: Reading) -> Cells:
    """Read one sheet of a workbook, with the values that its formulas last had."""
    if zipfile.is_zipfile(path):
        _check_workbook_size(path)
    try:
        with CalamineWorkbook.from_path(path) as book:
            if reading.sheet is not None:
                names = [find_name(reading.sheet, book.sheet_names, "sheet")]
            else:
                shown = SheetVisibleEnum.Visible
                names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            sheet = next((s for s in map(load, names) if min(s.height, s.width) > 1), None)
            sheet = sheet or load((names or book.sheet_names)[0])
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            note = f"sheet {sheet.name!r}" + f" of {len(names)}" * (len(names) > 1)
    except CalamineError as error:
        raise InputError(f"It is not a readable workbook ({error}).") from None
    head = [list(map(_as_text, row)) for row in rows[: HEAD_ROWS + (reading.header_row or 0)]]
    position = find_header(head, reading.header_row)
    check_size(rows=len(rows), columns=len(head[position]))
    columns = [_column(cells[position + 1 :]) for cells in zip(*rows, strict=True)]
    numbers = np.arange(position + 1, len(rows)) + 1
    return Cells(head[position], columns, numbers, [note, *header_note(position)])


def _check_workbook_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES)
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as part:
                corner = re.search(r'dimension ref="\w+:([A-Z]+)(\d+)"', repr(part.read(4096)))
            if corner is None:
                continue
            width = sum((ord(c) - 64) * 26**k for k, c in enumerate(reversed(corner[1])))
            if width * int(corner[2]) > MAX_WORKBOOK_CELLS:
                raise InputError(
                    f"A sheet reaches to cell {corner[1]}{corner[2]}; the limit is "
                    f"{MAX_WORKBOOK_CELLS:,} cells. Delete stray cells, or save the table as CSV."
                )


def _column(cells: tuple[Any, ...]) -> pa.ChunkedArray:
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.chunked_array([[None if cell == "" else cell for cell in cells]], pa.float64())
    return pa.chunked_array([list(map(_as_text, cells))], pa.string())


def _as_text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return "" if cell.value == "#N/A" else str(cell.value)
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    if pa.types.is_nested(column.type) or pa.types.is_boolean(column.type):
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.chunked_array([cells], pa.string())
    return column.cast(pa.string())

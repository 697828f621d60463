"""Workbooks, read as a spreadsheet shows them."""

import datetime
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from fusionitr.errors import InputError
from fusionitr.files.cells import HEAD_ROWS, Cells, Reading, check_bytes, layout
from fusionitr.files.column import Column
from fusionitr.files.names import find_name
from fusionitr.inputs.limits import check_size

MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_WORKBOOK_CELLS = 30_000_000  # up to a sheet's last cell: empty ones take memory too
UNCALCULATED = "#UNCALCULATED!"

_HIDDEN = re.compile(rb'<row r="(\d+)"[^>]* hidden="(?:1|true)"')
_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?!\s*<v>%b)'


def read_workbook(path: Path, reading: Reading) -> Cells:
    """Read one sheet, with the values that its formulas last had."""
    merges = path.suffix.lower() != ".ods"  # calamine cannot tell them there
    try:
        marks = _scan(path) if zipfile.is_zipfile(path) else {}
    except (KeyError, SyntaxError) as error:
        raise InputError(f"It is not a readable workbook ({error}).") from None
    with CalamineWorkbook.from_path(path) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if reading.sheet is not None:
            names = [find_name(reading.sheet, book.sheet_names, "sheet")]
        load = partial(book.get_sheet_by_name, load_merged_cells=merges)
        sheet = next((s for s in map(load, names) if min(s.height, s.width) > 1), None)
        sheet = sheet or load((names or book.sheet_names)[0])
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    hidden, uncalculated = marks.get(sheet.name, ([], []))
    for i, j in uncalculated:
        if i < len(rows) and j < len(rows[i]):
            rows[i][j] = UNCALCULATED
    for (top, j), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:  # a merged cell belongs to each of its rows
            row[j : j + 1] = rows[top][j : j + 1]

    head = [list(map(_as_text, row)) for row in rows[: HEAD_ROWS + (reading.header_row or 0)]]
    header, start, notes = layout(head, reading)
    check_size(rows=len(rows), columns=len(header))
    hidden = [i for i in hidden if start <= i < len(rows) and any(c != "" for c in rows[i])]
    if hidden and reading.hidden_rows is None:
        raise InputError(
            f"Row {hidden[0] + 1} is hidden or filtered out ({len(hidden):,} in all). Say whether "
            "such rows count: --hidden-rows keep or --hidden-rows skip."
        )
    kept = np.setdiff1d(np.arange(start, len(rows)), hidden * (reading.hidden_rows == "skip"))
    columns = [_column(cells)[kept] for cells in zip(*rows, strict=True)]
    notes.insert(0, f"sheet {sheet.name!r}" + f" of {len(names)}" * (len(names) > 1))
    return Cells(header, columns, kept + 1, notes)


def _scan(path: Path) -> dict[str, tuple[list[int], list[tuple[int, int]]]]:
    """What calamine does not tell of each sheet: hidden rows, and formulas with no value."""
    from openpyxl.utils import column_index_from_string as place

    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES)
        if "xl/workbook.xml" not in archive.namelist():  # as in .ods and .xlsb
            return {}
        index, links = archive.read("xl/workbook.xml"), archive.read("xl/_rels/workbook.xml.rels")
        parts = {link.get("Id"): link.attrib["Target"] for link in fromstring(links)}
        # Programs that cannot calculate store no value or 0, and ask Excel to do it.
        value = rb"(?!0?<)" if b'fullCalcOnLoad="1"' in index else rb"[^<]"
        marks = {}
        for sheet in fromstring(index).iterfind(".//{*}sheet"):
            part = next(parts[link] for key, link in sheet.items() if key.endswith("}id"))
            xml = archive.read(part[1:] if part.startswith("/") else f"xl/{part}")
            corner = re.search(r'dimension ref="\w+:([A-Z]+)(\d+)"', repr(xml[:4096]))
            if corner and place(corner[1]) * int(corner[2]) > MAX_WORKBOOK_CELLS:
                raise InputError(
                    f"A sheet reaches to cell {corner[1]}{corner[2]}; the limit is "
                    f"{MAX_WORKBOOK_CELLS:,} cells. Delete stray cells, or save the table as CSV."
                )
            marks[sheet.attrib["name"]] = (
                [int(row) - 1 for row in _HIDDEN.findall(xml)],
                [(int(i) - 1, place(j.decode()) - 1) for j, i in re.findall(_FORMULA % value, xml)],
            )
    return marks


def _column(cells: tuple[Any, ...]) -> Column:
    typed = [cell if type(cell) in (int, float) else None for cell in cells]
    text = [None if type(cell) in (int, float) else _as_text(cell) or None for cell in cells]
    return Column(pa.array(text, pa.string()), pa.array(typed, pa.float64()))


def _as_text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return "" if cell.value == "#N/A" else cell.value
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)

"""Workbooks, read as a spreadsheet shows them."""

import re
import zipfile
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from fusionitr.errors import InputError
from fusionitr.files.cells import HEAD_ROWS, Cells, Reading, layout
from fusionitr.files.column import spelt
from fusionitr.files.names import find_name
from fusionitr.inputs.limits import check_limit, check_size

MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_WORKBOOK_CELLS = 30_000_000  # up to a sheet's last cell: empty ones take memory too

_HIDDEN = re.compile(rb'<row r="(\d+)"[^>]* hidden="(?:1|true)"')
_FORMULA = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?!\s*<v>%b)'


def read_workbook(path: Path, reading: Reading) -> Cells:
    """Read one sheet, with the values that its formulas last had."""
    merges = path.suffix.lower() != ".ods"  # calamine cannot tell them there
    marks = _scan(path) if zipfile.is_zipfile(path) else {}
    with CalamineWorkbook.from_path(path) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if reading.sheet is not None:
            names = [find_name(reading.sheet, book.sheet_names, "sheet")]
        load = partial(book.get_sheet_by_name, load_merged_cells=merges)
        sheet = next((s for s in map(load, names) if min(s.height, s.width) > 1), None)
        sheet = sheet or load((names or book.sheet_names)[0])
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    grid = np.vectorize(_cell, otypes=[object])(np.array(rows, dtype=object, ndmin=2))
    hidden, uncalculated = marks.get(sheet.name, ([], []))
    for i, j in uncalculated:
        grid[i - 1 : i, j - 1 : j] = "#UNCALCULATED!"
    for (top, j), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        grid[top : bottom + 1, j : j + 1] = grid[top : top + 1, j : j + 1]  # a cell for each row

    head = grid[: HEAD_ROWS + (reading.header_row or 0)]
    header, start, notes = layout([list(map(spelt, row)) for row in head], reading)
    check_size(rows=len(grid), columns=len(header))
    table = pd.DataFrame(grid)[start:].dropna(how="all").infer_objects()
    hidden = table.index.intersection(hidden)
    if len(hidden) and reading.hidden_rows is None:
        raise InputError(
            f"Row {hidden[0] + 1} is hidden or filtered out ({len(hidden):,} in all). Say whether "
            "such rows count: --hidden-rows keep or --hidden-rows skip."
        )
    notes.insert(0, f"sheet {sheet.name!r}" + f" of {len(names)}" * (len(names) > 1))
    return Cells(header, table.drop(hidden) if reading.hidden_rows == "skip" else table, notes)


def _scan(path: Path) -> dict[str, tuple[list[int], list[tuple[int, int]]]]:
    """What calamine does not tell of each sheet: hidden rows, and formulas with no value."""
    from openpyxl.utils import coordinate_to_tuple

    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
        check_limit(size, MAX_WORKBOOK_BYTES, "bytes once unpacked")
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
            for corner in re.findall(r'dimension ref="\w+:(\w+)"', repr(xml[:4096])):
                cells, advice = prod(coordinate_to_tuple(corner)), " Delete stray cells."
                check_limit(cells, MAX_WORKBOOK_CELLS, f"cells in a sheet, up to {corner}", advice)
            marks[sheet.attrib["name"]] = (
                [int(row) - 1 for row in _HIDDEN.findall(xml)],
                [coordinate_to_tuple(cell.decode()) for cell in re.findall(_FORMULA % value, xml)],
            )
    return marks


def _cell(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return None if cell.value == "#N/A" else cell.value
    return cell.strip() or None if isinstance(cell, str) else cell

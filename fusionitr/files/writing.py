"""Writing results: whole or not at all, and never over the input."""

import gzip
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fusionitr.errors import InputError
from fusionitr.files.opening import Place
from fusionitr.inputs.limits import check_limit

_FORMULA = re.compile(r"'*\s*(?![-+][\d.,]+([eE][-+]?\d+)?$)[=+\-@]")
_SHEET_ROWS = 1_048_575


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> escape_formula("=1+1"), escape_formula("-0.5"), unescape_formula("'=1+1")
    ("'=1+1", '-0.5', '=1+1')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Undo :func:`escape_formula`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def check_output(path: Place, overwrite: bool = False, inputs: Iterable[Place] = ()) -> None:
    """Raise if the file may not be written. Call it before long work, to fail early."""
    path = Path(path)
    if path.exists():
        if any(Path(source).exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input of this command. Choose another output.")
        if not path.is_file():
            raise InputError(f"{path} is not a plain file. Choose another output.")
        if not overwrite:
            how = "Choose another output, or replace it with --force (overwrite=True in Python)."
            raise InputError(f"{path} already exists. {how}")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write in.")


def write_file(path: Place, data: bytes, overwrite: bool = False) -> None:
    """Write one file; if that fails part-way, what was there before is untouched."""
    write_folder(Path(path).parent, {Path(path).name: data}, overwrite)


def write_folder(folder: Place, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    """Write all of several files or none. Other files in the folder are left alone."""
    folder = target = Path(folder)
    for name in files:
        check_output(folder / name, overwrite)
    home = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    stage = home / f".fusionitr-{secrets.token_hex(6)}"  # on the same disk, so renames are atomic
    try:
        with ExitStack() as undo:
            stage.mkdir()
            for name, data in files.items():
                with open(stage / name, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            folder.mkdir(parents=True, exist_ok=True)
            for k, target in enumerate(folder / name for name in files):
                new, old = stage / target.name, stage / f".old-{k}"
                if existed := target.exists():
                    shutil.copymode(shutil.copy2(target, old), new)
                new.replace(target)
                undo.callback(partial(old.replace, target) if existed else target.unlink)
            undo.pop_all()
    except OSError as error:
        hint = " Close it if another program has it open." * isinstance(error, PermissionError)
        raise InputError(f"Cannot write {target}: {error.strerror or error}.{hint}") from None
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def write_table(table: pd.DataFrame, path: Place, overwrite: bool = False) -> None:
    """Write a table, without its index, in the format that the file's name gives."""
    write_file(path, table_bytes(table, Path(path).name), overwrite)


def table_bytes(table: pd.DataFrame, name: str = "table.csv") -> bytes:
    """A table as the contents of a CSV, TSV, gzipped, Excel or Parquet file of this name."""
    name = name.lower()
    if name.endswith(".gz"):
        return gzip.compress(table_bytes(table, name.removesuffix(".gz")), 6, mtime=0)
    if name.endswith((".xls", ".xlsb", ".xlsm", ".ods")):
        raise InputError(f"Cannot write {name}: the one workbook format written is .xlsx.")
    buffer = io.BytesIO()
    if name.endswith(".xlsx"):
        _write_workbook(_arrow(table, escape=False), buffer)
    elif name.endswith((".parquet", ".pq")):
        from pyarrow import parquet

        parquet.write_table(_arrow(table, escape=False), buffer)
    else:
        options = arrow_csv.WriteOptions(delimiter="\t" if name.endswith(".tsv") else ",")
        arrow_csv.write_csv(_arrow(table, escape=True), buffer, options)
    return buffer.getvalue()


def _arrow(table: pd.DataFrame, escape: bool) -> pa.Table:
    def text(value: Any) -> str:
        value = str(value)  # the reader drops one apostrophe before a formula, in any format
        return escape_formula(value) if escape or value.startswith("'") else value

    def column(values: pd.Series) -> pa.Array:
        if pd.api.types.is_numeric_dtype(values):
            return pa.array(values, from_pandas=True)
        codes, levels = pd.factorize(values)
        words = pa.array([text(level) for level in levels.tolist()], pa.string())
        return words.take(pa.array(codes, mask=codes < 0))

    return pa.table([column(values) for _, values in table.items()], list(map(text, table.columns)))


def _write_workbook(table: pa.Table, buffer: io.BytesIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    check_limit(len(table), _SHEET_ROWS, "rows for one sheet", " Write a CSV.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not (isinstance(value, str) or (isinstance(value, int) and abs(value) >= 10**15)):
            return value  # a spreadsheet keeps 15 digits of a number
        if ILLEGAL_CHARACTERS_RE.search(str(value)):
            raise InputError(f"A workbook cannot hold the text {value!r}. Write a CSV.")
        as_text = WriteOnlyCell(sheet, str(value))
        as_text.data_type = "s"  # else openpyxl stores "=1+1" as a formula
        return as_text

    columns = [list(map(cell, column.to_pylist())) for column in table.columns]
    for row in [list(map(cell, table.column_names)), *zip(*columns, strict=True)]:
        sheet.append(row)
    book.save(buffer)

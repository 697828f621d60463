"""Parquet, Stata, SPSS and SAS files, whose columns have one type each."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.errors import InputError
from fusionitr.files.cells import Cells, Reading, check_bytes
from fusionitr.files.column import Column
from fusionitr.files.numbers import blanked
from fusionitr.inputs.limits import check_size

_NO_ANSWER = re.compile(r"(?i)missing|unknown|refus|n.t know|^not? (answer|appl|done|recorded)")


def read_parquet(path: Path, reading: Reading) -> Cells:
    """Read a Parquet file, with the index of the data frame that it was."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        check_size(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_bytes(sum(group.total_byte_size for group in groups))
        table = file.read()
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and (index["name"] or index["start"] or index["step"] != 1):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == len(table) and index["name"] not in table.column_names:
                table = table.add_column(0, str(index["name"] or ""), pa.array(values))
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    columns = [_column(column.combine_chunks()) for column in table.columns]
    return Cells(header, columns, np.arange(len(table)) + 1, ["Parquet"])


def read_statistical(path: Path, reading: Reading) -> Cells:
    """Read a Stata, SPSS or SAS file. Its declared missing codes are missing values."""
    import pyreadstat

    kind = path.suffix.lower()[1:].replace("zsav", "sav").replace("xpt", "xport")
    read = getattr(pyreadstat, f"read_{kind}")
    try:
        about = read(path, metadataonly=True, encoding=reading.encoding)[1]
        check_size(rows=about.number_rows or 0, columns=about.number_columns)
        table, about = read(path, encoding=reading.encoding)
        for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
            if kind in ("sas7bdat", "xport") and catalog.exists():
                about.value_labels |= pyreadstat.read_sas7bcat(catalog)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"It cannot be read as a {path.suffix} file ({error}).") from None
    columns = []
    for name, values in table.items():
        labels = about.value_labels.get(about.variable_to_label.get(name), {})
        single = about.readstat_variable_types[name] == "float" and values.dtype == float
        column = _column(pa.array(values.astype("float32") if single else values, from_pandas=True))
        if labels:
            text = pa.array(values.map(labels.get), pa.string(), from_pandas=True)
            silent = values.isin([v for v, word in labels.items() if _NO_ANSWER.search(word)])
            typed = None if column.typed is None else blanked(column.typed, silent.to_numpy())
            column = Column(pc.coalesce(text, column.text), typed)
        columns.append(column)
    return Cells(list(table), columns, np.arange(len(table)) + 1, [f"a {path.suffix} file"])


def _column(cells: pa.Array) -> Column:
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    kind, no_text = cells.type, pa.nulls(len(cells), pa.string())
    if pa.types.is_decimal(kind):  # Python's floats are the nearest ones; Arrow's need not be
        number: Any = int if kind.scale == 0 and kind.precision < 19 else float
        cells = pa.array([None if cell is None else number(cell) for cell in cells.to_pylist()])
    if pa.types.is_integer(cells.type):
        return Column(no_text, cells)
    if pa.types.is_floating(cells.type):
        return Column(no_text, blanked(cells, np.isnan(np.asarray(cells))))
    if kind in (pa.string(), pa.large_string()) or pa.types.is_temporal(kind):
        return Column(cells.cast(pa.string()))
    return Column(pa.array([None if c is None else _word(c) for c in cells.to_pylist()], "string"))


def _word(cell: Any) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)

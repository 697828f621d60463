"""Parquet, Stata, SPSS and SAS files, whose columns have one type each."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fusionitr.files.cells import Cells, Reading
from fusionitr.files.column import TEXT, Labelled
from fusionitr.inputs.limits import MAX_BYTES, check_limit, check_size

_NO_ANSWER = re.compile(r"(?i)missing|unknown|refus|n.t know|^not? (answer|appl|done|recorded)")


def read_parquet(path: Path, reading: Reading) -> Cells:
    """Read a Parquet file, with the index of the data frame that it was."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        check_size(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_limit(sum(g.total_byte_size for g in groups), MAX_BYTES, "bytes once unpacked")
        table = file.read()
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and (index["name"] or index["start"] or index["step"] != 1):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == len(table) and index["name"] not in table.column_names:
                table = table.add_column(0, str(index["name"] or ""), pa.array(values))
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return Cells(header, pd.concat(map(_column, table.columns), axis=1), ["Parquet"])


def read_statistical(path: Path, reading: Reading) -> Cells:
    """Read a Stata, SPSS or SAS file. Its declared missing codes are missing values."""
    import pyreadstat

    kind = path.suffix.lower()[1:].replace("zsav", "sav").replace("xpt", "xport")
    read = getattr(pyreadstat, f"read_{kind}")
    about = read(path, metadataonly=True, encoding=reading.encoding)[1]
    check_size(rows=about.number_rows or 0, columns=about.number_columns)
    table, about = read(path, encoding=reading.encoding)
    for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
        if kind in ("sas7bdat", "xport") and catalog.exists():
            about.value_labels |= pyreadstat.read_sas7bcat(catalog)[1].value_labels
    for name, values in table.items():
        if labels := about.value_labels.get(about.variable_to_label.get(name)):
            cells = {value: _labelled(value, labels.get(value)) for value in values.unique()}
            table[name] = values.map(cells)
        elif about.readstat_variable_types[name] == "float" and values.dtype == float:
            table[name] = values.astype("float32")
    return Cells(list(table), table, [f"a {path.suffix} file"])


def _labelled(value: Any, label: str | None) -> Any:
    if label is None:
        return value
    return label if isinstance(value, str) or _NO_ANSWER.search(label) else Labelled(value, label)


def _column(cells: pa.ChunkedArray) -> pd.Series:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if pa.types.is_integer(kind):
        return pd.Series(cells.cast(kind), dtype=pd.ArrowDtype(kind))
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or kind == pa.bool_():
        return cells.cast(kind).to_pandas()
    with suppress(pa.ArrowException):  # Arrow cannot spell a UUID or a list
        return pd.Series(cells.cast(pa.string()), dtype=TEXT)
    return pd.Series(cells.to_pylist(), dtype=object).map(str, na_action="ignore")

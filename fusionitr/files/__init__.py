"""Files: the one reader of tables, writers that never leave half a file, and saved rules."""

from fusionitr.files.cells import Reading
from fusionitr.files.table import TableFile, open_table, read_table
from fusionitr.files.writing import check_output, table_bytes, write_file, write_folder, write_table

__all__ = [
    "Reading",
    "TableFile",
    "check_output",
    "open_table",
    "read_table",
    "table_bytes",
    "write_file",
    "write_folder",
    "write_table",
]

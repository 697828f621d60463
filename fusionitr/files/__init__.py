"""Files: the one reader of tables, writers that never leave half a file, and saved rules."""

from fusionitr.files.cells import Reading
from fusionitr.files.rules import load_rule, save_rule
from fusionitr.files.table import TableFile, open_table, read_table
from fusionitr.files.writing import check_output, table_bytes, write_file, write_folder, write_table

__all__ = [
    "Reading",
    "TableFile",
    "check_output",
    "load_rule",
    "open_table",
    "read_table",
    "save_rule",
    "table_bytes",
    "write_file",
    "write_folder",
    "write_table",
]

"""Size limits, checked before memory is taken."""

from fusionitr.errors import InputError

MAX_ROWS = 20_000_000
MAX_ARMS = 1_000
MAX_COLUMNS = 5_000
MAX_ENTRIES = 500_000_000
"""The most numbers in any one array: 4 GB."""
MAX_BYTES = 4_000_000_000
"""Of a file, once unpacked."""


def check_limit(size: int, limit: int, what: str, advice: str = "") -> None:
    """Refuse more than ``limit`` of ``what``."""
    if size > limit:
        raise InputError(f"There are {size:,} {what}; the limit is {limit:,}.{advice}")


def check_size(rows: int = 0, arms: int = 0, columns: int = 0) -> None:
    """Refuse a table with too many rows, arms, columns or cells."""
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(arms, MAX_ARMS, "arms")
    check_limit(columns, MAX_COLUMNS, "columns")
    check_entries(rows * columns, f"A table of {rows:,} rows and {columns:,} columns")


def check_entries(entries: int, what: str) -> None:
    """Refuse to build an array of more than ``MAX_ENTRIES`` numbers."""
    if entries > MAX_ENTRIES:
        raise InputError(f"{what} would hold {entries:,} numbers; the limit is {MAX_ENTRIES:,}.")

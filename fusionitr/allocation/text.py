"""Results as plain text."""

from typing import Any

import pandas as pd


def table_lines(title: str, table: pd.DataFrame) -> list[str]:
    """A title, the table with "-" for what is not known yet, and an empty line."""
    if table.empty:
        return []
    columns = [[str(name), *map(_word, values.tolist())] for name, values in table.items()]
    for column, kind in zip(columns, table.dtypes, strict=True):
        align, width = str.rjust if kind.kind in "if" else str.ljust, max(map(len, column))
        column[:] = [align(word, width) for word in column]
    return [title, *("  ".join(["", *row]).rstrip() for row in zip(*columns, strict=True)), ""]


def group_lines(groups: dict[Any, list[Any]] | None) -> list[str]:
    """The arms of each group."""
    lines = [f"  {name}: {', '.join(map(_word, arms))}" for name, arms in (groups or {}).items()]
    return ["Groups", *lines, ""] if lines else []


def _word(value: Any) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}" if 0.1 <= abs(value) < 1e12 or not value else f"{value:#.3g}"
    return " ".join(str(value).split())

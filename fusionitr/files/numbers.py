"""Numbers written with a decimal point or a decimal comma, and telling which it is."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.files.cells import MISSING_NUMBER, blanked

_SPACES = " \u00a0\u202f'\u2019"
_EITHER = r"^[-+\x{2212}]?(\d{1,3}|[1-9]\d{0,2}[.,]\d{3})$"
_DECIMAL = re.compile(r"(-?\d*)(?:\.|,(?!\d{3}$))(?=\d)(\d*[1-9]|)0*")  # not 1,000
_SAMPLE = 1000


def _pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)"
    body = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
    return rf"(?i)^[-+\x{{2212}}]?({body}|inf|infinity)$"


def is_number(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Which cells are numbers under this decimal mark, with thousands grouped or not."""
    return pc.match_substring_regex(text, _pattern(mark))


def without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with the usual words for a missing number made null."""
    return blanked(text, pc.is_in(pc.ascii_lower(text), pa.array(MISSING_NUMBER)))


def without_codes(values: pa.ChunkedArray, missing: list[str]) -> pa.ChunkedArray:
    """The numbers, with null for the user's codes. So -999 matches however it was written."""
    typed = [code.replace(",", ".") if _DECIMAL.fullmatch(code) else code for code in missing]
    codes = pd.to_numeric(pd.Series(typed), errors="coerce").dropna().tolist() if typed else []
    if not codes:
        return values
    absent = pc.is_in(values.cast(pa.float64(), safe=False), pa.array(codes, pa.float64()))
    return blanked(values, absent)


def spelled_twice(labels: list[str], whole_only: bool) -> tuple[str, str] | None:
    """Two labels that differ only in zeros after the decimal mark, or in the mark.

    >>> [spelled_twice(["1", "0.5", "0,50"], whole_only) for whole_only in (False, True)]
    [('0.5', '0,50'), None]
    """
    seen = {(label, ""): label for label in labels}
    for found in filter(None, map(_DECIMAL.fullmatch, labels)):
        first = seen.setdefault((found[1] or "0", found[2]), found[0])
        if first != found[0] and not (whole_only and found[2]):
            return first, found[0]
    return None


def parse(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray | None:
    """The cells as numbers under this decimal mark, or None if one of them is not a number.

    >>> parse(pa.chunked_array([["1.234,5", "-0,25", "NA"]]), ",").to_pylist()
    [1234.5, -0.25, None]
    """
    if not pc.all(is_number(without_missing(text[:_SAMPLE]), mark), min_count=0).as_py():
        return None
    if mark == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        try:  # most columns need nothing more
            plain = text if mark == "." else pc.replace_substring(text, ",", ".")
            return plain.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    text = without_missing(text)
    if not pc.all(is_number(text, mark), min_count=0).as_py():
        return None
    text = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{_SPACES}]", "")
    text = pc.replace_substring(pc.replace_substring(text, "\u2212", "-"), ",", ".")
    return text.cast(pa.float64())


def ambiguous_cell(text: pa.ChunkedArray) -> str | None:
    """A cell such as 1,234, if nothing else in its column shows what the mark means.

    >>> [ambiguous_cell(pa.chunked_array([["1,234", other]])) for other in ("7", "0,5")]
    ['1,234', None]
    """
    for part in (text[:_SAMPLE], text):
        if not any(pc.any(pc.match_substring(part, mark)).as_py() for mark in ".,"):
            marked = part[:0]
            continue
        marked = part.filter(pc.match_substring_regex(part, r"\d[.,]|[.,]\d"))
        if not pc.all(pc.match_substring_regex(marked, _EITHER), min_count=0).as_py():
            return None
    return marked[0].as_py() if len(marked) else None


def shown_marks(text: pa.ChunkedArray) -> set[str]:
    """The decimal mark that the top of this column proves, if it proves one."""
    top = without_missing(text[:_SAMPLE])
    fits = {mark for mark in ".," if pc.all(is_number(top, mark)).as_py()}
    return fits if len(fits) == 1 else set()


def has_unit(cell: str) -> bool:
    """Whether the cell is a number with something attached, as in 12 kg, $5, <0.1 or (3)."""
    return bool(re.fullmatch(r"(?![\d.]+$)[^\w]{0,3}\d[\d.,\s]*[^\d]{0,8}", cell))

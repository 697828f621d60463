"""Numbers as people write them, and what only looks like a number."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.inputs.arrays import Bools, Floats

MISSING_NUMBER = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "?")
"""Among numbers, these mean a missing value, in any letter case. Among labels they are labels."""

SAMPLE = 1000
OTHER_MARK = {".": ",", ",": "."}
QUANTITY = re.compile(r"\W{0,3}\d[\d.,\s]*\D{0,8}")  # such as 12 kg, $5, <0.1 or (3)
_DECIMAL = re.compile(r"(-?\d*)(?:\.|,(?!\d{3}$))(?=\d)(\d*[1-9]|)0*")  # not 1,000
_CODE = re.compile(r"-?(9{2,}[78]?(\.9+)?|888+|777+)|-(9[78]?|88|77)")


def parse(text: pa.Array, mark: str) -> tuple[Floats, Bools]:
    """The cells as numbers under this decimal mark, and which are neither a number nor missing.

    >>> [part.tolist() for part in parse(pa.array(["1.234,5", " -0,25", "NA", "1.5"]), ",")]
    [[1234.5, -0.25, nan, nan], [False, False, False, True]]
    """
    for tidy in (lambda cells: cells, _without_missing):
        with suppress(pa.ArrowInvalid):  # most columns need nothing more
            _cast(tidy(text[:SAMPLE]), mark)
            return _cast(tidy(text), mark), np.zeros(len(text), dtype=bool)
    coded = text.dictionary_encode(null_encoding="encode")
    cells = _without_missing(pc.utf8_trim_whitespace(coded.dictionary))
    truth = pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"]))
    cells = truth.cast(pa.string()) if truth.null_count == cells.null_count else cells
    grouping = f"[{OTHER_MARK[mark]} \u00a0\u202f'\u2019]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)"
    # Percentages are fractions, as in a workbook. Beside plain numbers they are ambiguous.
    end = "[ \u00a0\u202f]?%" if pc.all(pc.ends_with(cells, "%")).as_py() else r"(e[-+]?\d+)?"
    number = f"^[-+\u2212]?(({whole}([{mark}]\\d*)?|[{mark}]\\d+){end}|inf|infinity)$"
    fits = pc.match_substring_regex(cells, number, ignore_case=True)
    cells = blanked(cells, pc.invert(fits))
    for old, new in {grouping: "", "\u2212": "-", "%": "e-2"}.items():
        cells = pc.replace_substring_regex(cells, old, new)
    places = coded.indices.to_numpy()
    return _cast(cells, mark)[places], ~np.asarray(fits.fill_null(True))[places]


def _cast(text: pa.Array, mark: str) -> Floats:
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _without_missing(text: pa.Array) -> pa.Array:
    return blanked(text, pc.is_in(pc.ascii_lower(text), pa.array(MISSING_NUMBER)))


def blanked(cells: pa.Array, where: pa.Array | Bools) -> pa.Array:
    """The cells, with nulls in the marked places."""
    # Not a null scalar: given one, some versions of Arrow corrupt a slice of text.
    return pc.if_else(where, pa.nulls(len(cells), cells.type), cells)


def are_ticks(cells: list[str]) -> bool:
    """Whether the cells list ticked boxes in order, as 2 and 1,3 do."""
    boxes = (cell.split(",") for cell in cells if cell.lower() not in MISSING_NUMBER)
    return any("," in cell for cell in cells) and all(
        all(re.fullmatch(r"[1-9][0-9]?", box) for box in row) and row == sorted({*row}, key=int)
        for row in boxes
    )


def spelled_twice(labels: list[str], whole_only: bool) -> tuple[str, str] | None:
    """Two labels that differ only in the decimal mark or in zeros after it, as 0.5 and 0,50 do."""
    seen = {(label, ""): label for label in labels}
    for found in filter(None, map(_DECIMAL.fullmatch, labels)):
        first = seen.setdefault((found[1] or "0", found[2]), found[0])
        if first != found[0] and not (whole_only and found[2]):
            return first, found[0]
    return None


def missing_code(values: Floats) -> float | None:
    """A value so far from all the rest that it must stand for a missing one.

    A customary code, such as -99 or 9999, is suspect even once. Any other value must be whole,
    be repeated, and lie ten times the others' range away, which skewed data seldom do.

    >>> [missing_code(np.array([3.0, 7, 12, odd])) for odd in (-999, 2500)]
    [-999.0, None]
    """
    found, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    ends = {*found[:3].tolist(), *found[-3:].tolist()}
    codes = sorted(
        value for value in ends if _CODE.fullmatch(f"{value:.{7 if value % 1 else 16}g}")
    )
    rest = np.setdiff1d(found, codes, assume_unique=True)
    low, middle, high = rest[[0, len(rest) // 2, -1]] if len(rest) else (-100, 0, 100)
    for code in codes:
        edge = high if code > middle else low
        reach = max(abs(edge), 2 * abs(edge - middle)) * (1 if abs(code) < 100 else 1 / 4)
        alone_negative = code < 0 <= low and (code < -9 or len(rest) > 10)
        if alone_negative or not low - reach <= code <= high + reach:
            return code
    for end, others in ((0, found[1:]), (-1, found[:-1])) if len(found) > 10 else ():
        far = abs(found[end] - others[end]) > 10 * (others[-1] - others[0])
        if far and counts[end] > 1 and found[end].is_integer():
            return float(found[end])
    return None

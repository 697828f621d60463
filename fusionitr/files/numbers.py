"""Numbers as people write them, and what only looks like a number."""

import re

import numpy as np

from fusionitr.inputs.arrays import Floats

MISSING_NUMBER = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "?")
"""Among numbers, these mean a missing value, in any letter case. Among labels they are labels."""

QUANTITY = re.compile(r"\W{0,3}\d[\d.,\s]*\D{0,8}")  # such as 12 kg, $5, <0.1 or (3)
_NUMBER = re.compile(r"[-+]?((?=\.?\d)(\d*|[1-9]\d?\d?(_\d{3})+)(\.\d*)?(e[-+]?\d+)?|inf(inity)?)")
_AS_PYTHON = {  # an underscore is no part of a number in a file
    mark: str.maketrans(f"_\u2212{mark}{other} \xa0\u202f'\u2019", "x-.______")
    for mark, other in (".,", ",.")
}
_CODE = re.compile(r"-?(9{2,}[78]?(\.9+)?|888+|777+)|-(9[78]?|88|77)")


def number(cell: str, mark: str) -> float | None:
    """What a cell spells under this decimal mark: NaN if it is missing, and None if no number.

    >>> [number(cell, ",") for cell in ("1.234,5", "-0,25", "NA", "1.5")]
    [1234.5, -0.25, nan, None]
    """
    if (cell := cell.strip().lower()) in MISSING_NUMBER:
        return np.nan
    cell = cell.translate(_AS_PYTHON[mark])
    return float(cell) if _NUMBER.fullmatch(cell) else None


def any_number(cell: str) -> float | None:
    """The number under a decimal point, or else a decimal comma."""
    return point if (point := number(cell, ".")) is not None else number(cell, ",")


def is_word(cell: str) -> bool:
    """Whether the cell is neither empty, nor a number, nor a missing one."""
    return any_number(cell.rstrip("% ")) is None


def is_number(cell: str) -> bool:
    """Whether it is one under either decimal mark, and is not missing."""
    return not is_word(cell) and cell.strip().lower() not in MISSING_NUMBER


def plainly(cells: list[str]) -> list[str]:
    """Truth values as 1 and 0, or percentages as fractions, if no cell is of another kind."""
    given = {cell.lower() for cell in cells}.difference(MISSING_NUMBER)
    if given <= {"true", "false"}:
        return [{"true": "1", "false": "0"}.get(cell.lower(), "") for cell in cells]
    if all(cell.endswith("%") for cell in given):
        return [re.sub(r"\s?%", "e-2", cell) for cell in cells]
    return cells


def shown(value: float) -> str:
    """Every digit of a whole number, and of another those that a float32 holds."""
    return f"{value:.{7 if value % 1 else 16}g}"


def missing_code(values: Floats) -> float | None:
    """A value so far from all the rest that it must stand for a missing one.

    A customary code, such as -99 or 9999, is suspect even once. Any other value must be whole,
    be repeated, and lie ten times the others' range away, which skewed data seldom do.

    >>> [missing_code(np.array([3.0, 7, 12, odd])) for odd in (-999, 2500)]
    [-999.0, None]
    """
    found, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    ends = {*found[:3].tolist(), *found[-3:].tolist()}
    codes = sorted(value for value in ends if _CODE.fullmatch(shown(value)))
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

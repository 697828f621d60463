"""A column as the file holds it: a series of Arrow text, of numbers, or of mixed objects."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.files.numbers import MISSING_NUMBER, QUANTITY, any_number, is_word, number, plainly
from fusionitr.files.writing import unescape_formula
from fusionitr.inputs.arrays import Bools, Floats, Ints

SAMPLE = 1000
TEXT = pd.ArrowDtype(pa.string())


@dataclass(frozen=True)
class Labelled:
    """A number with a value label."""

    value: float
    label: str

    def __float__(self) -> float:
        return float(self.value)


def spelt(cell: Any) -> str:
    """A cell as text, without what cannot be seen or was added to keep it text."""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    text = unicodedata.normalize("NFC", "" if cell is None else str(getattr(cell, "label", cell)))
    return unescape_formula(text.strip().strip(" \0\u200b\ufeff"))


def as_labels(cells: pd.Series) -> tuple[list[str], Ints]:
    """The distinct cells as text, and each row's place among them; -1 if it is empty."""
    places, found = cells.factorize()
    if cells.dtype == TEXT and not found.str.contains("^$|^[ ']| $|[^ -~]").any():
        return found.to_numpy().tolist(), places  # plain ASCII needs no cleaning
    merged, levels = pd.factorize(np.array([*(spelt(cell) or None for cell in found.array), None]))
    return levels.tolist(), merged[places]


def as_numbers(cells: pd.Series, mark: str) -> tuple[Floats, Bools]:
    """The values under this decimal mark, and which cells are neither a number nor missing."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, copy=True, na_value=np.nan), np.zeros(len(cells), dtype=bool)
    for tidy in (pa.array, _without_gaps) if cells.dtype == TEXT else ():
        with suppress(pa.ArrowInvalid):  # most columns need nothing more
            _cast(tidy(cells[:SAMPLE]), mark)  # Arrow is slow to fail
            return _cast(tidy(cells), mark), np.zeros(len(cells), dtype=bool)
    places, found = cells.factorize()
    words = zip(found, plainly(list(map(spelt, found))), strict=True)  # only text is parsed
    read: Any = [cell if hasattr(cell, "__float__") else number(word, mark) for cell, word in words]
    read.append(np.nan)
    return np.array(read, dtype=float)[places], np.equal(read, np.array(None))[places]


def _cast(text: pa.Array, mark: str) -> Floats:
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    return np.require(text.cast(pa.float64()), requirements="W")


def _without_gaps(cells: pd.Series) -> pa.Array:
    text = pc.ascii_trim_whitespace(pa.array(cells))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_NUMBER)), "nan", text)


def is_empty(cells: pd.Series) -> Bools:
    """For each row."""
    blank = cells.str.isspace().fillna(True) if cells.dtype == TEXT else cells.isna()
    return np.asarray(blank, dtype=bool)


def may_hold(cells: pd.Series, characters: str) -> bool:
    """A look at the text's memory, which is far quicker than one at its cells."""
    if cells.dtype != TEXT:
        return cells.dtype.kind == "O" and not set(characters).isdisjoint("".join(map(str, cells)))
    blocks = (bytes(part.buffers()[2] or b"") for part in cells.array.__arrow_array__().chunks)
    return any(character in block for block in blocks for character in characters.encode())


def shows(cells: pd.Series, mark: str) -> bool:
    """Whether this decimal mark leaves far fewer cells unread than the other."""
    unread = {either: as_numbers(cells, either)[1].sum() for either in ".,"}
    return bool(2 * unread.pop(mark) < max(unread.values()))


def are_words(cells: pd.Series) -> bool:
    """Whether the column starts with so many words, as identifiers do, that it needs no parsing."""
    top = cells.array[:SAMPLE].dropna().unique()[:50]
    return len(top) == 50 and all(is_word(c) and not QUANTITY.fullmatch(c) for c in map(spelt, top))


def has_ticks(cells: pd.Series) -> bool:
    """Whether the cells list ticked boxes in order, as 2 and 1,3 do."""
    levels = as_labels(cells)[0] if may_hold(cells, ",") else []
    boxes = (cell.split(",") for cell in levels if cell.lower() not in MISSING_NUMBER)
    return any("," in cell for cell in levels) and all(
        all(re.fullmatch(r"[1-9][0-9]?", box) for box in row) and row == sorted({*row}, key=int)
        for row in boxes
    )


def has_value_labels(cells: pd.Series) -> bool:
    """Whether the file has a label for every one of the numbers."""
    return cells.dtype.kind == "O" and {*map(type, cells.dropna())} - {str} == {Labelled}


def has_codes(cells: pd.Series, values: Floats) -> bool:
    """Whether, as floats, whole numbers would lose leading zeros or last digits."""
    if np.nan_to_num(np.modf(values[:SAMPLE])[0]).any():
        return False
    suspect = cells.dtype.kind == "O" or (np.abs(values) >= 2**53).any()
    if cells.dtype == TEXT and not suspect:
        text = pa.array(cells)
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
        suspect = pc.any(padded).as_py()
    return bool(suspect) and any(re.fullmatch(r"0\d+|-?\d{16,}", c) for c in as_labels(cells)[0])


def without(cells: pd.Series, missing: list[str], mark: str) -> pd.Series:
    """The column, less the user's codes for a missing value, however a number is written."""
    codes = np.array([*map(any_number, missing), *(number(code, mark) for code in missing)], float)
    values = np.full(len(cells), np.nan) if are_words(cells) else as_numbers(cells, mark)[0]
    gone = np.isin(values, codes.astype(np.float32) if cells.dtype == np.float32 else codes)
    words = np.isnan(values) | (cells.dtype.kind == "O")
    levels, places = as_labels(cells[words])
    listed = [c in missing or (not c[0].isalpha() and any_number(c) in codes) for c in levels]
    gone[words] |= np.array([*listed, False])[places]
    return cells[~gone].reindex(cells.index)

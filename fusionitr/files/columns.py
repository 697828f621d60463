"""Tidying one column of cells, before it is read as numbers or as labels."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.files import numbers
from fusionitr.files.cells import blanked
from fusionitr.files.writing import unescape_formula

_INVISIBLE = " \0\u200b\ufeff"


def clean(text: str) -> str:
    """A label or a name, without what cannot be seen or was added to keep it text."""
    return unescape_formula(unicodedata.normalize("NFC", text).strip(_INVISIBLE))


def levels_of(cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct cells as text, and each row's place among them; -1 if it is empty."""
    if pa.types.is_floating(cells.type):
        cells = blanked(cells, pc.is_nan(cells))
    coded = cells.combine_chunks().dictionary_encode()
    levels = [
        clean(level) if isinstance(level, str) else repr(level).removesuffix(".0")
        for level in coded.dictionary.to_pylist()
    ]
    return levels, coded.indices.fill_null(-1).to_numpy()


def tidy(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces around it, and null for what is empty."""
    if not pa.types.is_string(column.type):
        return column
    column = pc.utf8_trim_whitespace(column) if _may_have_spaces(column) else column
    empty = pc.equal(column, "")
    return blanked(column, empty) if pc.any(empty).as_py() else column


def without(column: pa.ChunkedArray, missing: list[str]) -> pa.ChunkedArray:
    """The column, with null for what is declared missing."""
    if missing and pa.types.is_string(column.type):
        return blanked(column, pc.is_in(column, pa.array(missing)))
    return numbers.without_codes(column, missing)


def _may_have_spaces(text: pa.ChunkedArray) -> bool:
    """Whether any byte is a space, a control or beyond ASCII; far quicker than trimming."""
    parts = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in text.chunks)
    return any(part.min(initial=127) <= ord(" ") for part in parts)


def truth_values(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """TRUE and FALSE as 1 and 0, or None if a cell is neither."""
    words = pc.ascii_lower(numbers.without_missing(text))
    truth = pc.index_in(words, pa.array(["false", "true"]))
    return truth if truth.null_count == words.null_count else None

"""One column of cells, which can be read as numbers or as labels."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusionitr.files import numbers
from fusionitr.files.numbers import OTHER_MARK, SAMPLE, blanked
from fusionitr.files.writing import unescape_formula
from fusionitr.inputs.arrays import Bools, Floats, Ints


def clean(text: str) -> str:
    """A label or a name, without what cannot be seen or was added to keep it text."""
    return unescape_formula(unicodedata.normalize("NFC", text).strip().strip(" \0\u200b\ufeff"))


@dataclass(frozen=True)
class Column:
    """The cells that are text, and those that the file holds as numbers, which are never parsed.

    Each is null elsewhere. A number with a value label is both.
    """

    text: pa.Array
    typed: pa.Array | None = None

    def __getitem__(self, rows: slice | Ints) -> "Column":
        parts = (part for part in (self.text, self.typed) if part is not None)
        return Column(*(p[rows] if isinstance(rows, slice) else p.take(rows) for p in parts))

    def is_empty(self) -> Bools:
        """For each row."""
        blank = np.asarray(pc.equal(pc.utf8_trim_whitespace(self.text), "").fill_null(True))
        return blank if self.typed is None else blank & np.asarray(self.typed.is_null())

    def may_hold(self, characters: str) -> bool:
        """A look at the text's memory, which is far quicker than one at its cells."""
        memory = bytes(self.text.buffers()[2] or b"")
        return any(character in memory for character in characters.encode())

    @cached_property
    def labels(self) -> tuple[list[str], Ints]:
        """The distinct cells as text, and each row's place among them; -1 if it is empty."""
        text = self.text
        if self.typed is not None:
            coded = self.typed.dictionary_encode()
            spelt = [str(value).removesuffix(".0") for value in coded.dictionary.to_numpy()]
            text = pc.coalesce(text, pa.array(spelt, pa.string()).take(coded.indices))
        coded, place = text.dictionary_encode(), {"": -1}
        cells = coded.dictionary.to_numpy(zero_copy_only=False).tolist()
        indices = coded.indices.fill_null(-1).to_numpy()
        if pc.all(pc.match_substring_regex(coded.dictionary, "^[!-&(-~]([ -~]*[!-~])?$")).as_py():
            return cells, indices  # plain ASCII needs no cleaning
        places = np.array([place.setdefault(clean(cell), len(place) - 1) for cell in [*cells, ""]])
        return list(place)[1:], places[indices]

    def numbers(self, mark: str) -> tuple[Floats, Bools]:
        """The values under this decimal mark, and which cells are neither a number nor missing."""
        values, odd = numbers.parse(self.text, mark)
        if self.typed is None or self.typed.null_count == len(self.typed):
            return values, odd
        typed = np.asarray(self.typed, dtype=float)
        odd |= np.asarray(pc.ends_with(self.text, "%").fill_null(False))
        return np.where(np.isnan(typed), values, typed), odd & np.isnan(typed)

    def shows(self, mark: str) -> bool:
        """Whether the top of the column is numbers under this decimal mark, and not the other."""
        top = Column(self.text[:SAMPLE])
        fits = self.may_hold(".,") and not top.numbers(mark)[1].any() and not top.has_ticks()
        return fits and bool(top.numbers(OTHER_MARK[mark])[1].any())

    def has_ticks(self) -> bool:
        """Whether the cells are lists such as 1,3."""
        return self.may_hold(",") and numbers.are_ticks(self.labels[0])

    def has_value_labels(self) -> bool:
        """Whether the file has a label for every one of the numbers."""
        labels = self.text[:0] if self.typed is None else self.text.filter(self.typed.is_valid())
        return len(labels) > 0 and labels.null_count == 0

    def has_codes(self, values: Floats) -> bool:
        """Whether, as floats, whole numbers would lose leading zeros or last digits."""
        if (np.modf(np.abs(values[:SAMPLE]))[0] > 0).any():
            return False
        long = np.abs(values) >= 2**53
        if self.typed is not None and pa.types.is_integer(self.typed.type):
            return bool(long.any())
        padded = pc.and_(pc.starts_with(self.text, "0"), pc.greater(pc.binary_length(self.text), 1))
        text = self.text.filter(pc.or_(padded, long))
        return bool(pc.any(pc.match_substring_regex(text, r"^(0\d+|\d{16,})$")).as_py())

    def without(self, missing: list[str], mark: str) -> "Column":
        """The column, less the user's codes for a missing value, however a number is written."""

        def read(column: Column, mark: str) -> Floats:
            values, odd = column.numbers(mark)
            other = column.numbers(OTHER_MARK[mark])[0] if odd.any() else values
            return np.where(odd, other, values)

        codes = read(Column(pa.array(missing)), ".")
        gone = np.isin(read(self, mark), [*codes, *codes[codes % 1 > 0].astype(np.float32)])
        gone |= np.asarray(pc.is_in(pc.utf8_trim_whitespace(self.text), pa.array(missing)))
        return Column(*(blanked(p, gone) for p in (self.text, self.typed) if p is not None))

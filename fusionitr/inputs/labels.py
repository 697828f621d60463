"""Labels of arms, subjects and subpopulations, as sorted labels and integer codes."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.limits import check_size

_STRAY = re.compile(r"\.(?!\d)|[,;:]+$")
_NUMBER = re.compile(r"(-?)(?=[.,]?\d)(\d*)(?:(?:\.|,(?!\d{3}$))(\d+))?")  # not 1,000


def encode_labels(values: Any, name: str) -> tuple[list[Any], Ints]:
    """Return the sorted labels that occur, as plain Python values, and each row's position in them.

    >>> encode_labels(["b", "NA", "b"], "treatment")
    (['NA', 'b'], array([1, 0, 1]))
    """
    column = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if column.ndim != 1:
        raise InputError(f"{name} must be one label a row, but has shape {column.shape}.")
    codes, found = pd.factorize(column)
    if missing := int(np.count_nonzero(codes < 0)):
        raise InputError(f"{name} is missing in {missing} of {len(codes)} rows.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in found.tolist()]
    order = sorted(range(len(labels)), key=lambda i: (isinstance(labels[i], str), labels[i]))
    return [labels[i] for i in order], np.argsort(order)[codes]


def encode_treatment(values: Any, name: str = "treatment") -> tuple[list[Any], Ints]:
    """Encode the arms, refusing a column that does not look like a set of arms."""
    labels, codes = encode_labels(values, name)
    arms, rows = len(labels), len(codes)
    if arms < 2 or (rows >= 10 and arms > 0.8 * rows):
        raise InputError(
            f"Arms must be a few discrete values, at least two, but {name} has {arms:,} distinct "
            f"{'value' if arms == 1 else 'values'} in {rows:,} rows."
        )
    check_size(arms=arms)
    refuse_lookalikes(labels, name)
    return labels, codes


def refuse_lookalikes(labels: Iterable[Any], name: str, differ: Collection[str] = ()) -> None:
    """Raise if two labels are one word or one number, spelled in two ways.

    ``differ`` lists what does tell these labels apart: "case" (and spaces) for Aa and AA, "first
    zeros" for 007 and 7, "last zeros" for 3.1 and 3.10.
    """
    seen: dict[Any, Any] = {}
    for label in labels:
        if (twin := seen.setdefault(_meaning(label, differ), label)) is not label:
            raise InputError(
                f"{name} has the labels {twin!r} and {label!r}, which differ only in case, spaces, "
                "punctuation, zeros, width or type. Spell them alike if they are the same, and "
                "more distinctly if not."
            )


def _meaning(label: Any, differ: Collection[str]) -> Any:
    """What two spellings of a label have in common."""
    text = _STRAY.sub("", unicodedata.normalize("NFKC", str(label))).strip()
    if not (number := _NUMBER.fullmatch(text)):
        return text if "case" in differ else "".join(text.split()).casefold()
    sign, whole, fraction = number.groups("")
    if "first zeros" not in differ or not whole:
        whole = whole.lstrip("0") or "0"
    if "last zeros" not in differ or not fraction.strip("0"):
        fraction = fraction.rstrip("0")
    return sign, whole, fraction


def rows_by_arm(arm: Ints, n_arms: int) -> list[Ints]:
    """The positions of each arm's rows, in their order.

    >>> [rows.tolist() for rows in rows_by_arm(np.array([2, 0, 2]), 3)]
    [[1], [], [0, 2]]
    """
    order = np.argsort(arm.astype(np.min_scalar_type(n_arms)), kind="stable")
    ends = np.cumsum(np.bincount(arm, minlength=n_arms)).tolist()
    return [order[first:end] for first, end in zip([0, *ends], ends, strict=False)]

"""Finding a column or a sheet by the name that a person typed."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from fusionitr.errors import InputError
from fusionitr.inputs.covariates import listed


def matching_names(typed: str, names: Sequence[str]) -> list[str]:
    """The name itself if it is there, or else those that differ only in case and spacing.

    >>> matching_names("body_weight", ["Body Weight", "age"])
    ['Body Weight']
    """
    return [typed] if typed in names else [name for name in names if _key(name) == _key(typed)]


def find_name(typed: str, names: Sequence[str], kind: str = "column") -> str:
    """The one name that ``typed`` means, or an error that gives the nearest ones."""
    matches = matching_names(typed, names)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{typed!r} could be any of {listed(matches)}. Type it exactly.")
    keys = {_key(name): name for name in names}
    near = [keys[key] for key in difflib.get_close_matches(_key(typed), keys, cutoff=0.5)]
    hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"It has {listed(names)}."
    raise InputError(f"There is no {kind} {typed!r}. {hint}")


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()

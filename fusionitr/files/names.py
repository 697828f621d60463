"""Finding a column or a sheet by the name that a person typed."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from fusionitr.errors import InputError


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
        raise InputError(f"{typed!r} could be the {kind} {listed(matches, 'or')}. Type it exactly.")
    keys = {_key(name): name for name in names}
    near = [keys[key] for key in difflib.get_close_matches(_key(typed), keys, cutoff=0.5)]
    hint = f"Did you mean {listed(near, 'or')}?" if near else f"It has {listed(names, most=12)}."
    raise InputError(f"There is no {kind} {typed!r}. {hint}")


def listed(items: Sequence[object], conjunction: str = "and", most: int = 6) -> str:
    """A few items for a message.

    >>> listed(["a", "b", "c"]), listed([1, 2, 3], most=2)
    ("'a', 'b' and 'c'", '1, 2 and 1 more')
    """
    words = [repr(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()

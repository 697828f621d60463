"""The sets of arms that a plot draws one curve for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.positions import positions
from fusionitr.plots import style

MOST_SERIES = 6


@dataclass(frozen=True)
class Series:
    """Some arms, by their positions, with a name for the legend and a colour."""

    arms: Ints
    name: str
    colour: str


def series(model: Any, groups: Sequence[Sequence[Any]] | None = None) -> list[Series]:
    """These groups; by default a model's six largest, or its arms if they are all one group.

    The model's own groups have the colours of its dendrogram, unless there are too many for that.
    """
    if not hasattr(model, "arm_sizes_"):
        raise InputError(f"This plot needs a fitted SCAF, and got this {type(model).__name__}.")
    own, sizes = model.groups_, dict(model.arm_sizes_.items())
    if groups is None:
        sets = own if len(own) > 1 else [[arm] for arm in own[0]]
        largest = sorted(sets, key=lambda arms: -sum(map(sizes.__getitem__, arms)))
        groups = [arms for arms in sets if arms in largest[:MOST_SERIES]]
    groups = [list(arms) for arms in groups]
    if not groups or not all(groups):
        raise InputError("groups must be lists of arms, and none may be empty.")
    coloured = own if len(own) <= len(style.COLOURS) and all(g in own for g in groups) else groups
    return [
        Series(
            positions(arms, model.treatments_, "groups"),
            _name(arms, own),
            style.colour(coloured.index(arms)),
        )
        for arms in groups
    ]


def _name(arms: list[Any], own: list[list[Any]]) -> str:
    if len(arms) > 2 and arms in own:
        return f"Group {own.index(arms) + 1} ({len(arms)} arms)"
    more = f" and {len(arms) - 2} more" * (len(arms) > 2)
    return ", ".join(style.plain(arm, 28 // len(arms[:2])) for arm in arms[:2]) + more

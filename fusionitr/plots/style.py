"""What all plots share: colours, axes, and labels that stay text."""

import math
import re
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from fusionitr.errors import InputError

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#a3529b", "#b8860b"),
    *("#2a9fd6", "#7a4b2a", "#d6336c", "#5b6b00", "#5145cd"),
)
"""Dark enough for text on white; the first three are told apart under colour blindness."""

INK = "#222222"
FAINT = "#5f5f5f"
GREY = "#8a8a8a"
CHOSEN = "#c1121f"


def colour(index: int) -> str:
    """The colour of the group or series with this number."""
    return COLOURS[index % len(COLOURS)]


def group_colours(groups: Sequence[Sequence[Any]]) -> dict[Any, str]:
    """Each arm's colour."""
    colours = {arm: INK for group in groups for arm in group}
    return colours | {arm: colour(k) for k, group in enumerate(marked(groups)) for arm in group}


def marked(groups: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    """The groups to colour and frame. When there are more than colours, lone arms go without."""
    return [group for group in groups if len(group) > 1 or len(groups) <= len(COLOURS)]


def row_inches(count: int) -> float:
    """The height of one row in a plot that names this many arms, one below the other."""
    return 0.3 if count <= 10 else 0.23 if count <= 40 else 0.14


def lambda_axis(ax: Axes, lams: Sequence[float]) -> None:
    """Make the x axis show these lambdas: on a log scale, with room for 0, if they range widely."""
    positive = [lam for lam in lams if lam > 0] or [1.0]
    low, high = min(positive), max(positive)
    if high < 50 * low:
        ax.set_xlim(0, high * 1.05)
    else:
        beyond = (high / low) ** 0.04
        if min(lams) > 0:
            ax.set_xscale("log")
            ax.set_xlim(low / beyond, high * beyond)
        else:
            ax.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(low)), linscale=0.5)
            ax.set_xlim(0, high * beyond)
    ax.xaxis.set_major_formatter("{x:g}")  # powers of ten would be typeset, which is slow
    ax.set_xlabel("Penalty \u03bb")


def plain(label: Any, most: int = 48) -> str:
    r"""A user's label as matplotlib must be given it: one line, and never read as mathematics.

    Pass labels to ``legend`` explicitly, or one that starts with an underscore is left out.

    >>> print(plain("$5 to $10"))
    \$5 to \$10
    """
    text = re.sub(r"[\s\x00-\x1f]+", " ", str(label))
    if len(text) > most:  # long names tend to differ at their ends
        text = f"{text[: most // 2]}\u2026{text[1 - most // 2 :]}"
    return text.replace("$", r"\$")


def axes(ax: Axes | None = None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The given axes, or those of a new figure of this size in inches, in the common style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK)
    return ax


def name_rows(ax: Axes, labels: Sequence[Any], colours: Sequence[str]) -> float:
    """Write arms' names down the y axis, as large as they fit, and return that size."""
    points = min(10.0, 72 * ax.bbox.height / ax.figure.dpi / len(labels))
    ax.set_yticks(range(len(labels)), [plain(label) for label in labels], size=points)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    for text, shade in zip(ax.get_yticklabels(), colours, strict=True):
        text.set_color(shade)
    return points


def groups_at(count: int, lam: float) -> str:
    """The caption of a cut."""
    return f"{count} {'group' if count == 1 else 'groups'} at \u03bb = {lam:.3g}"


def fitted(source: Any, attribute: str, sign: str) -> Any:
    """A fitted model's attribute, or the source itself if it has the attribute ``sign``."""
    found = getattr(source, attribute, source)
    if not hasattr(found, sign):
        kind = type(source).__name__
        raise InputError(f"This plot needs a fitted SCAF or its {attribute}, and got this {kind}.")
    return found

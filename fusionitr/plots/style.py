"""What all plots share: colours, axes, and labels that stay text."""

import re
from typing import Any

from matplotlib.axes import Axes

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#a3529b", "#b8860b"),
    *("#2a9fd6", "#7a4b2a", "#d6336c", "#5b6b00", "#5145cd"),
)
"""Dark enough for text on white; the first three are told apart under colour blindness."""

INK = "#222222"
GREY = "#8a8a8a"
CHOSEN = "#c1121f"


def colour(index: int) -> str:
    """The colour of the group or series with this number."""
    return COLOURS[index % len(COLOURS)]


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

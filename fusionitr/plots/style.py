"""What all plots share: colours, axes, and labels that stay text."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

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
CAPTION: Any = {"color": CHOSEN, "size": 10, "loc": "left"}
MOST_PANELS = 6

_ISOLATED = ContextVar("isolated", default=False)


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


@contextmanager
def isolated() -> Iterator[None]:
    """Draw with matplotlib's defaults and without pyplot, so that no setting or backend can fail.

    The user's font families stay, since their labels may need them.
    """
    given = matplotlib.rcParams.find_all(r"^font\.")
    token = _ISOLATED.set(True)
    try:
        with matplotlib.rc_context():
            matplotlib.rcdefaults()
            matplotlib.rcParams.update({k: v for k, v in given.items() if isinstance(v, list)})
            yield
    finally:
        _ISOLATED.reset(token)


def figure(size: tuple[float, float]) -> Figure:
    """A new figure of this size in inches."""
    if _ISOLATED.get():
        return FigureCanvasAgg(Figure(size, layout="constrained")).figure
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def axes(ax: Axes | None = None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The given axes, or those of a new figure of this size in inches, in the common style."""
    ax = ax or figure(size).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK)
    return ax


def panels(count: int, ax: Any = None) -> list[Axes]:
    """The given axes, or this many in a new figure with room for a legend, in the common style."""
    if ax is None:
        width = 2 if count == 4 else min(count, 3)
        height = math.ceil(count / width)
        sheet = figure((2.3 * width + 3, 2.6 * height + 0.4))
        ax = [sheet.add_subplot(height, width, k + 1) for k in range(count)]
    if np.size(ax) < count:
        raise InputError(f"There are {count} panels to draw, but {np.size(ax)} axes.")
    return [axes(panel) for panel in np.ravel(ax)]


def legend(panel: Axes, keys: Sequence[Any], words: Sequence[str], outside: bool) -> None:
    """A legend in the panel, or beside all the panels of a figure that is our own."""
    owner: Any = panel.figure if outside else panel
    place = "outside right upper" if outside else "best"
    owner.legend(keys, words, loc=place, frameon=False, fontsize=9)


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

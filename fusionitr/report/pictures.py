"""The report's pictures. None of the user's matplotlib settings but the fonts reaches them."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from fusionitr import plots
from fusionitr.plots import style
from fusionitr.plots.dendrogram import fuses_arms
from fusionitr.plots.series import MOST_SERIES
from fusionitr.report.findings import Findings

# The browser sets the text, so it can be searched and may be in any script.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "fusionitr"}
_NO_GLYPH = "Glyph .* missing from"


@dataclass(frozen=True)
class Pictures:
    """Figures by name, each laid out once."""

    figures: dict[str, Any]

    @classmethod
    def of(cls, found: Findings) -> "Pictures":
        with _settings():
            figures: dict[str, Any] = {name: ax.figure for name, ax in _plots(found)}
            for figure in figures.values():
                figure.get_layout_engine().execute(figure)
                figure.set_layout_engine(None)
        return cls(figures)

    def addresses(self) -> dict[str, str]:
        """Each picture as the address of an image, which can run no script."""
        with _settings():
            saved = {
                name: _saved(figure, format="svg", metadata={"Date": None, "Creator": None})
                for name, figure in self.figures.items()
            }
        start = "data:image/svg+xml;base64,"
        return {name: start + base64.b64encode(svg).decode() for name, svg in saved.items()}

    def png(self) -> bytes:
        """The dendrogram, or the plot that takes its place, as a picture to paste elsewhere."""
        figure = self.figures.get("tree") or self.figures["complexity"]
        with _settings(), warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", _NO_GLYPH)
            picture = _saved(figure, format="png", dpi=150)
        if caught:  # matplotlib warns once for each letter that its font lacks
            warnings.warn(f"In dendrogram.png: {caught[0].message}", stacklevel=2)
        return picture


def _plots(found: Findings) -> Iterator[tuple[str, Axes]]:
    model, trial, groups = found.model, found.trial, found.leading(MOST_SERIES)
    if fuses_arms(model):
        yield "tree", plots.plot_dendrogram(model)
    else:
        yield "complexity", plots.plot_complexity(model)
    if model.together_ is not None:
        yield "together", plots.plot_stability(model)
    elif model.tuning_["score"].notna().any():
        yield "tuning", plots.plot_tuning(model)
    if found.stability is not None:
        yield "stability", plots.plot_stability(found.stability, model)
    if found.arm_comparison is not None:
        yield "forest", plots.plot_forest(found.arm_comparison, model.groups_)
    if model.modifiers_:
        yield "effects", plots.plot_effects(model, found.X, groups=groups, control=found.control)[0]
    if trial.event is not None:
        labels = np.fromiter(trial.treatments, dtype=object)[trial.arm]
        rows = (trial.y, labels, trial.event, found.weight)
        yield "survival", plots.plot_survival(model, *rows, groups=groups)


@contextmanager
def _settings() -> Iterator[None]:
    with style.isolated(), matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NO_GLYPH)
        yield


def _saved(figure: Any, **settings: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, **settings)
    return buffer.getvalue()

"""The report as one HTML page. The template escapes all text, and pictures are inert images."""

import base64
import io
import math
import warnings
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
from matplotlib import pyplot
from matplotlib.axes import Axes

from fusionitr.evaluation.results import METHODS
from fusionitr.plots import plot_dendrogram, plot_stability, plot_tuning, style
from fusionitr.report import text

if TYPE_CHECKING:
    from fusionitr.report.analysis import Report

# The browser sets the text, so it can be searched and may be in any script.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "fusionitr"}
_NO_GLYPH = "Glyph .* missing from"


def render(report: "Report") -> str:
    """Fill the template."""
    model = report.model
    with matplotlib.rc_context(_SVG), pyplot.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NO_GLYPH)
        pictures = {"tree": _svg(plot_dendrogram(model))}
        if model.tuning_["score"].notna().any():
            pictures["tuning"] = _svg(plot_tuning(model))
        if report.stability is not None:
            pictures["stability"] = _svg(plot_stability(report.stability, model))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(number=_number, percent=text.percent, count=text.count)
    leaders = [group[0] for group in model.groups_]
    rule = model.rule_.on_modifiers()
    return pages.get_template("report.html").render(
        report=report,
        model=model,
        text=text,
        pictures=pictures,
        methods=METHODS,
        colours=list(map(style.group_colours(model.groups_).get, leaders)),
        encoder=rule.encoder,
        coefficients=rule.coef[list(map(rule.treatments.index, leaders))],
    )


def dendrogram_png(model: Any) -> bytes:
    """The dendrogram as a picture to paste elsewhere."""
    with pyplot.ioff(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _NO_GLYPH)
        picture = _drawn(plot_dendrogram(model), format="png", dpi=150)
    if caught:  # matplotlib warns once for each letter that its font lacks
        warnings.warn(f"In dendrogram.png: {caught[0].message}", stacklevel=2)
    return picture


def _svg(ax: Axes) -> str:
    picture = _drawn(ax, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture).decode()}"


def _drawn(ax: Axes, **settings: Any) -> bytes:
    buffer = io.BytesIO()
    figure: Any = ax.figure
    figure.savefig(buffer, **settings)
    pyplot.close(figure)
    return buffer.getvalue()


def _number(value: float) -> str:
    if math.isnan(value):
        return ""
    shown = f"{value:z,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z.4g}"
    return shown.replace("-", "\u2212")

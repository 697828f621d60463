"""The dendrograms of a regime's stages, side by side."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.plots.dendrogram import plot_dendrogram
from fusionitr.plots.style import row_inches


def plot_regime(regime: Any, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw :func:`plot_dendrogram` for each stage of a fitted :class:`~fusionitr.Regime`.

    ``axes`` has one for each stage; by default they are in a new figure.
    """
    if not hasattr(regime, "models_"):
        raise InputError(f"This plot needs a fitted Regime, and got this {type(regime).__name__}.")
    models = regime.models_
    if axes is None:
        from matplotlib import pyplot

        arms = max(len(model.treatments_) for model in models)
        size = (5.5 * len(models), 1.9 + arms * row_inches(arms))
        figure = pyplot.figure(figsize=size, layout="constrained")
        axes = list(figure.subplots(1, len(models), squeeze=False)[0])
    if len(axes) != len(models):
        raise InputError(f"There are {len(axes)} axes for {len(models)} stages.")
    for number, (model, ax) in enumerate(zip(models, axes, strict=True), 1):
        plot_dendrogram(model, ax=ax)
        ax.set_title(f"Stage {number}", loc="right", weight="bold")
    return list(axes)

"""Each group's effect along each modifier."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.positions import positions
from fusionitr.inputs.regions import closed_arms
from fusionitr.plots import style
from fusionitr.plots.series import Series, series

_GRID = 61
_MOST_LEVELS = 8


def plot_effects(
    model: Any,
    X: Any,
    modifiers: Sequence[str] | None = None,
    *,
    groups: Sequence[Sequence[Any]] | None = None,
    control: Any = None,
    at: Mapping[str, Any] | None = None,
    ax: Any = None,
) -> list[Axes]:
    """Draw each group's effect on the outcome's scale, in one panel a modifier.

    A group's effect is the mean of its arms', weighted by their rows. A band is the pointwise 95%
    posterior interval; the path method has none. A curve stops where an arm of it is closed.

    Parameters
    ----------
    model : fitted SCAF
    X : table or (n, p) array
        A curve spans the middle 98% of these patients, or a category's eight commonest levels.
        The other covariates are held at their medians or commonest levels.
    modifiers : list of str, optional
        By default the six most important.
    groups : lists of labels, optional
        By default the model's six largest, or its arms if they are all one group.
    control : label, optional
        Effects are measured from this arm. By default they are from the mean over the arms.
    at : dict, optional
        Other values to hold covariates at. A product of two modifiers shows as these change.
    ax : axes, or one for each modifier, optional

    Examples
    --------
    >>> from fusionitr import SCAF
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 400, random_state=0)
    >>> model = SCAF(random_state=0).fit(**data.arguments)
    >>> sorted(ax.get_xlabel() for ax in plot_effects(model, data.X))
    ['Z1', 'Z2']
    """
    curves, rule, at = series(model, groups), model.rule_, dict(at or {})
    if modifiers is None:
        ranked = [name for name in model.importance_.index if name in model.modifiers_]
        modifiers = ranked[: style.MOST_PANELS if ax is None else np.size(ax)]
    if not (modifiers := [modifiers] if isinstance(modifiers, str) else list(modifiers)):
        raise InputError("The fit found no modifier. Name the covariates to draw, in modifiers.")
    if unknown := [name for name in (*modifiers, *at) if name not in rule.encoder.covariates]:
        raise InputError(f"The model has no covariate {listed(unknown)}.")
    contrasts = np.zeros((len(rule.treatments), len(curves)))
    for k, curve in enumerate(curves):
        contrasts[curve.arms, k] = rule.shares[curve.arms] / rule.shares[curve.arms].sum()
    if control is not None:
        contrasts[positions([control], rule.treatments, "control")] -= 1

    columns = pd.DataFrame(rule.encoder.transform(X), columns=rule.encoder.columns, copy=False)
    typical = columns.quantile(0.5, interpolation="lower").to_dict()
    typical |= {name: levels[0] for name, levels in rule.encoder.levels.items()} | at
    typical = {name: typical[name] for name in rule.encoder.covariates}
    panels = style.panels(len(modifiers), ax)
    for panel, name in zip(panels, modifiers, strict=False):
        values = rule.encoder.levels.get(name, [])[:_MOST_LEVELS] or _grid(columns[name])
        patients = pd.DataFrame(typical | {name: values})
        effects, limits = _effects(rule, patients, contrasts)
        panel.axhline(0, color=style.GREY, linewidth=0.8)
        draw = _draw_curves if len(values) == _GRID else _draw_levels
        draw(panel, values, effects, limits, curves)
        panel.set_xlabel(style.plain(name, 32))
        if panel is not panels[0]:
            panel.sharey(panels[0])
    panels[0].autoscale(axis="y")
    other = "the arms' average" if control is None else style.plain(control, 20)
    panels[0].set_ylabel(f"{rule.link.scale.capitalize()},\nless {other}")
    keys = [panels[0].plot([], [], color=curve.colour)[0] for curve in curves]
    style.legend(panels[0], keys, [curve.name for curve in curves], outside=ax is None)
    return panels


def _effects(rule: Any, patients: pd.DataFrame, contrasts: Floats) -> tuple[Floats, Floats]:
    """Patients by contrasts, and their limits. NaN where one of the arms had no such patients."""
    closed = closed_arms(rule.regions, rule.encoder.transform(patients), len(contrasts))
    blank = np.where(closed @ (contrasts != 0), np.nan, 0)
    limits = np.full((2, *blank.shape), np.nan)
    if rule.draws is not None:
        draws = rule.effect_draws(patients) @ contrasts
        limits = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
    return rule.effects(patients) @ contrasts + blank, limits + blank


def _grid(column: pd.Series) -> list[float]:
    if len(distinct := np.unique(column)) <= _MOST_LEVELS // 2:
        return distinct.tolist()
    low, high = column.quantile([0.01, 0.99])
    if low == high:
        low, high = distinct[[0, -1]]
    return np.linspace(float(low), float(high), _GRID).tolist()


def _draw_curves(ax: Axes, x: list[Any], y: Floats, limits: Floats, curves: list[Series]) -> None:
    for k, curve in enumerate(curves):
        ax.plot(x, y[:, k], color=curve.colour, linewidth=1.6)
        ax.fill_between(x, *limits[..., k], color=curve.colour, alpha=0.15, linewidth=0)
    ax.locator_params(nbins=4)


def _draw_levels(ax: Axes, x: list[Any], y: Floats, limits: Floats, curves: list[Series]) -> None:
    for k, curve in enumerate(curves):
        places = np.arange(len(x)) + 0.6 * ((k + 0.5) / len(curves) - 0.5)
        ax.plot(places, y[:, k], "o", color=curve.colour, markersize=4)
        ax.vlines(places, *limits[..., k], color=curve.colour, linewidth=1.2)
    words = [style.plain(f"{value:g}" if isinstance(value, float) else value, 16) for value in x]
    ax.set_xticks(range(len(x)), words, rotation=90 * (len(x) * max(map(len, words)) > 22))
    ax.set_xlim(-0.5, len(x) - 0.5)

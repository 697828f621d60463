"""Tests and intervals for a fit's groups, valid although the same data chose them.

Every statement belongs to a family that is fixed before the data are seen: all pairs of disjoint
sets of arms, along any set of terms. The error rate is controlled over the whole family at once,
so it does not matter how the groups and the modifiers were picked from it (Berk et al., 2013).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.utils.validation import check_is_fitted

from fusionitr.inference.adjustment import Adjusted
from fusionitr.inference.multiplicity import AnyTwoGroups, hotelling_tail
from fusionitr.inference.regression import Contrasts, Fits
from fusionitr.inference.settings import check_between, fitted_trial
from fusionitr.inference.terms import Terms
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.learners import unwrap

# The shares of the error rate.
_AVERAGES, _GROUPS_SLOPES, _ARMS_SLOPES = 1 / 2, 1 / 4, 1 / 4


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison:
    """The result of :func:`compare_groups`. In its tables, a group is a tuple of labels.

    Attributes
    ----------
    p_value : float
        Of the hypothesis that all arms have the same effect on every patient.
    pairs : DataFrame
        A row for each ``first`` and ``second`` group: the ``difference`` of their means over all
        patients, its ``standard_error``, ``lower`` and ``upper``; the adjusted ``p_value`` of no
        difference in means or slopes; and whether they are shown to ``differ``.
    slopes : DataFrame
        For each pair and ``term``, the ``difference`` of the groups' slopes, with its interval.
    within : DataFrame
        For each ``group`` of several arms, if there is a margin. No two of its arms differ by more
        than ``average_bound`` in their means, nor by more than ``bound`` in root mean square over
        the patients. It is ``equivalent`` if the bound is below the margin.
    level, margin, horizon
    """

    p_value: float
    pairs: pd.DataFrame
    slopes: pd.DataFrame
    within: pd.DataFrame
    level: float
    margin: float | None
    horizon: float | None

    def __repr__(self) -> str:
        verdict = "Some arms are" if self.p_value < 1 - self.level else "No arms are"
        lines = [f"{verdict} shown to differ (p = {self.p_value:.2g})."]
        if self.horizon is not None:
            lines.append(f"Differences are in mean survival up to {self.horizon:g}.")
        for table in (self.pairs, self.within):
            if len(table):
                lines.append(
                    table.to_string(index=False, float_format="{:.3g}".format, max_rows=30)
                )
        return "\n".join(lines)


def compare_groups(
    model: Any,
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
    margin: float | None = None,
    level: float = 0.95,
    random_state: Any = 0,
) -> GroupComparison:
    """Say which of a fit's groups are shown to differ, and which arms are shown to be alike.

    The data are as in :meth:`SCAF.fit`, and may be those that the model was fitted to. With
    probability ``level``, all intervals cover and no claim of a difference is false. Apart from
    that, with the same probability, no claim of equivalence is false.

    Parameters
    ----------
    model : fitted SCAF, or a pipeline that ends in one
    margin : float, optional
        The largest difference, on the outcome's scale, that would not matter.
    level : float
    random_state : int
        Seeds the folds of the outcome and propensity models.

    Examples
    --------
    >>> from fusionitr import SCAF
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 2000, random_state=0).arguments
    >>> found = compare_groups(SCAF(random_state=0).fit(**data), **data, margin=1.5)
    >>> found.pairs["differ"].tolist(), found.within["equivalent"].tolist()
    ([True], [True, True])
    """
    check_is_fitted(model)
    model, X = unwrap(model, X)
    check_between(level, "level", 1)
    if margin is not None:
        check_between(margin, "margin")
    data = (X, y, treatment, propensity, subject, sample_weight)
    trial = fitted_trial(model, *data, event=event, exposure=exposure)
    adjusted = Adjusted.of(trial, model.horizon_, model.propensity_model, random_state)
    return compare_partition(adjusted, Terms.of(model, X, trial), model.groups_, margin, level)


def compare_partition(
    adjusted: Adjusted, terms: Terms, partition: list[list[Any]], margin: float | None, level: float
) -> GroupComparison:
    """:func:`compare_groups` for any groups and any terms, however they were chosen."""
    trial, means, alpha = adjusted.trial, adjusted.means, 1 - level
    groups = pd.Series(map(tuple, partition))
    number = {label: g for g, members in enumerate(groups) for label in members}
    group = np.array([number[label] for label in trial.treatments])

    first, second = np.triu_indices(len(groups), 1)
    names = pd.DataFrame({"first": groups.array[first], "second": groups.array[second]})
    weights = (group == np.arange(len(groups))[:, None]) * adjusted.sizes
    averages = means.averages(weights).differences(first, second)
    p_values, intervals = _one_by_one(averages, trial.n_arms, _AVERAGES, alpha, adjusted.unit)
    pairs = names.join(intervals)
    slopes = pairs.iloc[:0].copy()
    if terms.factors:
        tilts = adjusted.lines(group, terms.values).slopes().differences(first, second)
        share, units = _GROUPS_SLOPES / 2 * terms.prior(), adjusted.unit / terms.units
        singly, intervals = _one_by_one(tilts, trial.n_arms, share, alpha, units)
        p_values = np.min([p_values, singly, _together(tilts, trial.n_arms, share)], axis=0)
        slopes = names.loc[names.index.repeat(len(units))].reset_index(drop=True).join(intervals)
    slopes.insert(2, "term", terms.names * len(pairs))
    pairs = pairs.assign(p_value=p_values, differ=p_values < alpha)

    within = pd.DataFrame(columns=["group", "average_bound", "bound", "equivalent"])
    if margin is not None and (several := groups.map(len) > 1).any():
        bounds = _bounds(adjusted, terms, group, alpha)[several]
        within = bounds.assign(group=groups, equivalent=bounds["bound"] < margin)[within.columns]
    p_value = float(p_values.min(initial=_any_difference(adjusted, terms)))
    horizon = adjusted.scale.horizon
    return GroupComparison(p_value, pairs, slopes, within, level, margin, horizon)


def _one_by_one(
    found: Contrasts, arms: int, share: float, alpha: float, units: Floats | float
) -> tuple[Floats, pd.DataFrame]:
    """Each pair's least adjusted p-value, and a row with an interval for each of its estimates."""
    family = AnyTwoGroups(arms, 1, share / found.df.shape[1])
    estimate, error = found.estimate * units, found.error * units
    reach = family.critical(alpha, found.df) * error
    columns = {"difference": estimate, "standard_error": error}
    columns |= {"lower": estimate - reach, "upper": estimate + reach}
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return family.p_value(np.nan_to_num(estimate / error) ** 2, found.df).min(axis=1), table


def _together(found: Contrasts, arms: int, share: float) -> Floats:
    """Each pair's adjusted p-value for all its estimates at once, which pools small differences."""
    df = np.where(np.isnan(found.estimate), found.df.max(axis=1, keepdims=True), found.df)
    return AnyTwoGroups(arms, df.shape[1], share).p_value(found.wald(), df.min(axis=1))


def _any_difference(adjusted: Adjusted, terms: Terms) -> float:
    """Analyses of variance over the arms: of their means, and of their slopes on each term."""

    def p_value(fits: Fits, column: int, share: float) -> float:
        if np.count_nonzero(~np.isnan(fits.estimate[:, column])) < 2:
            return 1.0
        spread = fits.spread(column)
        k = spread.df.shape[1]
        return min(hotelling_tail(spread.wald(), k, spread.df[:, 0], k).item() / share, 1.0)

    arms = np.arange(adjusted.trial.n_arms)
    of_slopes = (
        p_value(adjusted.lines(arms, term), 1, _ARMS_SLOPES * terms.prior(j))
        for j, term in enumerate(terms.values.T)
    )
    return min([p_value(adjusted.means, 0, _AVERAGES), *of_slopes])


def _bounds(adjusted: Adjusted, terms: Terms, group: Ints, alpha: float) -> pd.DataFrame:
    """For each group, upper confidence bounds on the distance between any two of its arms.

    On orthonormal terms, the root mean square of a difference is the length of its coefficients
    ``d``. As ``|d| <= |estimate| + error along d``, a bound needs only a one-sided quantile in one
    direction, whose variance is at most the largest eigenvalue. Bonferroni covers the pairs.
    """
    arms = len(group)
    first, second = np.nonzero(np.triu(group[:, None] == group, 1))

    def largest(fits: Fits, share: float) -> Floats:
        found = fits.differences(first, second)
        variance = np.linalg.eigvalsh([found.sandwich, found.pooled]).max(axis=(0, 2))
        quantile = -stdtrit(found.df.min(axis=1), alpha * share / (arms * (arms - 1) / 2))
        bound = np.linalg.norm(found.estimate, axis=1) + quantile * np.sqrt(variance)
        by_group = np.zeros(group.max() + 1)
        np.maximum.at(by_group, group[first], np.where(np.isnan(bound), np.inf, bound))
        return by_group * adjusted.unit

    average = bound = largest(adjusted.means, _AVERAGES)
    if terms.factors:
        lines = adjusted.lines(np.arange(arms), _orthonormal(terms.values, adjusted.trial.weight))
        bound = np.maximum(average, largest(lines, (1 - _AVERAGES) * terms.prior()))
    return pd.DataFrame({"average_bound": average, "bound": bound})


def _orthonormal(columns: Floats, weight: Floats) -> Floats:
    """Columns of the same span, once centred, with variance 1 and no correlation."""
    centred = columns - np.average(columns, axis=0, weights=weight)
    variances, directions = np.linalg.eigh(centred.T * weight @ centred / weight.sum())
    kept = variances > 1e-9
    return np.asarray(centred @ directions[:, kept] / np.sqrt(variances[kept]))

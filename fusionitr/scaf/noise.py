"""How much each row is worth, where noise is unequal or is shared within subjects.

The weights depend on a row's arm, covariates and subject, and never on its own outcome. The fit
therefore follows the mean, however skewed or heavy-tailed the noise is.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtrc

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.trial import Trial
from fusionitr.scaf.table import Table

_LEVEL = 0.01  # the chance that equal noise is taken for unequal
_EDGES = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.97]) + 1e-7  # quantiles that cut a number into bands
_MOST_COLUMNS, _MOST_FACTORS, _MOST_ROWS = 30, 8, 20_000
_LEAST_RATIO = 0.03  # of one band's variance to the mean


def precisions(table: Table, residual: Floats, fitted: Floats, influence: Floats) -> Floats:
    """One over each row's relative variance, which is a product of factors.

    A factor has a value for each arm, each band of the fitted value or of a covariate, or for a
    covariate's being missing. Factors enter one at a time by Levene's test, and their values are
    shrunk towards 1 by the share of their spread that chance explains.
    """
    trial, rows = table.trial, table.sample(_MOST_ROWS)
    weight, columns = (
        trial.weight[rows],
        1 + np.argsort(-influence[1:], kind="stable")[:_MOST_COLUMNS],
    )
    sources: list[Callable[[Any], np.ndarray]] = [fitted.__getitem__]
    sources += [partial(table.dense, columns=[j]) for j in columns]
    values = np.column_stack([fitted[rows], table.dense(rows, columns)]).round(7)
    edges = np.quantile(values, _EDGES, axis=0, weights=weight, method="inverted_cdf")
    factors: list[Callable[[Any], np.ndarray]] = [trial.arm.__getitem__]
    codes = [trial.arm[rows], *(values[:, :, None] > edges.T).sum(axis=2).T]
    factors += [partial(_bands, *pair) for pair in zip(sources, edges.T, strict=True)]
    for gaps in [] if trial.gaps is None else trial.gaps.T[trial.gaps.any(axis=0)].view(np.uint8):
        factors.append(gaps.__getitem__)
        codes.append(gaps[rows])

    variance = np.ones(len(trial))
    for _ in range(_MOST_FACTORS):
        size = abs(residual[rows]) / np.sqrt(variance[rows])
        chi2, df = np.array([_levene(code, size, weight) for code in codes]).T
        p_values = chdtrc(df, chi2)
        if p_values[best := int(p_values.argmin())] > _LEVEL / len(codes):
            break
        code, squares = factors[best](slice(None)), residual**2 / variance
        ratio = np.bincount(code, trial.weight * squares) / np.average(
            squares, weights=trial.weight
        )
        prior_rows = weight.sum() / (df[best] + 1) / (chi2[best] / df[best] - 1)
        ratio = (ratio + prior_rows) / (np.bincount(code, trial.weight) + prior_rows)
        variance *= np.maximum(ratio, _LEAST_RATIO)[code]
    return 1 / variance / np.average(1 / variance, weights=trial.weight)


def _bands(source: Callable[[Any], np.ndarray], edges: Floats, rows: Any) -> Ints:
    return np.searchsorted(edges, source(rows).ravel().round(7))


def _levene(code: Ints, size: Floats, weight: Floats) -> tuple[float, int]:
    """The chi-square of an analysis of variance of the residuals' sizes, and its df."""
    counts, size = np.bincount(code, weight), size - np.average(size, weights=weight)
    between = (np.bincount(code, weight * size)[counts > 0] ** 2 / counts[counts > 0]).sum()
    chi2 = weight.sum() * between / max(weight @ size**2, 1e-300)
    return chi2, max(np.count_nonzero(counts) - 1, 1)


def cells(trial: Trial) -> Ints | None:
    """A code for each row's subject and arm, if some subject has an arm more than once."""
    if trial.subject is None:
        return None
    cell = np.unique(trial.subject * trial.n_arms + trial.arm, return_inverse=True)[1]
    return cell if np.bincount(cell, trial.weight).max() > 1 else None


def correlation(cell: Ints, frequency: Floats, residual: Floats, information: Floats) -> float:
    """The correlation between two rows of a cell: the share of the noise not seen within cells."""
    weight = frequency * information
    total, many = np.bincount(cell, weight), (np.bincount(cell, frequency) > 1)[cell]
    inside = residual - (np.bincount(cell, weight * residual) / total)[cell]
    within = (
        weight @ (information * inside**2) / (weight @ (many * (1 - information / total[cell])))
    )
    whole = weight @ (information * residual**2) / weight.sum()
    return float(np.clip(1 - within / max(whole, 1e-300), 0, 1))


def discount(cell: Ints, frequency: Floats, rho: float) -> Floats:
    """The mean of ``m`` rows with correlation ``rho`` is worth ``m / (1 + (m - 1) rho)`` rows."""
    return 1 / (1 + rho * np.maximum(np.bincount(cell, frequency) - 1, 0))[cell]

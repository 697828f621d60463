"""How much each row is worth, where noise is unequal or heavy-tailed.

A weight goes by a row's arm and covariates, and never by its own outcome alone. The fit therefore
follows the mean, however skewed the noise is.
"""

import numpy as np
from scipy.special import chdtrc, chdtri

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.table import Table

_LEVEL = 0.01  # the chance that equal noise is taken for unequal
_EDGES = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.97]) + 1e-7  # quantiles that cut a number into bands
_MOST_COLUMNS, _MOST_FACTORS, _MOST_ROWS = 30, 8, 20_000
_LEAST_RATIO = 0.03  # of one band's variance to the mean


def precisions(table: Table, residual: Floats, main: Floats, influence: Floats) -> Floats:
    """One over each row's relative variance, given the residuals and the main effect's values."""
    columns = np.append(0, 1 + np.argsort(-influence[1:], kind="stable")[:_MOST_COLUMNS])
    variance = _variances(table, residual, main, columns[1:])
    variance *= _tails(table, residual**2 / variance, columns)
    return 1 / variance / np.average(1 / variance, weights=table.trial.weight)


def _variances(table: Table, residual: Floats, main: Floats, columns: Ints) -> Floats:
    """A product of factors, each with a value for every arm or every band of one number.

    The numbers are the main effect, the covariates, and whether each was missing. Factors enter
    one at a time by Levene's test, and their values are shrunk towards 1 by the share of their
    spread that chance explains.
    """
    trial, rows = table.trial, table.sample(_MOST_ROWS)
    weight, fixed = trial.weight[rows], [trial.arm]
    if trial.gaps is not None:
        fixed += [own.astype(np.intp) for own in trial.gaps.T if own.any()]
    values = np.column_stack([main[rows], table.dense(rows, columns)]).round(7)
    edges = np.quantile(values, _EDGES, axis=0, weights=weight, method="inverted_cdf").T
    codes = [code[rows] for code in fixed]
    codes += [own.searchsorted(numbers) for own, numbers in zip(edges, values.T, strict=True)]

    def code_of_all_rows(factor: int) -> Ints:
        if (k := factor - len(fixed)) < 0:
            return fixed[factor]
        number = table.dense(columns=columns[k - 1 : k])[:, 0] if k else main
        return np.searchsorted(edges[k], number.round(7))

    variance = np.ones(len(trial))
    for _ in range(_MOST_FACTORS):
        size = abs(residual[rows]) / np.sqrt(variance[rows])
        chi2, df = np.array([_levene(code, size, weight) for code in codes]).T
        if chdtrc(df, chi2).min() > _LEVEL / len(codes):
            break
        best = int(np.argmax(np.cbrt(chi2 / df) * np.sqrt(df) - np.sqrt(df)))  # as a normal deviate
        code, squares = code_of_all_rows(best), residual**2 / variance
        sums = np.bincount(code, trial.weight * squares) / np.average(squares, weights=trial.weight)
        prior_rows = weight.sum() / (df[best] + 1) / (chi2[best] / df[best] - 1)
        ratio = (sums + prior_rows) / (np.bincount(code, trial.weight) + prior_rows)
        variance *= np.maximum(ratio, _LEAST_RATIO)[code]
    return variance


def _tails(table: Table, squares: Floats, columns: Ints) -> Floats:
    """Variances that rise with the rows' leverage on a slope, enough to match its sandwich's.

    The sandwich is taken at its lower confidence bound, so normal noise changes nothing. A slope
    that rests on a few extreme outcomes then counts for no more than chance could make it.
    """
    weight, factors = table.trial.weight, np.ones(len(squares))
    squares = squares / max(np.average(squares, weights=weight), 1e-300)
    for rows in table.rows:
        leverage = table.dense(rows, columns) ** 2
        leverage = leverage[:, leverage.any(axis=0)]
        total, observed = weight[rows] @ leverage, (weight * squares)[rows] @ leverage
        fourth = weight[rows] @ leverage**2
        df = total**2 / fourth
        least = observed * df / chdtri(df, _LEVEL / len(columns))
        factors[rows] += (leverage * (least - total) / fourth).max(axis=1, initial=0.0)
    return factors


def _levene(code: Ints, size: Floats, weight: Floats) -> tuple[float, int]:
    """The chi-square of an analysis of variance of the residuals' sizes, and its df."""
    counts, size = np.bincount(code, weight), size - np.average(size, weights=weight)
    between = (np.bincount(code, weight * size)[counts > 0] ** 2 / counts[counts > 0]).sum()
    chi2 = weight.sum() * between / max(weight @ size**2, 1e-300)
    return chi2, max(int(np.count_nonzero(counts)) - 1, 1)


def overdispersion(residual: Floats, mean: Floats, weight: Floats) -> Floats:
    """The variance ``1 + k * mean`` of a count's Pearson residual, with ``k`` by the moments."""
    return 1 + mean * max(float((weight * mean) @ (residual**2 - 1) / (weight @ mean**2)), 0.0)

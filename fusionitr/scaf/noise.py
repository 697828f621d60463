"""How much each row is worth, where noise is unequal, heavy-tailed or shared within subjects.

A weight belongs to a whole arm, band of a covariate or subject, and never to one row for its own
outcome. The fit therefore follows the mean, however skewed the noise is.
"""

import numpy as np
from scipy.special import chdtrc, chdtri

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.table import Table
from fusionitr.inputs.trial import Trial

_LEVEL = 0.01  # the chance that equal noise is taken for unequal
_EDGES = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.97]) + 1e-7  # quantiles that cut a number into bands
_MOST_COLUMNS, _MOST_FACTORS, _MOST_ROWS = 30, 8, 20_000
_LEAST_RATIO = 0.03  # of one band's variance to the mean


def precisions(table: Table, residual: Floats, main: Floats, influence: Floats) -> Floats:
    """One over each row's relative variance, given the residuals and the main effect's values."""
    columns = np.append(0, 1 + np.argsort(-influence[1:], kind="stable")[:_MOST_COLUMNS])
    variance = _variances(table, residual, main, columns[1:])
    variance *= _tails(table, residual**2 / variance, columns)[table.trial.arm]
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
    """For each arm, how far a slope's sandwich variance exceeds what normal noise would give.

    An arm whose fit rests on a few extreme outcomes keeps that fit, and counts for less.
    """
    weight, factors = table.trial.weight, np.ones(table.trial.n_arms)
    squares = squares / max(np.average(squares, weights=weight), 1e-300)
    for a, rows in enumerate(table.rows):
        leverage = table.dense(rows, columns) ** 2
        total, observed = weight[rows] @ leverage, (weight * squares)[rows] @ leverage
        df = total[total > 0] ** 2 / (weight[rows] @ leverage**2)[total > 0]
        ratios = observed[total > 0] / total[total > 0]
        beyond = ratios * df > chdtri(df, _LEVEL / len(columns))
        factors[a] = ratios[beyond].max(initial=1.0)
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


def cells(trial: Trial) -> Ints | None:
    """A code for each row's subject and arm, if some subject has an arm more than once."""
    if trial.subject is None:
        return None
    cell = np.unique(trial.subject * trial.n_arms + trial.arm, return_inverse=True)[1]
    return cell if np.bincount(cell, trial.copies).max() > 1 else None


def discount(trial: Trial, cell: Ints, residual: Floats, information: Floats) -> Floats:
    """The mean of a cell's ``m`` rows, with correlation rho, is worth ``m / (1 + (m - 1) rho)``.

    An analysis of variance gives rho, with the means of the arms taken out, and those of subjects
    who had several arms. It is moved by one standard error: up if each subject had one arm, and
    otherwise down, since the discount also weakens what is learned within a centre.
    """
    assert trial.subject is not None
    weight, size = trial.copies * information, np.bincount(cell, trial.copies)
    df, crossed = len(size) - trial.n_arms, len(size) > trial.subject.max() + 1
    factors = [trial.arm]
    if crossed:  # a subject with one arm keeps its mean
        subject_of_cell = np.zeros(len(size), np.intp)
        subject_of_cell[cell] = trial.subject
        several = np.bincount(subject_of_cell) > 1
        factors.append(np.where(several[trial.subject], 1 + trial.subject, 0))
        df -= int(several.sum() - several.all())
    for code in factors:
        means = np.bincount(code, weight * residual) / np.maximum(np.bincount(code, weight), 1e-300)
        residual = residual - means[code]
    noise = weight @ (information * residual**2) / weight.sum()
    if df <= 0 or noise <= 0:
        return np.ones(len(cell))
    between = np.sum(np.bincount(cell, weight * residual) ** 2 / np.bincount(cell, weight)) / df
    error = np.sqrt(2 / df) * (-1 if crossed else between / noise)
    rho = np.clip((between / noise - 1 + error) / (size.mean() - 1), 0, 1)
    return np.asarray(1 / (1 + rho * (size - 1))[cell])

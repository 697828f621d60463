"""Unequal noise: an arm whose outcomes scatter more should not look different for that alone."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from fusionitr.inputs.arrays import Floats
from fusionitr.scaf.design import Design, Rows
from fusionitr.scaf.ridge import Fit, Moments, Posterior

_LEVEL = 0.01
_LOPSIDED = 0.25  # the mean sign of plainly skewed noise; an exponential's is -0.26
_LEAST_PRIOR_DF = 5.0  # so that an arm whose outcomes are all equal gets a finite weight


def equalised(rows: Rows, design: Design, moments: Moments, unfused: Posterior) -> Moments | None:
    """The moments with each arm weighted by its precision, if Bartlett's test finds them unequal.

    Each variance is moderated towards the pooled one, by as much as their spread allows.

    Under skewed noise, such as a rare event's, an arm's variance moves with its mean by chance
    alone, and weighting by it would turn luck into an effect. The test is discounted for that.
    """
    sizes = moments.sums[:, 0, 0]
    taken = (1 - np.einsum("akk->ak", unfused.inverse) / unfused.prior.centre).sum(axis=1)
    df = np.maximum(sizes - taken - unfused.main_df.sum() * sizes / moments.n, 0)
    squares, judged = np.maximum(unfused.fit.squared_errors(moments), 0), df > 3
    if judged.sum() < 2 or (pooled := squares[judged].sum() / df[judged].sum()) < 1e-6:
        return None
    ratios = np.maximum(squares[judged] / df[judged] / pooled, 0.05)
    bartlett = -df[judged] @ np.log(ratios) / (1 + np.mean(1 / df[judged]) / 3)
    critical = chdtri(len(ratios) - 1, _LEVEL)
    if bartlett > critical and abs(skewness := _skewness(rows, design, unfused.fit)) > 0.5:
        # The score test, since an arm with no events at all would sway the logarithms.
        bartlett = min(2 * bartlett, df[judged] @ (ratios - 1) ** 2) / (2 + skewness**2)
    if bartlett <= critical:
        return None
    prior_df = max(df[judged].mean() / (bartlett / (len(ratios) - 1) - 1), _LEAST_PRIOR_DF)
    precision = (df + prior_df) / (squares / pooled + prior_df)
    precision = np.minimum(precision / np.average(precision, weights=sizes), 4)
    precision /= np.average(precision, weights=sizes)
    return replace(moments, sums=moments.sums * precision[:, None, None])


def noise_ratio(rows: Rows, design: Design, fit: Fit) -> Floats:
    """For each column, how many times its slope's variance exceeds that under equal noise."""
    sums = np.zeros((2, len(fit.main) + 1))
    for part in rows.parts():
        table, weight = design.table_of(rows, part), rows.weight[part]
        squares = fit.residuals(table, rows.trial.arm[part]) ** 2
        sums += np.array([weight * squares, weight]) @ table**2
    noise = sums[0] / np.maximum(sums[1], 1e-300)
    return np.asarray(noise / max(noise[0], 1e-300))


def _skewness(rows: Rows, design: Design, fit: Fit) -> float:
    """The residuals' skewness, in so far as their signs bear it out: an outlier alone does not."""
    sums = np.zeros(4)
    for part in rows.parts():
        e = fit.residuals(design.table_of(rows, part), rows.trial.arm[part])
        sums += np.array([e**0, np.sign(e.round(9)), e**2, e**3]) @ rows.weight[part]
    signs, squares, cubes = sums[1:] / sums[0]
    return float(cubes / squares**1.5 * min(abs(signs) / _LOPSIDED, 1) ** 2)

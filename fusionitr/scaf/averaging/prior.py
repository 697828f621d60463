"""Every constant of the averaging model's prior. Variances are in units of the noise's."""

import numpy as np
from scipy.special import gammaln, logsumexp

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.table import Table
from fusionitr.kernels.gibbs_model import LogNormal, Prior

ONE_GROUP = 0.42
"""The probability that all arms share a centre. If not, a Chinese restaurant process seats them"""
CONCENTRATION = LogNormal(1.0, np.log(0.3), 1.4)
"""with this concentration times the root of the number of arms, and makes two groups or more."""
SHARE = (0.5, 1.0)
"""The beta prior of the share of the covariates that are modifiers."""
INTERCEPT = LogNormal(0.7, np.log(0.3**2), 2.0)
"""The variance of the groups' intercepts."""
LEVELS = LogNormal(0.05, np.log(0.2**2), 2.0)
"""The further variance of the intercepts of a group's arms."""
FRACTION = LogNormal(0.25, np.log(0.05), 1.0)
"""The variance of the arms' deviations, over that of the centres."""
STRAYS = (0.03, 10.0)
"""The beta prior of the share of deviations that have the centres' variance as well."""
MODIFIER_LEVEL, MODIFIER_SD = LogNormal(1.0, np.log(0.2**2), 2.0), 0.7
"""The level around which the variances of the modifiers' centres lie, and their log's spread."""
MAIN_LEVEL, MAIN_SD = LogNormal(1.0, np.log(0.1**2), 2.5), 3.5
"""The same for the main effect, in which one covariate may dwarf all others."""
NOISE_ROWS = 2.0
"""The prior of the noise's variance is worth this many rows."""


def make_prior(
    table: Table, log_odds: Floats, unit: float, dispersion: bool, by_slopes: bool
) -> Prior:
    """The prior for a table whose blocks have these log odds of being modifiers.

    ``unit`` is the variance that stands for the noise's. Without ``dispersion`` the noise's
    variance is known to be 1. Grouped ``by_slopes``, each arm has its own intercept.
    """

    def scaled(variance: LogNormal) -> LogNormal:
        return variance._replace(mean=float(variance.mean + np.log(unit)))

    intercept, levels = INTERCEPT, LEVELS
    if by_slopes:
        intercept, levels = intercept._replace(chance=0.0), intercept
    return Prior(
        partitions=partition_weights(table.trial.n_arms),
        log_odds=log_odds,
        covariates=len(table.covariates) - len(table.terms) - 1,
        share=SHARE,
        intercept=scaled(intercept),
        levels=scaled(levels),
        fraction=FRACTION,
        strays=STRAYS,
        modifier_level=scaled(MODIFIER_LEVEL),
        modifier_sd=MODIFIER_SD,
        main_level=scaled(MAIN_LEVEL),
        main_sd=MAIN_SD,
        noise=(NOISE_ROWS, unit) if dispersion else (1e15, 1.0),
    )


def covariate_odds(table: Table) -> Floats:
    """Each block's log odds of being a modifier beside the average one's: as is its variance.

    That is 1 for a number, near 0 for a rare indicator, and near 4 for a category of many levels.
    """
    variance = np.maximum(table.by_block @ table.moments[1].diagonal(), 1e-4)
    return np.asarray(np.log(variance / variance[min(1, len(variance) - 1) :].mean()))


def partition_weights(arms: int) -> Floats:
    """For each number of groups K, the log of the mean of ``c**K Gamma(c) / Gamma(c + M)``.

    The mean is over the concentration ``c``, and is rescaled to give one group its own probability.
    A partition's prior probability is this weight times ``Gamma(size)`` for each group.

    >>> weight = np.exp(partition_weights(3))  # three arms have five partitions
    >>> round(2 * weight[1] + 3 * weight[2] + weight[3], 9).item()
    1.0
    """
    z, groups = np.linspace(-6, 6, 49), np.arange(arms + 1)[:, None]
    c = np.sqrt(arms) * np.exp(CONCENTRATION.mean + CONCENTRATION.sd * z)
    mass = -(z**2) / 2 - logsumexp(-(z**2) / 2)
    weights = logsumexp(mass + groups * np.log(c) + gammaln(c) - gammaln(c + arms), axis=1)
    weights += np.log((1 - ONE_GROUP) / (1 - np.exp(weights[1] + gammaln(arms))))
    weights[1] = np.log(ONE_GROUP) - gammaln(arms)
    return np.asarray(weights)

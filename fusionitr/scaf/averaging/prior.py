"""Every constant of the averaging model's prior. Variances are in units of the noise's."""

import numpy as np
from scipy.special import gammaln, logsumexp

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.table import Table
from fusionitr.kernels.gibbs_model import LogNormal, Prior

FEWNESS, EVENNESS = 2.0, 2.0
"""Unless all arms share a centre, there are ``k`` with probability proportional to ``k**-FEWNESS``.
Arms pick among them by Dirichlet(``EVENNESS``) shares, and use two or more (Miller and Harrison,
2018)."""
SHARE = (1.0, 1.5)
"""The beta prior of the share of the covariates that are modifiers."""
BESIDE_A_SQUARE = 4.0
"""Added to a covariate's log odds of that if its square is one. A square's vertex is at the mean,
and without the straight line it could be nowhere else."""
INTERCEPT = LogNormal(0.95, np.log(1.5), 1.3)
"""The variance of the groups' intercepts, over the modifiers' level."""
LEVELS = LogNormal(0.05, np.log(0.2**2), 2.0)
"""The further variance of the intercepts of a group's arms."""
FRACTION = LogNormal(0.5, np.log(0.3), 1.5)
"""The variance of the arms' deviations, over that of the centres."""
STRAYS = (0.03, 10.0)
"""The beta prior of the share of deviations that have the centres' variance as well."""
MODIFIER_LEVEL, MODIFIER_SD = LogNormal(1.0, np.log(0.04), 1.3), 1.0
"""The level around which the variances of the modifiers' centres lie, and their log's spread."""
MAIN_LEVEL, MAIN_SD = LogNormal(1.0, np.log(0.1**2), 2.5), 4.0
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
        intercept, levels = intercept._replace(chance=0.0), levels._replace(chance=0.9)
    return Prior(
        partitions=partition_weights(table.trial.n_arms),
        evenness=EVENNESS,
        affinity=np.zeros((table.trial.n_arms,) * 2),
        log_odds=log_odds,
        covariates=len(table.covariates) - len(table.terms) - 1,
        share=SHARE,
        intercept=intercept,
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


def share_odds(table: Table, modifies: Floats) -> Floats:
    """What the share of modifiers among the other covariates adds to each block's log odds.

    ``modifies`` has the blocks' probabilities. The intercept and the terms have no part in it.
    """
    own = modifies[1 : len(modifies) - len(table.terms)]
    others = own.sum() - own
    odds = (SHARE[0] + others) / (SHARE[1] + len(own) - 1 - others)
    return np.pad(np.log(odds), (1, len(table.terms)))


def one_cluster(arms: int) -> float:
    """The probability that all arms share a centre."""
    return 1 / (arms + 1)


def partition_weights(arms: int) -> Floats:
    """For each number of clusters K, the log of a partition's weight.

    Its prior probability is that weight times ``Gamma(size + e)`` for each cluster, where ``e`` is
    the evenness. The weight is the mean over the number of centres ``k`` of
    ``k! / (k - K)! * Gamma(k e) / Gamma(k e + M) / Gamma(e)**K``, rescaled to give one cluster its
    own probability.

    >>> from scipy.special import gamma
    >>> weight, seats = np.exp(partition_weights(3)), gamma(np.arange(4) + EVENNESS)
    >>> chances = weight[1:] * [seats[3], seats[2] * seats[1], seats[1] ** 3]
    >>> round(chances @ [1, 3, 1], 9).item()  # three arms have five partitions
    1.0
    """
    k, used, e = np.arange(2, 20 * arms), np.arange(arms + 1)[:, None], EVENNESS
    mass = -FEWNESS * np.log(k) - logsumexp(-FEWNESS * np.log(k))
    ways = gammaln(k + 1) - gammaln(np.maximum(k - used + 1, 0))
    weights = logsumexp(mass + ways + gammaln(k * e) - gammaln(k * e + arms) - used * gammaln(e), 1)
    one = one_cluster(arms)
    weights += np.log((1 - one) / (1 - np.exp(weights[1] + gammaln(arms + e))))
    weights[1] = np.log(one) - gammaln(arms + e)
    return np.asarray(weights)

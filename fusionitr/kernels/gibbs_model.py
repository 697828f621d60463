"""The averaging model as its sampler sees it: the data, the prior, and the state of the chain.

For a row ``x`` of arm ``a``, with the intercept as column 0::

    y = sum over columns j of x[j] * (main[j] + centre[j, group[a]] + deviation[j, a]) + noise

All of these are normal about 0. The columns of one block share their variances, and no row holds
two columns of a block. ``docs/model.md`` states the model in full.
"""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.compiling import compiled

Random = np.random.Generator


class Data(NamedTuple):
    """Weighted rows, sorted by arm and stored by column. A *run* is one arm's part of a column."""

    y: Floats
    n: float  # the number of patients that the rows are worth
    arm_rows: Ints  # arm a has the rows from arm_rows[a] to arm_rows[a + 1]
    block_columns: Ints  # likewise the columns of each block,
    column_runs: Ints  # the runs of each column,
    run_entries: Ints  # and the entries of each run
    run_arm: Ints
    run_squares: Floats
    row: Ints
    value: Floats
    nested_entries: Ints  # of each column that is constant within subjects; others have none
    nested_subject: Ints  # as a column
    nested_value: Floats


class LogNormal(NamedTuple):
    """A variance: 0 with probability ``1 - chance``, else its log is N(``mean``, ``sd**2``)."""

    chance: float
    mean: float
    sd: float


class Prior(NamedTuple):
    """Every constant of the prior."""

    partitions: Floats  # log p(partition) = partitions[K] + sum of log Gamma(size + evenness)
    evenness: float
    affinity: Floats  # (M, M) added to that for each pair of arms that share a group
    log_odds: Floats  # that each block is a modifier, besides those of the share
    covariates: int  # the blocks from 1 to this have a common share of modifiers
    share: tuple[float, float]  # the beta prior of that share
    intercept: LogNormal  # the variance of the groups' intercepts, over the modifiers' level
    levels: LogNormal  # the further variance of the arms' intercepts
    fraction: LogNormal  # the deviations' variance over the centres'
    strays: tuple[float, float]  # the beta prior of the share of deviations as wide as centres
    modifier_level: LogNormal  # what the modifiers' variances lie around,
    modifier_sd: float  # and by how much on the log scale
    main_level: LogNormal  # the same for the main effect
    main_sd: float
    noise: tuple[float, float]  # a count of rows and their variance; a huge count fixes it


NOISE, FRACTION, LEVELS, MODIFIER_LEVEL, MAIN_LEVEL, STRAYS = range(6)
"""Positions in ``State.scalars``."""

FLAT = 1e6
"""The variance of the main effect's intercept."""


class State(NamedTuple):
    """What the chain changes. Subjects are the last block, and have a main effect only."""

    group: Ints  # (M,) numbers below M, not all of which are in use
    main: Floats  # (columns,)
    effect: Floats  # (columns, M): centre + deviation
    centre: Floats  # (columns, M): that of each arm's group
    stray: Bools  # (columns, M): whether the deviation has the centres' variance as well
    variance: Floats  # (blocks,) of the centres; 0 if the block is no modifier
    main_variance: Floats  # (blocks,)
    scalars: Floats
    residual: Floats  # (rows,)


@compiled
def draw_variance(prior: LogNormal, rng: Random) -> float:
    """A draw from the prior."""
    variance = np.exp(prior.mean + prior.sd * rng.standard_normal())
    return variance if rng.random() < prior.chance else 0.0


@compiled
def log_density(variance: float, mean: float, sd: float) -> float:
    """Of the log of a variance that is not 0, up to a constant."""
    return -(((np.log(variance) - mean) / sd) ** 2) / 2


@compiled
def accepts(log_ratio: float, rng: Random) -> bool:
    """The Metropolis-Hastings test."""
    return bool(np.log(rng.random()) < log_ratio)

"""The row weights that balance covariates across arms."""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.trial import Trial


def balancing_weights(trial: Trial, propensity: Floats) -> Floats:
    """Row weights under which every arm has the covariates of the whole population.

    They are ``c[a] * w / p``, with ``c[a] = sum(w / p) / sum(w / p^2)`` over the rows of arm a.
    Each arm's weights then sum to its effective sample size (Kish), which is at most its size,
    and they equal the frequencies ``w`` where ``p`` is constant within the arm.
    """
    inverse = trial.weight / propensity
    first = np.bincount(trial.arm, inverse)[trial.arm]
    second = np.bincount(trial.arm, inverse / propensity)[trial.arm]
    return np.asarray(inverse * (first / second))

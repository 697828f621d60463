"""The periods or strata of a trial, as far as its known propensities reveal them."""

import numpy as np
import pandas as pd

from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.trial import Trial

_MOST_STRATA = 30


def randomisation_strata(trial: Trial) -> Ints | None:
    """Codes, from 0, of the few sets of rows that were randomised alike; None if there is one.

    An arm that opened late must be compared with the patients of its own time, which weights
    cannot do and an effect for each stratum can. A table of propensities shows the strata. So
    does the chance of the arm received, if k arms share each of its values 1/k.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> chance = [1 / 2] * 2 + [1 / 3] * 3
    >>> randomisation_strata(as_trial(np.eye(5), range(5), list("ababc"), chance))
    array([1, 1, 0, 0, 0])
    """
    if trial.propensity is None:
        return None
    key, table = trial.propensity, trial.propensity_table
    if table is not None:  # a sum that only equal rows share
        key = np.einsum("ia,a->i", table, np.exp(np.arange(trial.n_arms) / trial.n_arms))
    strata, values = pd.factorize(key.round(12), sort=True)
    if not 1 < len(values) <= _MOST_STRATA:
        return None
    if table is None:
        cells = np.bincount(strata * trial.n_arms + trial.arm, None, len(values) * trial.n_arms)
        open_arms = np.count_nonzero(cells.reshape(len(values), -1), axis=1)
        if not np.allclose(values, 1 / open_arms, rtol=0, atol=0.005):
            return None
    return np.asarray(strata)

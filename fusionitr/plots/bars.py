"""Monte Carlo error bars that stay within what a measure can be."""

import numpy as np
import pandas as pd

from fusionitr.inputs.arrays import Floats

_POSITIVE = ("regret", "misclassification", "seconds")


def error_bars(table: pd.DataFrame, measure: str) -> Floats:
    """How far two standard errors reach below and above each ``mean``, given ``se`` and ``runs``.

    The share of runs that found the groups gets Wilson's interval, which has a width even if all
    did. A measure that is never negative gets its errors on the log scale.

    >>> error_bars(pd.DataFrame({"mean": [1.0], "se": 0.0, "runs": 16}), "recovery").round(2)
    array([[0.2],
           [0. ]])
    """
    mean, se, runs = table[["mean", "se", "runs"]].to_numpy(float).T
    sides = np.array([[-2.0], [2.0]])
    if measure == "recovery":
        ends = (runs * mean + 2 + sides * np.sqrt(runs * mean * (1 - mean) + 1)) / (runs + 4)
    elif measure in _POSITIVE:
        ends = mean * np.exp(sides * se / np.where(mean > 0, mean, np.inf))
    else:
        ends = mean + sides * se
    return np.asarray(np.abs(ends - mean))

"""Each group's coefficients, with posterior intervals, and as ratios where the rule has a link."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.trial import Trial
from fusionitr.rule import Rule

RATIOS = {"logit": "odds ratio", "log": "rate ratio", "survival": "hazard ratio"}
AVERAGE = "(average patient)"


def group_coefficients(
    rule: Rule, trial: Trial, modifiers: Sequence[str], control: Any
) -> pd.DataFrame:
    """A row for each group and term, against the control or else the mean of the arms.

    A group's coefficients are the mean of its arms', weighted by their rows. If there is one
    group, its arms take their place. A ratio is ``per`` the largest power of ten within the term's
    range, so that units make it neither vast nor all but 1.
    """
    sets = list(map(tuple, rule.groups)) if len(rule.groups) > 1 else list(zip(rule.treatments))
    origin = 1 / len(rule.treatments) if control is None else _weights(rule, [(control,)])
    by_arm = _weights(rule, sets) - origin

    varying, is_ratio = np.flatnonzero(rule.varying), rule.link.kind in RATIOS
    columns = list(dict.fromkeys(j for name in modifiers for j in rule.columns_of(name)))
    ranges = np.array([np.ptp(_column(rule, trial, j)) or 1.0 for j in columns])
    steps = 10 ** np.floor(np.log10(ranges)) if is_ratio else np.ones(len(columns))
    means = [np.average(_column(rule, trial, j), weights=trial.weight) for j in varying[1:]]
    by_column = np.vstack([[1.0, *means], steps[:, None] * np.equal.outer(columns, varying)]).T

    estimate = (by_arm @ rule.coef[:, varying] @ by_column).ravel()
    spread = np.full((2, len(estimate)), np.nan)
    if rule.draws is not None:
        draws = (by_arm @ rule.draws @ by_column).reshape(len(rule.draws), -1)
        spread = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
    found = np.column_stack([estimate, *(estimate + spread)])

    names = np.array(rule.columns, dtype=object)[columns]
    terms = [(AVERAGE, np.nan), *zip(names, steps, strict=True)]
    table = pd.DataFrame([(s, *t) for s in sets for t in terms], columns=["arms", "term", "per"])
    table[["estimate", "lower", "upper"]] = np.exp(found) if is_ratio else found
    return table


def _weights(rule: Rule, sets: list[tuple[Any, ...]]) -> Floats:
    weights = np.array([[arm in arms for arm in rule.treatments] for arms in sets]) * rule.shares
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _column(rule: Rule, trial: Trial, j: int) -> Floats:
    """The patients' values in a column of ``rule.coef`` after the intercept."""
    p = trial.X.shape[1]
    return trial.X[:, j - 1] if j <= p else rule.terms[j - 1 - p](trial.X)

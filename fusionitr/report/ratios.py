"""The odds, rate or hazard ratio of each arm against one of them, as a trial's report gives it.

Each is the marginal ratio in the rows of the two arms, under weights that balance them. Nothing is
shrunk. The variance is the sandwich, by subject, and Bonferroni's bound makes the intervals
simultaneous.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, stdtrit

from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.trial import Trial

NAMES = {"binary": "Odds ratio", "count": "Rate ratio", "censored": "Hazard ratio"}
_FARTHEST = 20.0  # log hazard ratio; beyond it, one arm's events all precede the other's


def arm_ratios(trial: Trial, weight: Floats, reference: int, picked: bool) -> pd.DataFrame:
    """By arm: ``ratio``, ``ratio_lower`` and ``ratio_upper``; NaN if the ratio is 0 or infinite.

    If the reference was ``picked`` by the data, the intervals allow for every pair of arms.
    """
    found, parts = np.full((trial.n_arms, 3), np.nan), rows_by_arm(trial.arm, trial.n_arms)
    tail = 0.025 / (trial.n_arms - 1) / (trial.n_arms / 2 if picked else 1)
    y = trial.y == trial.y.max() if trial.kind == "binary" else trial.y
    for arm in np.delete(np.arange(trial.n_arms), reference):
        rows = np.concatenate([parts[arm], parts[reference]])
        treated, w, count = trial.arm[rows] == arm, weight[rows], trial.weight[rows]
        if trial.event is not None:
            estimate, influence = _cox(y[rows], trial.event[rows], treated, w)
        else:
            exposure = None if trial.exposure is None else trial.exposure[rows]
            estimate, influence = _odds_or_rate(y[rows], exposure, treated, w)
        if trial.subject is not None:
            influence = pd.Series(influence).groupby(trial.subject[rows]).sum().to_numpy()
            count = np.ones(len(influence))
        df = max(count.sum() - 1, 1)
        reach = -stdtrit(df, tail) * np.sqrt(np.sum(influence**2 / count) * (1 + 1 / df))
        found[arm] = np.exp(estimate + np.array([0, -reach, reach]))
    return pd.DataFrame(found, columns=["ratio", "ratio_lower", "ratio_upper"])


def _odds_or_rate(
    y: Floats, exposure: Floats | None, treated: Bools, weight: Floats
) -> tuple[float, Floats]:
    """The log ratio of events to non-events, or to exposure, and each row's influence on it."""
    parts = np.array([y, 1.0 - y if exposure is None else exposure]) * weight
    totals = np.array([np.bincount(treated, part) for part in parts])
    if not totals.all():
        return np.nan, np.nan * weight
    shares = parts / totals[:, treated.astype(int)]
    estimate = np.log(totals[0, 1] / totals[1, 1]) - np.log(totals[0, 0] / totals[1, 0])
    return float(estimate), np.where(treated, 1, -1) * (shares[0] - shares[1])


def _cox(time: Floats, event: Bools, treated: Bools, weight: Floats) -> tuple[float, Floats]:
    """Cox's log hazard ratio with Breslow's ties, and each row's influence (Lin and Wei, 1989)."""
    at = np.unique(time, return_inverse=True)[1]
    events = np.bincount(at, weight * event)
    control, other = (np.bincount(at, weight * z)[::-1].cumsum()[::-1] for z in (~treated, treated))
    with np.errstate(divide="ignore"):
        log_odds = np.log(other) - np.log(control)

    def score(estimate: float) -> float:
        return float(weight @ (event & treated) - events @ expit(log_odds + estimate))

    if not score(-_FARTHEST) > 0 > score(_FARTHEST):
        return np.nan, np.nan * weight
    estimate = brentq(score, -_FARTHEST, _FARTHEST)
    chance = expit(log_odds + estimate)  # that an event at each time is a treated patient's
    hazard = events / (control + other * np.exp(estimate))
    expected = treated * hazard.cumsum()[at] - (hazard * chance).cumsum()[at]
    residual = event * (treated - chance[at]) - np.exp(estimate * treated) * expected
    return estimate, weight * residual / (events @ (chance * (1 - chance)))

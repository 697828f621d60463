"""The thresholds, curves and products of covariates on which the choice of arm depended.

Only such a term can confound, so the default models of the propensity and of the outcome take
them. The search does not look at the outcome, and finds nothing in a randomised trial.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtri

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.bases import MOST_SQUARED, Features, Ramp, knots_of
from fusionitr.inputs.folds import shuffled_rows
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.imbalance import LEVEL, blocks_of, uneven_columns

_MOST_COLUMNS, _MOST_RAMPS, _MOST_PRODUCTS = 20, 6, 20
_MOST_ENTRIES = 1_000_000  # rows times arms on which ramps are sought
_CUTS = 100  # the number of independent tests that all the cuts of a column amount to
_FEWEST_ROWS = 10  # in an arm, and on each side of a step


def confounding_features(trial: Trial, splines: bool = False) -> Features:
    """The covariates and their squares, and the ramps and products that tell the arms apart.

    With ``splines``, each column that differs between the arms also gets a whole linear spline,
    since the outcome may bend where the propensity does not.

    Examples
    --------
    >>> from fusionitr.inputs.trial import as_trial
    >>> egfr = np.arange(1200) // 12
    >>> arm = np.arange(1200) % 4 < np.where(egfr < 60, 3, 1)
    >>> confounding_features(as_trial({"egfr": egfr}, egfr, arm)).ramps
    (Ramp(column=0, low=59.0, high=60.0),)
    """
    features, columns = Features.fit(trial), sorted(uneven_columns(trial)[:_MOST_COLUMNS])
    part = trial
    if columns and len(trial) * trial.n_arms > _MOST_ENTRIES:
        part = trial.take(shuffled_rows(trial, 0)[: _MOST_ENTRIES // trial.n_arms])
    ramps = tuple(ramp for column in columns for ramp in _ramps(part, features, column))
    features = replace(features, ramps=ramps)
    pairs = _products(trial, features)
    for j in columns if splines else ():
        ramps += tuple(Ramp(j, *ends) for ends in pairwise(knots_of(part.X[:, j], part.weight)))
    return replace(features, ramps=ramps, pairs=pairs)


def _ramps(trial: Trial, features: Features, column: int) -> list[Ramp]:
    """Add the step or the hinge that most improves a regression of the arms, while one is needed.

    The regression is of each arm's indicator on the column, its square and the ramps so far.
    Scaled by the arms' shares, a term's gain is chi-squared if it adds nothing.
    """
    sizes = trial.arm_sizes
    arms = np.flatnonzero(sizes >= _FEWEST_ROWS)
    order = np.argsort(trial.X[:, column], kind="stable")
    x, weight = trial.X[order, column : column + 1], trial.weight[order]
    below, root = np.cumsum(weight), np.sqrt(weight)[:, None]
    inner = np.minimum(below, below[-1] - below)[:-1] >= _FEWEST_ROWS
    cuts = np.flatnonzero((x[1:, 0] > x[:-1, 0]) & inner)
    if not len(arms) or not len(cuts):
        return []
    lowest, *knots = knots_of(x[:, 0], weight).tolist()
    hinges = [Ramp(0, lowest, knot) for knot in knots]
    bent = root * np.column_stack([hinge(x) for hinge in hinges])
    squares = np.append((bent**2).sum(axis=0), below[cuts])
    chosen = root * (trial.arm[order, None] == arms) / np.sqrt(sizes[arms] / sizes.sum())

    def products(table: Floats) -> Floats:
        """Of each hinge and each step with the table's columns, squared and added."""
        inner = np.vstack([bent.T @ table, np.cumsum(root * table, axis=0)[cuts]])
        return np.asarray(np.einsum("ij,ij->i", inner, inner))

    found: list[Ramp] = []
    own = Features(features.mean[[column]], features.inverse_scale[[column]])
    for _ in range(_MOST_RAMPS):
        basis = orth(np.hstack([root, root * replace(own, ramps=tuple(found))(x)]), rcond=1e-8)
        unexplained = np.maximum(squares - products(basis), 1e-6 * squares)
        gain = products(chosen - basis @ (basis.T @ chosen)) / unexplained
        if gain.max() < chdtri(min(len(arms), trial.n_arms - 1), LEVEL / _CUTS):
            break
        if (best := int(gain.argmax())) < len(hinges):
            found.append(hinges[best])
        else:
            cut = cuts[best - len(hinges)]
            found.append(Ramp(0, *x[cut : cut + 2, 0].tolist()))
    return [ramp._replace(column=column) for ramp in found]


def _products(trial: Trial, features: Features) -> tuple[tuple[int, int], ...]:
    """The pairs of terms, from different columns, whose covariance differs between arms."""
    source = np.array([*range(trial.X.shape[1]), *(ramp.column for ramp in features.ramps)])
    p, sizes = len(source), trial.arm_sizes
    arms = np.flatnonzero(sizes > 1)
    if not 2 <= trial.X.shape[1] <= MOST_SQUARED or len(arms) < 2:
        return ()
    totals, between, fourth = np.zeros((3, p, p))
    own = rows_by_arm(trial.arm, trial.n_arms)
    for arm in arms:
        first, second = np.zeros(p), np.zeros((p, p))
        for weight, X in blocks_of(trial, own[arm]):
            Z, root = features.terms(X), np.sqrt(weight)[:, None]
            first += weight @ Z
            second += (rows := root * Z).T @ rows
            fourth += (rows := rows * Z).T @ rows
        second -= np.outer(first, first) / sizes[arm]
        totals += second
        between += second**2 / (sizes[arm] - 1)
    df = (sizes[arms] - 1).sum()
    variance = fourth / sizes[arms].sum() - (totals / df) ** 2
    chi2 = (between - totals**2 / df) / np.where(variance > 1e-9, variance, np.inf)
    chi2 = np.triu(chi2 * (source[:, None] != source), 1).round(6).ravel()
    best = np.argsort(-chi2, kind="stable")[:_MOST_PRODUCTS]
    best = best[chi2[best] > chdtri(len(arms) - 1, LEVEL / (p * (p - 1) / 2))]
    return tuple(divmod(k, p) for k in sorted(best.tolist()))

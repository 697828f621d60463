"""A ridge regression for each arm, around a main effect that all arms share."""

import numpy as np

from fusionitr.evaluation.baselines.linear import LinearBaseline
from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.ridge import cross_validated_ridge


class RidgeRule(LinearBaseline):
    """Each arm's own intercept and slopes, shrunk towards those that all arms share.

    The shared slopes, the arms' slopes and the arms' intercepts each have their own penalty,
    tuned by held-out squared error. ``lam_`` is that on the arms' slopes. Covariates are
    standardised, except that two-valued ones span 2, so that a rare level is not inflated.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 400, random_state=0)
    >>> model = RidgeRule(random_state=0).fit(data.X, data.y, data.treatment)
    >>> data.world.score(model).regret < 0.3
    True
    """

    def _fit(self, trial: Trial, folds: Ints, rng: np.random.Generator) -> None:
        features, low, high = Features.fit(trial), trial.X.min(axis=0), trial.X.max(axis=0)
        two_valued = ((low == trial.X) | (high == trial.X)).all(axis=0) & (low < high)
        scale = np.divide(2, high - low, out=features.inverse_scale.copy(), where=two_valued)
        self._features = Features(features.mean, scale)
        *_, ridge = cross_validated_ridge(trial, lambda X: self._standardised(X)[:, 1:], folds)
        self.main_, self.effects_, self.lam_ = ridge.main, ridge.effects, ridge.penalty

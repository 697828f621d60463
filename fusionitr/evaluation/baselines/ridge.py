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
    tuned by held-out squared error. ``lam_`` is that on the arms' slopes.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 400, random_state=0)
    >>> model = RidgeRule(random_state=0).fit(data.X, data.y, data.treatment)
    >>> data.world.score(model).regret < 0.3
    True
    """

    def _fit(self, trial: Trial, folds: Ints, rng: np.random.Generator) -> None:
        self._features = Features.fit(trial)
        *_, ridge = cross_validated_ridge(trial, lambda X: self._standardised(X)[:, 1:], folds)
        self.main_, self.effects_, self.lam_ = ridge.main, ridge.effects, ridge.penalty

"""A random forest of the outcome on covariates and arm."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from fusionitr.evaluation.baselines.base import Baseline
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.learners import seeded
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial

# (max_features, min_samples_leaf): scikit-learn's defaults, and two smoother forests.
_SETTINGS = ((1.0, 1), (1 / 3, 1), (1 / 3, 5))
_PILOT_TREES, _TREES = 30, 100


class RandomForestRule(Baseline):
    """One forest of 100 trees on the covariates and an indicator of each arm.

    The share of columns tried at a split and the size of a leaf are tuned by out-of-bag error,
    or by ``cv`` if rows belong to subjects, whose other rows would be in the bag.

    Attributes
    ----------
    forest_ : RandomForestRegressor
    """

    def _fit(self, trial: Trial, folds: Ints, rng: np.random.Generator) -> None:
        check_entries(len(trial) * (trial.X.shape[1] + trial.n_arms), "The forest's table")
        # Trees work in single precision and ignore tiny differences, so units are taken out.
        self._origin, self._range = trial.X.min(axis=0), np.ptp(trial.X, axis=0)
        self._range[self._range == 0] = 1
        self._mean, self._spread = trial.y.mean(), trial.y.std() or 1.0
        self._position = np.argsort(np.argsort(np.unique(trial.arm, return_index=True)[1]))
        design, y = self._design(trial.X, trial.arm), (trial.y - self._mean) / self._spread
        weight = None if (trial.weight == 1).all() else trial.weight

        def pilot(share: float, leaf: int) -> tuple[float, RandomForestRegressor]:
            forest = RandomForestRegressor(_PILOT_TREES, max_features=share, min_samples_leaf=leaf)
            forest = seeded(forest, rng)
            if trial.subject is None:
                held_out = forest.set_params(oob_score=True).fit(design, y, weight).oob_prediction_
            else:
                split, params = PredefinedSplit(folds), {"sample_weight": weight}
                held_out = cross_val_predict(forest, design, y, cv=split, params=params)
            return float(trial.weight @ (y - held_out) ** 2), forest

        _, forest = min((pilot(*setting) for setting in _SETTINGS), key=lambda tried: tried[0])
        forest.set_params(n_estimators=_TREES, warm_start=True, oob_score=False)
        self.forest_ = forest.fit(design, y, weight)

    def _outcomes(self, X: Floats) -> Floats:
        arms = len(self._position)
        outcomes = np.empty((len(X), arms))
        step = max(4_000_000 // (arms * (arms + X.shape[1])), 1)
        for start in range(0, len(X), step):
            rows = X[start : start + step]
            design = self._design(rows.repeat(arms, axis=0), np.tile(np.arange(arms), len(rows)))
            outcomes[start : start + step] = self.forest_.predict(design).reshape(-1, arms)
        return np.asarray(self._mean + self._spread * outcomes)

    def _design(self, X: Floats, arm: Ints) -> np.ndarray:
        """The arms' indicators stand in the order of the shuffled rows, and not of their labels."""
        indicators = self._position[arm, None] == np.arange(len(self._position))
        return np.hstack([(X - self._origin) / self._range, indicators], dtype=np.float32)

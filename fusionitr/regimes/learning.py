"""Backward Q-learning.

The last stage's model is fitted to its outcome. Each earlier stage is fitted to what its patients
would have had if all their later arms had been the best ones::

    target[t] = reward[t] + target[t + 1] + max_a Q[t + 1](x, a) - Q[t + 1](x, arm received)

This is the observed outcome plus the estimated loss from each later arm. Unlike ``max_a Q`` alone,
it uses only the differences between arms, so a wrong main effect does not reach earlier stages.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fusionitr.evaluation.policies import expected, fit_to_trial, take_rows
from fusionitr.evaluation.settings import missing_of
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.learners import unwrap
from fusionitr.inputs.positions import positions
from fusionitr.inputs.trial import as_trial
from fusionitr.regimes.rules import within
from fusionitr.regimes.stages import Stage


def learn(learners: Sequence[Any], stages: Sequence[Stage]) -> list[Any]:
    """A fitted copy of each stage's learner."""
    models: list[Any] = []
    target = np.zeros(len(stages[0].weight))
    for learner, stage in zip(learners[::-1], stages[::-1], strict=True):
        target = target + stage.reward
        with within(stage.name):
            models.insert(0, _fit(clone(learner), stage, target))
        if stage is not stages[0]:
            rows = np.flatnonzero(stage.weight)
            model, X = unwrap(models[0], take_rows(stage.X, rows))
            Q = model.predict_outcome(X)
            best = Q.min(axis=1) if model.smaller_is_better else Q.max(axis=1)
            received = positions(stage.treatment[rows].tolist(), model.treatments_, "treatment")
            target = target + np.bincount(rows, best - expected(received, Q), len(target))
    return models


def _fit(learner: Any, stage: Stage, target: Floats) -> Any:
    if isinstance(learner, Pipeline):  # its earlier steps would read the rows of weight 0
        trial = as_trial(*stage.data(target), missing=missing_of(learner, None))
        return fit_to_trial(learner, stage.X, trial)
    return learner.fit(*stage.data(target))

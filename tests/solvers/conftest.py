from types import SimpleNamespace

import numpy as np
import pytest

from fusionitr import LeastSquares
from fusionitr.penalties import PairwiseFusion


@pytest.fixture
def study():
    """Five unequal arms in two groups, badly scaled columns, unequal row and pair weights."""
    rng = np.random.default_rng(3)
    labels = np.array(["ddI", "AZT", "placebo", "3TC", "d4T"])
    arm = rng.choice(5, 120, p=[0.4, 0.25, 0.2, 0.1, 0.05])
    X = np.column_stack([np.ones(120), rng.normal(size=(120, 2))])
    y = np.where(arm % 2, 1 + X[:, 1], -X[:, 1]) + X[:, 2] + rng.normal(size=120) / 2
    X, shared = X * [1, 30, 0.05], np.column_stack([X[:, 2], rng.normal(size=120)])
    weight, pairs = rng.uniform(0.5, 3, 120), np.triu(rng.uniform(0.1, 2, (5, 5)), 1)
    return SimpleNamespace(
        X=X,
        y=y,
        treatment=labels[arm],
        shared=shared,
        weight=weight,
        loss=LeastSquares(X, y, labels[arm], shared, weight),
        fusion=PairwiseFusion(pairs + pairs.T),
    )

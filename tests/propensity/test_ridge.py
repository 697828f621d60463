import numpy as np
import pytest

from fusionitr.inputs.trial import as_trial
from fusionitr.propensity import ridge


@pytest.mark.parametrize(("n", "p"), [(400, 2), (40, 30)])
def test_backfitting_tends_to_the_joint_ridge_of_each_fold(monkeypatch, n, p):
    for name, value in {"_ON_SLOPES": np.array([30.0]), "_ON_INTERCEPTS": np.array([50.0])}.items():
        monkeypatch.setattr(ridge, name, value)
    monkeypatch.setattr(ridge, "_SWEEPS", 100)
    rng = np.random.default_rng(0)
    X, arm, weight = rng.normal(size=(n, p)), rng.choice(3, n), rng.integers(1, 3, n)
    y, folds = arm * X[:, 0] + arm + rng.normal(size=n), np.arange(n) % 2
    y -= np.average(y, weights=weight)
    fits = ridge.cross_validated_ridge(as_trial(X, y, arm, None, None, weight), np.tanh, folds)
    own = np.column_stack([np.ones(n), np.tanh(X)])
    design = np.hstack([own, *(own * (arm == a)[:, None] for a in range(3))])
    for fold, fit in enumerate(fits):
        weighted = design.T * weight * (folds != fold)
        coef = np.linalg.solve(weighted @ design + np.diag(([50] + [30] * p) * 4), weighted @ y)
        np.testing.assert_allclose(fit.under(X, arm), design @ coef, atol=1e-5)
        np.testing.assert_allclose(fit(X)[np.arange(n), arm], design @ coef, atol=1e-5)

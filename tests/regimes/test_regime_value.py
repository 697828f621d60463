import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fusionitr import InputError
from fusionitr.datasets import make_two_stage
from fusionitr.evaluation import RidgeRule, rule_value
from fusionitr.regimes import Regime, regime_value

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def data():
    return make_two_stage("responders", 1500, (2, 3), random_state=0)


def test_the_value_equals_a_hand_calculation(monkeypatch):
    def arm_means(trial, folds, model, rng):
        """In place of the ridge: each arm's mean in the other fold."""
        means = [
            pd.Series(trial.y[folds != k]).groupby(trial.arm[folds != k]).mean() for k in (0, 1)
        ]
        return [lambda X, m=m: np.tile(m, (len(X), 1)) for m in means]

    monkeypatch.setattr("fusionitr.regimes.scores.cross_fit_outcomes", arm_means)
    first, second = list("aabaaaba"), ["p", "q", "p", None, "p", "q", "q", None]
    rewards = [[1, 0, 0, 2, 0, 1, 0, 0], [4, 1, 2, 3, 6, 2, 0, 5]]
    chances = [{"a": 0.8, "b": 0.2}, {"p": 0.25, "q": 0.75}]
    X, folds = [np.arange(8.0)[:, None]] * 2, [0, 0, 0, 0, 1, 1, 1, 1]
    found = regime_value(["a", "p"], X, rewards, [first, second], chances, cv=folds)

    # p has the means 6 and 3 in the other fold, so the later scores are -2, 6, -10, 3; 15, 3, 3, 5.
    targets = np.array([-1, 6, -10, 5, 15, 4, 3, 5])
    m = np.repeat([(15 + 4 + 5) / 3, (-1 + 6 + 5) / 3], 4)
    scores = m + np.array([1, 1, 0, 1, 1, 1, 0, 1]) / 0.8 * (targets - m)
    assert found.value.estimate == pytest.approx(scores.mean())
    assert found.value.standard_error == pytest.approx(stats.sem(scores))
    assert found.n_followed == 4
    assert found.effective_sample_size == pytest.approx(12.5**2 / (2 * 5**2 + 2 * 1.25**2))
    half = stats.t.ppf(0.975, found.effective_sample_size - 1) * stats.sem(scores)
    assert found.value.upper == pytest.approx(scores.mean() + half)


@pytest.mark.parametrize("binary", [False, True])
def test_one_stage_is_the_doubly_robust_value_of_a_rule(data, binary):
    rng, y = np.random.default_rng(0), data.y > 2 if binary else data.y
    subject = np.arange(1500) // 3
    rest = {"subject": subject, "sample_weight": rng.integers(0, 3, 1500), "cv": subject % 4}
    rule, X, arm, chance = data.world.first.best, data.X[0], data.treatment[0], data.propensity[0]
    plain = rule_value(rule, X, y, arm, chance, **rest).value
    staged = regime_value([rule], [X], y, [arm], [chance], **rest).value
    assert (staged.lower, staged.upper) == pytest.approx((plain.lower, plain.upper), rel=1e-9)


def test_confounding_at_the_second_stage_is_removed():
    rng, n = np.random.default_rng(1), 4000
    x, first = rng.normal(size=(n, 1)), rng.integers(2, size=n)
    state = first + rng.normal(size=n)
    second = (rng.random(n) < 1 / (1 + np.exp(-state))).astype(int)
    y = 2 * state + second + rng.normal(size=n)
    found = regime_value([1, 0], [x, state[:, None]], y, [first, second])
    assert found.value.lower < 2 < found.value.upper
    assert y[(first == 1) & (second == 0)].mean() < found.value.lower - 0.5
    assert found.best_sequence == (1, 1)
    assert found.gain.lower < -1 < found.gain.upper < 0
    mirrored = regime_value(
        [1, 0], [x, state[:, None]], -y, [first, second], smaller_is_better=True
    )
    assert mirrored.best_sequence == (1, 1)
    assert mirrored.gain.estimate == pytest.approx(found.gain.estimate, abs=0.05)


def test_a_learned_regime_is_judged_on_rows_that_it_has_not_seen(data):
    regime = Regime([RidgeRule()] * 2)
    found = regime.cross_fitted_value(data.X, data.rewards, data.treatment, cv=3)
    truth = data.world.score(regime.fit(data.X, data.rewards, data.treatment), 3000).value
    assert found.value.lower < truth < found.value.upper
    assert found.to_frame().loc["gain", "lower"] > 0
    assert "sequentially doubly robust" in str(found)


def test_what_the_data_cannot_say_is_undefined_or_refused(data):
    found = regime_value([1, "none"], data.X, data.y, data.treatment)
    assert "no row received 'none'" in str(found.value) == str(found.gain)
    few = [data.treatment[0], [1, 2, *[None] * 1498]]
    with pytest.raises(InputError, match=r"Stage 2 of 2: .* too few"):
        regime_value([1, 1], data.X, data.y, few)
    with pytest.raises(InputError, match="must be fitted"):
        regime_value(Regime([RidgeRule()] * 2), data.X, data.y, data.treatment)

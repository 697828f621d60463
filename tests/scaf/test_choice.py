"""What the default reports when the arms differ in their means alone."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF
from fusionitr.scaf.candidates import Kind
from fusionitr.scaf.summary import _why_ungrouped


def fit_means(seed, n, shares, means, **settings):
    rng = np.random.default_rng(seed)
    arm, X = rng.choice(len(means), n, p=shares), rng.normal(size=(n, 3))
    y = X[:, 0] + np.array(means)[arm] + rng.normal(size=n)
    return SCAF(random_state=0, **settings).fit(X, y, arm)


def fit_control(seed, effect, **settings):
    return fit_means(seed, 2000, [1 / 3] + [1 / 30] * 20, [0] + [effect] * 20, **settings)


@pytest.mark.parametrize("seed", range(3))
def test_a_control_is_parted_from_many_equal_arms(seed):
    assert fit_control(seed, 0.3).groups_ == [[0], list(range(1, 21))]


def test_a_control_is_not_parted_for_its_size_alone():
    counts = [len(fit_control(seed, 0).groups_) for seed in range(10)]
    assert 2 not in counts
    assert counts.count(1) >= 9


def test_groups_need_no_modifier():
    found = [fit_means(seed, 600, None, [0, 1] * 3).groups_ for seed in range(8)]
    assert found.count([[0, 2, 4], [1, 3, 5]]) >= 7


def test_a_small_effect_spread_over_many_arms_is_not_given_up_for_the_control():
    rng = np.random.default_rng(0)
    arm = np.repeat(np.arange(31), [900] + [60] * 30)
    noise = rng.normal(size=len(arm))
    noise -= pd.Series(noise).groupby(arm).transform("mean").to_numpy()
    X = rng.normal(size=(len(arm), 1))
    model = SCAF(random_state=0).fit(X, 0.13 * (arm > 0) + noise, arm)  # z = 3.2
    assert model.groups_ == [[0], list(range(1, 31))]
    assert 0 not in model.predict(X)


@pytest.mark.parametrize(("score", "reason"), [(0.9, "less held-out error"), (1.1, "no better")])
def test_the_summary_says_why_the_arms_stand_alone(score, reason):
    rows = [(Kind.MEANS, 6, 1.0, True), (Kind.NO_MODIFIERS, 2, score, False)]
    tuning = pd.DataFrame(rows, columns=["fit", "n_groups", "score", "chosen"])
    note = _why_ungrouped(SimpleNamespace(tuning_=tuning, treatments_=range(6), criterion="auto"))
    assert reason in note
    assert "n_groups=2" in note


def test_a_fixed_number_of_groups_is_a_cut_of_its_own_tree():
    model = fit_control(0, 0.5, n_groups=2)
    assert model.groups_ == model.tree_.cut(n_groups=2) == [[0], list(range(1, 21))]


def test_given_folds_make_the_direction_a_mirror(data):
    X, y, arm = data
    folds = np.arange(len(y)) % 5
    larger = SCAF(cv=folds, random_state=0).fit(X, y, arm)
    smaller = SCAF(cv=folds, smaller_is_better=True, random_state=0).fit(X, -y, arm)
    np.testing.assert_allclose(smaller.coef_, -larger.coef_, rtol=1e-6, atol=1e-9)

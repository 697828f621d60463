from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

from fusionitr import SCAF, InputError
from fusionitr.datasets import make_two_stage
from fusionitr.evaluation import RidgeRule
from fusionitr.files.regimes import load_regime, save_regime
from fusionitr.plots.regime import plot_regime
from fusionitr.regimes import Regime


@pytest.fixture(scope="module")
def data():
    return make_two_stage("responders", 700, (4, 6), random_state=0)


@pytest.fixture(scope="module")
def regime(data):
    return Regime([SCAF(random_state=0)] * 2).fit(data.X, data.rewards, data.treatment)


class ArmMeans(BaseEstimator):
    """Q is each arm's mean, and the outcome that it was fitted to is kept."""

    smaller_is_better = False

    def fit(self, X, y, treatment, propensity, subject, sample_weight):
        self.y_, kept = y, sample_weight > 0
        self.means_ = pd.Series(y[kept]).groupby(treatment[kept]).mean()
        self.treatments_ = self.means_.index.tolist()
        return self

    def predict_outcome(self, X):
        return np.tile(self.means_, (len(X), 1))


def test_three_stages_match_a_hand_calculation():
    arms = [list("aabb"), ["p", "q", None, "q"], [7, 7, 9, np.nan]]
    rewards = [[1, 0, 0, 0], [0, 2, 0, 1], [1, 3, 6, 10]]
    models = Regime([ArmMeans()] * 3).fit([np.zeros((4, 1))] * 3, rewards, arms).models_
    assert models[2].y_.tolist() == [1, 3, 6, 10]  # arm 7 has the mean 2, and so loses 4 to arm 9
    assert models[1].y_.tolist() == [5, 9, 6, 11]  # p has the mean 5, and so loses 5 to q
    assert models[0].y_.tolist() == [11, 9, 6, 11]


def test_one_stage_is_scaf(data):
    X, y, arm = data.X[0], data.rewards[0], data.treatment[0]
    regime, model = Regime([SCAF(random_state=3)]), SCAF(random_state=3).fit(X, y, arm)
    np.testing.assert_array_equal(regime.fit([X], y, [arm]).models_[0].coef_, model.coef_)
    np.testing.assert_array_equal(regime.predict(X), model.predict(X))
    assert not hasattr(regime.stages[0], "coef_")


def test_each_stage_finds_its_own_groups_and_modifiers(data, regime):
    assert [m.groups_ for m in regime.models_] == [
        data.world.first.groups,
        data.world.second.groups,
    ]
    assert "state" in regime.models_[1].modifiers_
    assert data.world.score(regime, 500).regret < 0.1
    assert f"Stage 2 of 2: {pd.notna(data.treatment[1]).sum()} of 700" in regime.summary()
    assert [len(ax.get_yticklabels()) for ax in plot_regime(regime)] == [4, 6]


def test_a_first_arm_that_pays_only_through_the_second_is_found():
    data = make_two_stage("delayed", 1500, (2, 3), random_state=0)
    regime = Regime([RidgeRule(random_state=0)] * 2).fit(data.X, data.y, data.treatment)
    myopic = data.world.score(lambda X, t: regime.predict(X, 1) if t else np.ones(len(X)), 500)
    assert data.world.score(regime, 500).regret < myopic.regret / 3


def test_rows_of_patients_who_faced_no_decision_are_ignored_and_direction_is_kept(data):
    def advice(X, y, **options):
        regime = Regime([RidgeRule(cv=np.arange(700) % 3, **options)] * 2)
        return regime.fit(X, y, data.treatment, data.propensity).predict(X[0]).tolist()

    blank = data.X[1].mask(pd.Series(data.treatment[1]).isna())
    assert advice([data.X[0], blank], -data.y, smaller_is_better=True) == advice(data.X, data.y)


def test_a_saved_regime_recommends_the_same(data, regime, tmp_path):
    save_regime(regime, path := tmp_path / "regime.json")
    for stage, X in enumerate(data.X):
        np.testing.assert_array_equal(load_regime(path).predict(X, stage), regime.predict(X, stage))
    with pytest.raises(InputError, match="stage must be from 0 to 1"):
        load_regime(path).predict(data.X[1], stage=2)
    path.write_text(path.read_text().replace('"state"', '"stage"'))
    with pytest.raises(InputError, match=r"Stage 2 of 2.*checksum"):
        load_regime(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"event": d.y > 0}, "censored"),
        (lambda d: {"X": d.X[0]}, "X must be a list with an entry for each of the 2"),
        (lambda d: {"y": d.rewards * 2}, "unless it is the final outcome"),
        (lambda d: {"y": [d.y, d.propensity[1]]}, "Stage 2 of 2: y is missing"),
        (lambda d: {"X": [d.X[0], d.X[1][:50]]}, "Keep a row for every patient"),
        (lambda d: {"X": [d.X[0], d.X[1][::-1]]}, "indexes .* disagree"),
        (lambda d: {"treatment": d.treatment[::-1]}, "Stage 1 of 2: treatment is missing"),
        (lambda d: {"treatment": [d.treatment[0], [None] * 700]}, "No patient has a treatment"),
    ],
)
def test_data_that_it_cannot_use_are_refused(data, change, message):
    given = {"X": data.X, "y": data.y, "treatment": data.treatment} | change(data)
    with pytest.raises(InputError, match=message):
        Regime([RidgeRule()] * 2).fit(**given)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (lambda: SCAF(), "must be a list"),
        (lambda: [SCAF, SCAF], r"such as SCAF\(\)"),
        (lambda: [SCAF(), SCAF(smaller_is_better=True)], "same at every stage"),
        (lambda: [SCAF(loss="logistic")] * 2, "only the last stage"),
    ],
)
def test_stages_that_do_not_go_together_are_refused(data, stages, message):
    with pytest.raises(InputError, match=message):
        Regime(stages()).fit(data.X, data.y > 2, data.treatment)


def test_the_generator_scores_a_regime_by_what_its_followers_get():
    world = replace(make_two_stage("delayed", 10, (2, 3)).world, response=1.0)
    data, arms = world.sample(30_000, 0), (2, 1)
    followed = (data.treatment[0] == 2) & (pd.isna(data.treatment[1]) | (data.treatment[1] == 1))
    weights = followed / np.nan_to_num(data.propensity[1], nan=1)
    score = world.score(lambda X, stage: np.full(len(X), arms[stage]), 5000)
    assert np.average(data.y, weights=weights) == pytest.approx(score.value, abs=0.12)
    assert score.value + score.regret == pytest.approx(
        world.score(world.best, 5000).value, abs=0.03
    )

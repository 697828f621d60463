"""Values of responses, counts and censored times, with gaps, and of pipelines."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from statsmodels.stats.proportion import proportion_confint

from fusionitr import InputError
from fusionitr.evaluation import RandomForestRule, RidgeRule, cross_fitted_value, rule_value


def draw(kind, n=600):
    """The arm 2 suits a high x and the arm 0 a low one. The arm 2 is followed for half as long."""
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame({"x": rng.normal(size=n)}), rng.choice(3, n, p=[0.4, 0.25, 0.35])
    eta, span = (arm - 1) * X["x"].to_numpy(), rng.uniform(1, 3, n) * np.where(arm == 2, 1, 2)
    death = rng.exponential(np.exp(eta))
    return {"X": X, "treatment": arm} | {
        "binary": {"y": rng.random(n) < expit(eta)},
        "count": {"y": rng.poisson(span * np.exp(eta)), "exposure": span},
        "censored": {"y": np.minimum(death, span), "event": death <= span},
    }[kind]


@pytest.mark.parametrize("events", [0, 3, 40])
def test_one_arms_probability_has_about_wilsons_interval(events):
    arm, y = np.arange(400) % 2, np.arange(400) % 2 == 1
    y[: 2 * events : 2] = True
    found = rule_value(0, np.ones((400, 1)), y, arm, method="normalised", random_state=0)
    wilson = proportion_confint(events, 200, method="wilson")
    assert found.value.estimate == pytest.approx(events / 200)
    assert (found.value.lower, found.value.upper) == pytest.approx(wilson, rel=0.02, abs=1e-12)
    assert found.best_arm_value.lower < found.best_arm_value.upper == 1
    assert -1 <= found.gain.lower < found.gain.upper


def test_a_classifier_gives_its_probabilities_even_in_an_arm_with_no_events():
    data = draw("binary")
    data["y"] = np.where(data["treatment"] == 1, 3, 3 + 2 * data["y"])
    prior, mean = (
        rule_value(2, **data, outcome_model=model, random_state=0).to_frame()
        for model in (DummyClassifier(), DummyRegressor())
    )
    pd.testing.assert_frame_equal(prior, mean)


def test_a_rate_is_the_mean_of_counts_over_exposures():
    data = draw("count")
    rates = (data["y"] / data["exposure"])[data["treatment"] == 2]
    assert rule_value(2, **data, method="normalised").value.estimate == pytest.approx(rates.mean())
    first = np.argmax(data["treatment"] == 2)
    data["y"][first], data["exposure"][first] = 1, 1e-4
    assert rule_value(2, **data, method="normalised").value.estimate < 1.05 * rates.mean()


def test_a_rate_that_rests_on_one_large_count_has_few_degrees_of_freedom():
    arm, y = np.arange(400) % 2, np.full(400, 50)
    y[0] = 250
    found = rule_value(0, np.ones((400, 1)), y, arm, exposure=np.ones(400), method="normalised")
    value = found.value
    assert (value.estimate, value.standard_error) == pytest.approx((51, 1), rel=0.01)
    assert (value.upper - value.lower) / 2 == pytest.approx(4.303, rel=0.02)  # t with 2 of them


def test_mean_survival_in_the_colon_trial_is_lifelines(real_data):
    table = pd.read_csv(real_data / "colon" / "patients.csv").query("etype == 2")
    data = table[["age", "sex", "nodes", "extent"]], table["time"], table["rx"]
    options = {"event": table["status"], "missing": "impute", "horizon": 1826, "random_state": 0}
    curves = [KaplanMeierFitter().fit(arm["time"], arm["status"]) for _, arm in table.groupby("rx")]
    areas = [restricted_mean_survival_time(curve, 1826) for curve in curves]
    for method, tolerance in (("normalised", 1e-9), ("dr", 0.015)):
        found = rule_value("Obs", *data, method=method, **options)
        np.testing.assert_allclose(found.arm_values, areas, rtol=tolerance)


def test_survival_past_an_arms_follow_up_is_not_identified():
    data = draw("censored")
    found = rule_value(2, **data, horizon=5.5, random_state=0)
    assert "follow-up of 2 ended well before the horizon of 5.5" in found.value.reason
    assert found.arm_values.isna().tolist() == [False, False, True]
    assert rule_value(2, **data).value.defined


@pytest.mark.parametrize("baseline", [RidgeRule, RandomForestRule])
@pytest.mark.parametrize("kind", ["count", "censored"])
def test_baselines_are_not_misled_by_shorter_follow_up(baseline, kind):
    model = baseline(random_state=0).fit(**draw(kind))
    x = np.linspace(0.7, 1.5, 20)[:, None]
    assert np.mean(model.predict(x) == 2) > 0.8 < np.mean(model.predict(-x) == 0)
    outcomes = model.predict_outcome(100 * np.vstack([x, -x]))
    assert 0 <= outcomes.min() < outcomes.max() <= (model.horizon_ or np.inf)
    assert rule_value(model, **draw(kind)).horizon == model.horizon_


class Spy(BaseEstimator):
    seen: ClassVar[list] = []

    def __init__(self, horizon=None, missing="impute"):
        self.horizon, self.missing = horizon, missing

    def fit(self, X, y, treatment, event):
        self.seen.append((self.horizon, X.isna().sum().tolist(), len(event) == len(y)))
        return self

    def predict(self, X, extrapolate=False):
        assert extrapolate
        return X["site"].isna().to_numpy() * 1


def test_folds_get_one_horizon_and_the_rows_with_their_gaps():
    data, row = draw("censored"), np.arange(600)
    data["X"] = data["X"].assign(site=np.where(row % 3, "u", "v")).mask(np.c_[row < 10, row < 60])
    found = cross_fitted_value(Spy(), **data, cv=row % 2)
    assert Spy.seen == [(found.horizon, [5, 30], True)] * 2
    assert found.recommended_shares[1] == pytest.approx(0.1)
    with pytest.raises(InputError, match="missing='impute'"):
        cross_fitted_value(RidgeRule(), **data)
    assert cross_fitted_value(RidgeRule(), **data, missing="impute", cv=2).gain.estimate > 0


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_is_a_learner_with_its_last_steps_settings(routing):
    data, rule = draw("count"), RidgeRule(smaller_is_better=True, random_state=1)
    with config_context(enable_metadata_routing=routing):
        piped = cross_fitted_value(make_pipeline(StandardScaler(), rule), **data, cv=2)
    assert piped.smaller_is_better
    assert piped.value == cross_fitted_value(rule, **data, cv=2).value


def test_a_threshold_that_chose_the_arm_is_not_taken_for_an_effect():
    rng = np.random.default_rng(0)
    low = (egfr := rng.normal(80, 20, 4000)) < 55
    arm = (np.outer(low, [1, 0, -1]) + rng.gumbel(size=(4000, 3))).argmax(axis=1)
    y = rng.normal(size=4000) - 6 * low
    found = rule_value(0, egfr[:, None], y, arm, random_state=0)
    np.testing.assert_allclose(found.arm_values, y.mean(), atol=0.1)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("censored", {"horizon": -1}, "a time above 0"),
        ("censored", {"event": None, "rule": RidgeRule(horizon=2)}, "needs event="),
        ("binary", {"horizon": 1}, "event is not given"),
        ("binary", {"outcome_model": LinearSVC()}, "needs predict_proba"),
        ("count", {"outcome_model": DummyClassifier()}, "is a classifier"),
    ],
)
def test_bad_input_is_named(kind, change, message):
    with pytest.raises(InputError, match=message):
        rule_value(**{"rule": 0} | draw(kind) | change)

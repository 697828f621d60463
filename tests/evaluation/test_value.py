import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression

from fusionitr import SCAF, InputError
from fusionitr.datasets import make_scenario
from fusionitr.evaluation import cross_fitted_value, rule_value

ARMS = np.array(["<b>x</b>", "=1+1", "NA"])
CHANCES = np.array([0.2, 0.3, 0.5])
METHODS = ["dr", "normalised", "ipw"]


def draw(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": rng.normal(size=n) * 1e3, "age": rng.uniform(size=n)})
    arm = rng.choice(3, n, p=CHANCES)
    y = 3 * X["age"] + (arm - 1) * X["dose"] / 1e3 + 0.6 * (arm == 1) + rng.normal(size=n)
    return {"X": X, "y": y.to_numpy(), "treatment": ARMS[arm], "propensity": CHANCES[arm]}


def by_dose(X):
    return np.where(X["dose"] > 0, "NA", "<b>x</b>")


def take(data, rows):
    return {k: v.iloc[rows] if k == "X" else v[rows] for k, v in data.items()}


class NearestRow(BaseEstimator):
    """Memorises its rows: repeats the nearest one's arm if that went well."""

    def fit(self, X, y, treatment, propensity=None):
        self.x_ = np.asarray(X)[:, 1]
        self.advice_ = np.where(y > np.median(y), treatment, np.roll(treatment, 1))
        return self

    def predict(self, X):
        return self.advice_[np.abs(np.asarray(X)[:, [1]] - self.x_).argmin(axis=1)]


def test_the_weighting_estimators_equal_a_hand_calculation():
    data = ([[0], [1], [2], [3], [4], [5]], [1, 2, 4, 8, 16, 32], list("abcabc"))
    propensity, rule = {"a": 0.5, "b": 0.25, "c": 0.25}, list("abaacc")
    plain = rule_value(rule, *data, propensity, method="ipw", cv=2, random_state=0).value
    assert plain.estimate == pytest.approx((2 + 8 + 16 + 128) / 6)
    assert plain.standard_error == pytest.approx(stats.sem([2, 8, 0, 16, 0, 128]))
    found = rule_value(rule, *data, propensity, method="normalised", cv=2, random_state=0)
    assert found.value.estimate == pytest.approx(154 / 12)
    assert (found.n_followed, found.effective_sample_size) == (4, pytest.approx(144 / 40))


@pytest.mark.parametrize("randomised", [False, True])
def test_the_doubly_robust_value_equals_a_plain_calculation(randomised):
    data, folds = draw(), np.arange(300) % 3
    X, y, received = data["X"], data["y"], data["treatment"][:, None] == ARMS
    scores = np.zeros((300, 3))
    for fold in range(3):
        for arm in range(3):
            train, held = (folds != fold) & received[:, arm], folds == fold
            mean = LinearRegression().fit(X[train], y[train]).predict(X[held])
            scores[held, arm] = mean + received[held, arm] * (y[held] - mean) / CHANCES[arm]
    table = (by_dose(X)[:, None] == ARMS) * 1.0
    if randomised:
        table = 0.7 * table + 0.1
    rule = pd.DataFrame(table, columns=ARMS).iloc[:, ::-1] if randomised else by_dose
    found = rule_value(rule, **data, outcome_model=LinearRegression(), cv=folds)
    own = (scores * table).sum(axis=1)
    single = scores[np.arange(300), np.searchsorted(ARMS, found.best_arms)[folds]]
    for estimate, terms in [
        (found.value, own),
        (found.best_arm_value, single),
        (found.gain, own - single),
    ]:
        assert estimate.estimate == pytest.approx(terms.mean())
        assert estimate.standard_error == pytest.approx(stats.sem(terms))
    np.testing.assert_allclose(found.recommended_shares, table.mean(axis=0))


def test_one_arm_under_estimated_shares_has_the_t_interval_of_its_mean():
    data = draw() | {"propensity": None}
    y = data["y"][data["treatment"] == "=1+1"]
    expected = stats.t.interval(0.9, len(y) - 1, y.mean(), stats.sem(y))
    for method, tolerance in [("normalised", 1e-3), ("ipw", 3e-3)]:
        found = rule_value("=1+1", **data, method=method, level=0.9).value
        assert found.estimate == pytest.approx(y.mean())
        assert (found.lower, found.upper) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("method", METHODS)
def test_copies_within_a_subject_add_no_information(method):
    data, rows = draw(), np.repeat(np.arange(300), 4)
    options = {"method": method, "outcome_model": DummyRegressor() if method == "dr" else None}
    once = rule_value(by_dose, **data, cv=np.arange(300) % 3, **options)
    copied = rule_value(by_dose, **take(data, rows), subject=rows, cv=rows % 3, **options)
    pd.testing.assert_frame_equal(copied.to_frame(), once.to_frame())
    assert copied.effective_sample_size == pytest.approx(once.effective_sample_size)


@pytest.mark.parametrize("method", METHODS)
def test_weights_are_repeated_and_deleted_rows(method):
    data, weight, folds = draw(), np.arange(300) % 4, np.arange(300) % 3
    rows = np.repeat(np.arange(300), weight)
    repeated = rule_value(by_dose, **take(data, rows), method=method, cv=folds[rows])
    for rule in (by_dose, by_dose(data["X"])):
        weighted = rule_value(rule, **data, sample_weight=weight, method=method, cv=folds)
        pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame())


def test_a_table_too_large_to_keep_gives_the_same_values(monkeypatch):
    kept = rule_value(by_dose, **draw(), random_state=0)
    monkeypatch.setattr("fusionitr.evaluation.judge._MOST_KEPT", 0)
    assert rule_value(by_dose, **draw(), random_state=0).to_frame().equals(kept.to_frame())


def test_units_shifts_and_row_order_do_not_matter():
    data = draw()
    moved = take(data, np.random.default_rng(1).permutation(300))
    moved |= {"y": 1e3 * moved["y"] + 1e6, "X": moved["X"] * [1e-6, 1e6] + [0, 1e6]}
    first, second = (rule_value(by_dose, **d, random_state=0) for d in (data, moved))
    assert (second.value.estimate - 1e6) / 1e3 == pytest.approx(first.value.estimate)
    np.testing.assert_allclose(second.to_frame().loc["gain"], 1e3 * first.to_frame().loc["gain"])


def test_smaller_is_better_mirrors_the_values_and_keeps_the_gain():
    data, folds = draw(), np.arange(300) % 3
    up = rule_value(by_dose, **data, cv=folds)
    down = rule_value(by_dose, **data | {"y": -data["y"]}, cv=folds, smaller_is_better=True)
    assert down.best_arm == up.best_arm == "=1+1"
    assert down.value.lower == pytest.approx(-up.value.upper)
    assert down.gain.estimate == pytest.approx(up.gain.estimate)
    assert "smaller outcomes are better" in str(down)


@pytest.mark.parametrize("method", METHODS)
def test_a_rule_that_no_row_followed_is_undefined(method):
    data = draw()
    found = rule_value(np.where(data["treatment"] == "NA", "=1+1", "NA"), **data, method=method)
    assert not found.value.defined
    assert not found.gain.defined
    assert found.best_arm_value.defined
    assert "undefined: no row received what the rule recommends" in str(found)
    found = rule_value(np.where(data["X"]["age"] > 0.9, "new", "NA"), **data, method=method)
    assert "no row received 'new'" in str(found.value)


def test_one_follower_gives_no_interval():
    data = draw()
    advice = np.where(data["treatment"] == "NA", "=1+1", "NA")
    advice[0] = data["treatment"][0]
    found = rule_value(advice, **data, method="normalised").value
    assert found.estimate == pytest.approx(data["y"][0])
    assert np.isnan(found.lower)
    assert "no interval" in str(found)


def test_the_best_arm_gains_exactly_nothing_over_itself():
    data = draw()
    found = rule_value("NA", **data | {"y": data["y"] + 5 * (data["treatment"] == "NA")})
    assert found.to_frame().loc["gain"].tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("followed", [0, 1, 2])
def test_a_rule_that_is_nearly_the_best_arm_has_a_narrow_interval_for_its_gain(followed):
    data = draw()
    data["y"] = data["y"] + 5 * (data["treatment"] == "NA")
    advice = np.full(300, "NA", dtype=object)
    advice[np.flatnonzero(data["treatment"] == "=1+1")[:followed]] = "=1+1"
    advice[np.argmax(data["treatment"] == "<b>x</b>")] = "=1+1"
    gain = rule_value(advice, **data, random_state=0).gain
    truth = np.where(advice == "NA", 0, 0.6 - 5 - data["X"]["dose"] / 1e3).mean()
    assert truth - 0.1 < gain.lower < truth < gain.upper < truth + 0.1


def test_the_best_of_many_equal_arms_is_not_flattered():
    honest, picked = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        data = rng.normal(size=(600, 1)), rng.normal(size=600), np.arange(600) % 30
        found = rule_value(0, *data, method="normalised", random_state=seed)
        honest.append(found.best_arm_value.estimate)
        picked.append(found.arm_values.max())
    assert abs(np.mean(honest)) < 0.15 < 0.35 < np.mean(picked)


def test_the_default_outcome_model_removes_most_of_the_noise_that_can_be_removed():
    data = make_scenario(3, 2000, random_state=0)
    columns = data.X, data.y, data.treatment, data.propensity
    follows = data.treatment == data.world.best(data.X)
    best = data.means.max(axis=1)
    ideal = stats.sem(best + follows * (data.y - best) / data.propensity)
    found = [rule_value(data.world.best, *columns, random_state=seed) for seed in range(5)]
    assert np.mean([each.value.standard_error for each in found]) < 1.25 * ideal


def test_cross_fitting_exposes_a_learner_that_memorises():
    data = draw(900)
    data["y"] = np.random.default_rng(1).normal(size=900)
    inside = rule_value(NearestRow().fit(**data), **data, random_state=0)
    outside = cross_fitted_value(NearestRow(), **data, random_state=0)
    assert outside.value.lower < 0 < outside.value.upper < inside.value.lower
    assert "overstated" in str(inside)
    assert "overstated" not in str(outside)


def test_cross_fitting_equals_a_plain_loop():
    data, folds, advice = draw(), np.arange(300) % 4, np.empty(300, dtype=object)
    for fold in range(4):
        model = NearestRow().fit(**take(data, folds != fold))
        advice[folds == fold] = model.predict(data["X"][folds == fold])
    learner, totals = NearestRow(), []
    found = cross_fitted_value(
        learner, **data, cv=folds, progress=lambda it, total: totals.append(total) or it
    )
    assert found.value == rule_value(advice, **data, cv=folds).value
    assert totals == [4]
    assert not hasattr(learner, "x_")


def test_one_seed_fixes_the_users_own_models():
    options = {
        "outcome_model": RandomForestRegressor(2),
        "propensity_model": RandomForestClassifier(2),
        "propensity": None,
        "cv": 2,
    }
    values = [rule_value(by_dose, **draw() | options, random_state=s).value for s in (0, 0, 1)]
    assert values[0] == values[1] != values[2]


def test_thin_arms_constant_columns_and_more_columns_than_rows():
    data = draw(40)
    data["treatment"][0] = "rare"
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 60))).add_prefix("z")
    data |= {"X": data["X"].join(noise).assign(one=1), "propensity": None}
    data["y"] = np.where(data["treatment"] == "rare", 100, data["y"])
    for outcome_model in (None, LinearRegression()):
        found = rule_value(by_dose, **data, outcome_model=outcome_model, random_state=0)
        assert np.isfinite(found.to_frame()).all(axis=None)
        assert "rare" not in found.best_arms


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "aipw"}, "method must be one of"),
        ({"level": 95}, "between 0 and 1"),
        ({"smaller_is_better": "no"}, "True or False"),
        ({"method": "ipw", "outcome_model": LinearRegression()}, "serves method='dr'"),
        ({"outcome_model": "forest"}, "needs predict"),
        ({"propensity_model": RandomForestClassifier()}, "not both"),
        ({"propensity": np.zeros(300)}, "0 or negative in 300"),
        ({"rule": ["NA"] * 7}, "one value for each of the 300 rows"),
        ({"rule": [None] * 300}, "missing in 300"),
        ({"rule": np.full((300, 3), 0.5)}, "must sum to 1"),
        ({"rule": np.full((300, 2), 0.5)}, "each of the 3 arms"),
        ({"rule": np.tile([2, -1, 0], (300, 1))}, "negative"),
        ({"rule": pd.Series("NA", index=range(1, 301))}, "indexes of X and rule disagree"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        rule_value(**{"rule": by_dose} | draw() | change)


def test_the_best_arms_standard_error_allows_for_ties_between_arms():
    estimates, errors = [], []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        data = np.zeros((200, 1)), rng.normal(size=200), np.arange(200) % 5
        found = rule_value(0, *data, method="normalised", random_state=seed).best_arm_value
        estimates.append(found.estimate)
        errors.append(found.standard_error)
    assert np.std(estimates) > 1.2 / np.sqrt(40)
    assert np.mean(errors) == pytest.approx(np.std(estimates), rel=0.1)


def test_long_tables_are_compressed_without_changing_the_outcome_model():
    data, folds, rows = draw(60), np.arange(60) % 3, np.arange(60).repeat(10)
    short = rule_value(by_dose, **data, sample_weight=np.full(60, 10), cv=folds)
    long = rule_value(by_dose, **take(data, rows), cv=folds[rows])
    pd.testing.assert_frame_equal(long.to_frame(), short.to_frame(), rtol=1e-9)


@pytest.mark.parametrize("method", ["dr", "normalised"])
def test_confounding_by_a_product_of_covariates_is_removed(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    product = X[:, 0] * X[:, 2]
    arm = rng.binomial(1, 1 / (1 + np.exp(-0.7 * product)))
    y = product + rng.normal(size=4000)
    assert y[arm == 1].mean() > 0.25  # though the value of either arm is 0
    value = rule_value(1, X, y, arm, method=method, random_state=0).value
    assert abs(value.estimate) < min(2 * value.standard_error, 0.1)


def test_a_learner_may_have_its_own_folds_and_tuples_for_arms():
    data = make_scenario(1, 200, random_state=0)
    arm, folds = np.asarray(data.treatment) > 5, np.arange(200) % 3
    model = SCAF(cv=folds, random_state=0)
    plain, tuples = (
        cross_fitted_value(model, data.X, data.y, labels, cv=2, random_state=0)
        for labels in (arm, pd.Series([("drug", late) for late in arm.tolist()]))
    )
    assert plain.gain.estimate > 0
    assert tuples.value.estimate == pytest.approx(plain.value.estimate)

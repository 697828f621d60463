"""The default at the signals, and under the noise, that real trials have."""

import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF
from validation import trials

PAIRS = [["A", "B"], ["C", "D"]]


def fit(*data, **extra):
    return SCAF(random_state=0).fit(*data, **extra)


def four_arms(n, seed, curve=lambda z: z):
    rng = np.random.default_rng(seed)
    X, arm = pd.DataFrame({"age": rng.uniform(30, 80, n)}), rng.choice(list("ABCD"), n)
    y = np.where(np.isin(arm, PAIRS[0]), 1, -1) * curve((X["age"].to_numpy() - 55) / 14)
    return X, y + rng.normal(size=n), arm, rng


def test_with_faint_evidence_the_rule_leans_to_the_likelier_arms():
    given = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, arm = rng.normal(size=(400, 4)), rng.choice(6, 400, p=[0.25] + [0.15] * 5)
        given.append(np.mean(fit(X, 0.3 * (arm > 0) + rng.normal(size=400), arm).predict(X) == 0))
    assert np.mean(given) < 0.1  # the placebo, which is the largest arm


def test_a_category_of_many_levels_does_not_crowd_out_the_modifier():
    X, y, arm, rng = four_arms(2000, 1)
    site = rng.integers(300, size=2000)
    model = fit(X.assign(site=site.astype(str)), y + 2 * rng.normal(size=300)[site], arm)
    assert (model.groups_, model.modifiers_) == (PAIRS, ["age"])
    gap = model.coef_.loc["A", "age"] - model.coef_.loc["D", "age"]
    assert gap == pytest.approx(2 / 14, rel=0.08)


def test_a_category_of_many_levels_can_be_the_modifier():
    X, y, arm, rng = four_arms(3000, 2, curve=np.zeros_like)
    site, lead = rng.integers(100, size=3000), rng.normal(size=100)
    X["site"] = site.astype(str)
    model = fit(X, y + np.where(np.isin(arm, PAIRS[0]), 1, -1) * lead[site], arm)
    assert (model.groups_, model.modifiers_) == (PAIRS, ["site"])
    assert np.mean(np.isin(model.predict(X), PAIRS[0]) == (lead[site] > 0)) > 0.85


def test_a_slip_of_the_pen_is_named_and_left_out():
    X, y, arm, _ = four_arms(600, 3)
    slipped = fit(X, np.where(np.arange(600) == 7, 2500, y), arm, sample_weight=np.arange(600) != 2)
    without = fit(X, y, arm, sample_weight=~np.isin(np.arange(600), [2, 7]))
    assert (slipped.outliers_, without.outliers_) == ([7], [])
    np.testing.assert_allclose(slipped.coef_, without.coef_)
    assert "positions 7" in " ".join(slipped.summary().notes)


def test_the_rule_follows_the_mean_of_a_skewed_outcome():
    """A lottery: nearly always the worst outcome, and the best mean by far."""
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(3000, 2)), rng.choice(["lottery", "safe", "safer"], 3000)
    prize = 100 * (rng.random(3000) < 0.04) * rng.lognormal(0, 0.3, 3000)
    y = np.where(arm == "lottery", prize, 1.0) + 0.3 * rng.normal(size=3000)
    model = fit(X, y, arm)
    assert (set(model.predict(X)), model.outliers_) == ({"lottery"}, [])
    true_mean, error = 4 * np.exp(0.3**2 / 2), pd.Series(y[arm == "lottery"]).sem()  # median 0
    assert model.predict_outcome(X)[:, 0].mean() == pytest.approx(true_mean, abs=2 * error)


def test_arms_can_be_grouped_by_their_slopes_alone():
    X, y, arm, _ = four_arms(800, 4)
    y += pd.Series({"A": 2.0, "B": -1.0, "C": 0.0, "D": 3.0})[arm].to_numpy()
    assert len(fit(X, y, arm).groups_) == 4
    model = SCAF(group_by="slopes", random_state=0).fit(X, y, arm)
    assert model.groups_ == PAIRS
    assert model.coef_.loc["A", "age"] == pytest.approx(model.coef_.loc["B", "age"], rel=0.02)
    assert model.coef_.loc["A", "intercept"] - model.coef_.loc["B", "intercept"] == pytest.approx(
        3, abs=0.3
    )


def test_the_order_of_the_columns_changes_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, [2, 2, 2, 5], (300, 4)), columns=list("pqrs"))
    X["site"], arm = rng.choice(list("uvw"), 300), rng.integers(6, size=300)
    y = rng.random(300) < 0.3 + 0.2 * (arm % 2) * X["p"]
    first, second = fit(X, y, arm), fit(X.iloc[::-1, ::-1], y[::-1], arm[::-1])
    np.testing.assert_allclose(first.together_, second.together_)
    np.testing.assert_allclose(first.predict_outcome(X), second.predict_outcome(X), rtol=1e-7)


@pytest.mark.parametrize(
    "curve",
    [lambda z: z**2 - 1, lambda z: np.sign(z - 0.4), lambda z: np.sign(0.8 - abs(z - 0.2))],
    ids=["U", "step", "window"],
)
@pytest.mark.parametrize("shrink", [True, False])
def test_a_curved_effect_is_noticed(curve, shrink):
    X, y, arm, _ = four_arms(800, 5, curve)
    model = SCAF(shrink=shrink, cv=2, n_lams=8, random_state=0).fit(X, y, arm)
    assert (model.groups_, model.modifiers_) == (PAIRS, ["age"])
    assert np.mean(np.isin(model.predict(X), PAIRS[0]) == (curve((X["age"] - 55) / 14) > 0)) > 0.93


def test_a_product_of_modifiers_is_noticed_unless_effects_are_linear():
    X, y, arm, rng = four_arms(800, 6, curve=np.zeros_like)
    X["dose"] = rng.normal(size=800)
    y = y + np.where(np.isin(arm, PAIRS[0]), 1, -1) * X["dose"] * (X["age"] - 55) / 14
    assert (fit(X, y, arm).groups_, fit(X, y, arm).modifiers_) == (PAIRS, ["age", "dose"])
    assert not SCAF(effects="linear", random_state=0).fit(X, y, arm).rule_.varying[3:].any()


def test_drift_in_an_adaptive_trial_is_not_taken_for_an_effect():
    rng = np.random.default_rng(0)
    time = np.linspace(0, 1, 3000)
    chance = 0.15 + 0.7 * time
    X, new = (
        pd.DataFrame({"stage": rng.choice(["mild", "severe"], 3000)}),
        rng.random(3000) < chance,
    )
    y = 2 * time + rng.normal(size=3000)
    assert len(fit(X, y, new).groups_) == 2
    model = fit(X, y, new, np.where(new, chance, 1 - chance))
    assert (model.balanced_, len(model.groups_)) == (True, 1)


def screen(shared, seed=0, lines=150):
    """Every line meets seven drugs of three classes, and only the first class has a biomarker."""
    rng, kind = np.random.default_rng(seed), np.array([0, 0, 0, 1, 1, 1, 2])
    X = pd.DataFrame(rng.random((lines, 25)) < 0.3).add_prefix("gene")
    y = np.outer(X["gene0"], kind == 0) + rng.normal(0, 0.4, (lines, 7))
    y += shared * rng.normal(size=(lines, 3))[:, kind]
    line, drug = np.indices(y.shape).reshape(2, -1)
    return fit(X.iloc[line].reset_index(drop=True), y.ravel(), drug, subject=line)


def test_noise_that_a_class_of_drugs_shares_shows_the_class_and_makes_no_biomarkers():
    model = screen(shared=0.8)
    assert model.groups_ == [[0, 1, 2], [3, 4, 5], [6]]
    assert model.modifier_probability_["gene0"] > 0.99
    assert model.modifier_probability_.drop("gene0").mean() < 0.25
    assert screen(shared=0.0).groups_ == [[0, 1, 2], [3, 4, 5, 6]]


def test_a_strong_square_is_not_taken_for_a_window():
    rng = np.random.default_rng(3)
    X, arm = pd.DataFrame({"z": rng.uniform(-2, 2, 900)}), rng.choice(3, 900, p=[0.2, 0.3, 0.5])
    model = fit(X, 3 * (arm - 1) * X["z"] ** 2 + rng.normal(size=900), arm)
    assert [factor.shape for factor in model.rule_.terms[0].factors] == ["square"]


@pytest.mark.parametrize(
    ("name", "best"), [("STAR, mathematics", "small"), ("colon, death", "Lev+5FU")]
)
def test_trials_with_a_known_answer(real_data, name, best):
    data = trials.load(real_data, name)
    model = SCAF(missing="impute", random_state=0).fit(**data)
    assert set(model.predict(data["X"])) == {best}
    assert "event" not in data or model.groups_ == [["Lev", "Obs"], ["Lev+5FU"]]

"""Responses, counts, censored times and gaps, against other libraries and closed forms."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy.special import expit
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from fusionitr import SCAF, InputError, load_rule, save_rule, verify
from fusionitr.losses import Loss
from fusionitr.penalties import MCP, PairwiseFusion

PAIRS = [["A", "B"], ["C", "D"]]
N = 1500
RNG = np.random.default_rng(1)
X = pd.DataFrame({"age": RNG.uniform(30, 80, N), "dose": 1e-3 * RNG.normal(size=N)})
ARM = RNG.choice(list("ABCD"), N, p=[0.15, 0.35, 0.2, 0.3])
FIRST = np.isin(ARM, PAIRS[0])
ETA = np.where(FIRST, 1, -1) * (0.3 + (X["age"].to_numpy() - 55) / 20) + 400 * X["dose"].to_numpy()
EXPOSURE, DEATH, END = RNG.uniform(0.5, 2, N), RNG.exponential(np.exp(-ETA)), RNG.uniform(0, 4, N)
OUTCOMES = {
    "binary": {"y": RNG.random(N) < expit(ETA - 0.5)},
    "count": {"y": RNG.poisson(EXPOSURE * np.exp(ETA - 0.5)), "exposure": EXPOSURE},
    "censored": {"y": np.minimum(DEATH, END), "event": DEATH < END},
}
DESIGN = X.assign(first=1.0 * FIRST, first_age=FIRST * X["age"])


def own_arm(table):
    return table[np.arange(N), np.searchsorted(list("ABCD"), ARM)]


def other_library(kind):
    """The fit that is told the groups and the modifier, and each row's expected outcome."""
    data = OUTCOMES[kind]
    if kind == "censored":
        fit = CoxPHFitter().fit(DESIGN.assign(**data), "y", "event")
        curves = fit.predict_survival_function(DESIGN, np.linspace(0.001, 1.999, 1000))
        return fit.params_, 2 * curves.mean().to_numpy()
    family = sm.families.Binomial() if kind == "binary" else sm.families.Poisson()
    fit = sm.GLM(
        1.0 * data["y"], sm.add_constant(DESIGN), family, exposure=data.get("exposure")
    ).fit()
    return fit.params, fit.predict(sm.add_constant(DESIGN)).to_numpy()


@pytest.mark.parametrize("kind", OUTCOMES)
def test_the_default_is_near_the_likelihoods_maximum_on_the_true_groups(kind, tmp_path):
    model = SCAF(horizon=2.0 if kind == "censored" else None, random_state=0)
    model.fit(X, treatment=ARM, **OUTCOMES[kind])
    assert (model.groups_, model.modifiers_) == (PAIRS, ["age"])
    coef, expected = other_library(kind)
    gap = model.coef_.loc["B"] - model.coef_.loc["D"]
    assert gap["age"] == pytest.approx(coef["first_age"], rel=0.05)
    assert abs(own_arm(model.predict_outcome(X)) / expected - 1).mean() < 0.04
    better = (ETA * np.where(FIRST, 1, -1) - 400 * X["dose"] * np.where(FIRST, 1, -1) > 0) ^ (
        kind == "censored"
    )
    assert np.mean(np.isin(model.predict(X), PAIRS[0]) == better) > 0.93

    save_rule(model, tmp_path / "rule.json")
    rule, costs = load_rule(tmp_path / "rule.json").on_modifiers(), {"A": 0.1, "B": 0.1}
    best = (model.predict_outcome(X) - [0.1, 0.1, 0, 0]).argmax(axis=1)
    np.testing.assert_array_equal(np.isin(rule.predict(X, costs), PAIRS[0]), best < 2)
    np.testing.assert_array_equal(rule.effect_draws(X[:3]), model.rule_.effect_draws(X[:3]))


@pytest.mark.parametrize("kind", OUTCOMES)
def test_the_path_methods_refit_is_that_maximum(kind):
    model = SCAF(n_groups=2, refit=True, n_lams=6).fit(X, treatment=ARM, **OUTCOMES[kind])
    assert (model.groups_, model.modifiers_) == (PAIRS, ["age"])
    gap, coef = model.coef_.loc["B"] - model.coef_.loc["D"], other_library(kind)[0]
    np.testing.assert_allclose(gap[["intercept", "age"]], coef[["first", "first_age"]], rtol=1e-4)
    assert verify(model.loss_, model.solution_.penalty, model.lam_, solvers=())


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("criterion", ["auto", "value", "bic"])
def test_the_path_method_tunes_under_each_loss(kind, criterion):
    model = SCAF(shrink=False, criterion=criterion, cv=2, n_lams=6, random_state=0)
    model.fit(X, treatment=ARM, **OUTCOMES[kind])
    assert not {"A", "C"} <= set(model.groups_[0])
    assert criterion != "auto" or model.groups_ == PAIRS


def test_any_two_values_are_a_binary_outcome():
    plain, coded = (
        SCAF(random_state=0).fit(X, y, ARM)
        for y in (OUTCOMES["binary"]["y"], 1 + 9 * OUTCOMES["binary"]["y"])
    )
    np.testing.assert_allclose(coded.predict_outcome(X), 1 + 9 * plain.predict_outcome(X))


@pytest.mark.parametrize("y", [ARM == "A", X["age"] > 55, (ARM != "A") & OUTCOMES["binary"]["y"]])
def test_separation_gives_a_finite_fit(y):
    chances = SCAF(random_state=0).fit(X, y, ARM).predict_outcome(X)
    assert ((chances >= 0) & (chances <= 1)).all()
    assert np.mean((own_arm(chances) > 0.5) == y) > 0.7


class Absolute(Loss):
    def expression(self, eta):
        return self.sample_weight @ cp.abs(self.y - eta) / len(self.y)


@pytest.mark.parametrize("loss", ["huber", Absolute])
def test_a_robust_loss_sees_through_cauchy_noise(loss):
    y = 50 + 10 * (ETA + 0.3 * np.random.default_rng(1).standard_cauchy(N))
    model = SCAF(loss=loss, cv=2, n_lams=6, random_state=0).fit(X[:300], y[:300], ARM[:300])
    assert (model.method_, model.groups_) == ("path", PAIRS)
    assert np.median(abs(own_arm(model.predict_outcome(X)) - 50 - 10 * ETA)) < 1


@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({}, {"event": 1 + (DEATH < END)}, "Say which value is the event"),
        ({}, {"event": np.where(DEATH < END, "dead", "alive")}, "Say which value is the event"),
        ({}, {"event": np.zeros(N)}, "All times are censored"),
        ({}, {"exposure": EXPOSURE - 1}, "exposure must be above 0"),
        ({"loss": "squared"}, {"event": DEATH < END}, "event needs loss='cox'"),
        ({"loss": "cox"}, {}, "needs event"),
        ({"loss": "logistic"}, {}, "from 0 to 1"),
        ({"horizon": 99}, {"event": DEATH < END}, "horizon must lie"),
        ({"horizon": 1}, {}, "give event"),
    ],
)
def test_an_outcome_that_does_not_suit_the_loss_is_refused(settings, data, cause):
    with pytest.raises(InputError, match=cause):
        SCAF(**settings).fit(X, OUTCOMES["censored"]["y"], ARM, **data)


def test_gaps_are_filled_on_request_at_fit_and_in_the_saved_rule(tmp_path):
    rng = np.random.default_rng(2)
    full = X.assign(site=rng.choice(["u", "v"], N, p=[0.3, 0.7]))
    holed, y = full.mask(rng.random(full.shape) < 0.15), ETA + rng.normal(size=N)
    with pytest.raises(InputError, match="missing='impute'"):
        SCAF().fit(holed, y, ARM)
    model = SCAF(missing="impute", random_state=0).fit(holed, y, ARM)
    assert model.groups_ == PAIRS
    save_rule(model, tmp_path / "rule.json")
    filled = holed.fillna({"age": holed["age"].mean(), "dose": holed["dose"].mean(), "site": "v"})
    np.testing.assert_allclose(
        load_rule(tmp_path / "rule.json").outcomes(holed), model.predict_outcome(filled)
    )
    with pytest.raises(InputError, match="age"):
        model.predict(holed.assign(age=np.inf))


def test_score_is_the_doubly_robust_value(fitted, trial):
    X, y, arm = trial(seed=1)
    chance = pd.Series({"a": 0.1, "b": 0.3, "c": 0.15, "d": 0.2, "e": 0.25})
    given = fitted.predict(X)
    modelled = fitted.predict_outcome(X)[np.arange(len(y)), chance.index.get_indexer(given)]
    value = np.mean(modelled + (given == arm) * (y - modelled) / chance[arm].to_numpy())
    assert fitted.score(X, y, arm, chance.to_dict()) == pytest.approx(value)
    assert value == pytest.approx(4.0, abs=0.2)


def test_searches_need_no_scorer(data):
    X, y, arm = data
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {"lam": [1e-2, 1e3], "penalty__gamma": [2.0, 4.0]}
        search = GridSearchCV(
            SCAF(MCP(PairwiseFusion()), n_lams=2), grid, cv=2, error_score="raise"
        )
        assert search.fit(X, y, treatment=arm).best_params_["lam"] == 1e-2
        model = SCAF(smaller_is_better=True, random_state=0)
        scores = cross_val_score(model, X, -y, params={"treatment": arm}, cv=2)
    assert scores.mean() == pytest.approx(4.0, abs=0.3)
    with pytest.raises(InputError, match="enable_metadata_routing"):
        search.best_estimator_.score(X, y)


def test_searches_need_no_routing_if_the_treatment_is_a_column(data):
    X, y, arm = data
    table, model = pd.DataFrame(X).add_prefix("z").assign(arm=arm, p=0.2), SCAF(random_state=0)
    named = cross_val_score(model, table, y, params={"treatment": "arm", "propensity": "p"}, cv=2)
    half = len(y) // 2
    model.fit(X[:half], y[:half], arm[:half], 0.2)
    assert named[1] == pytest.approx(model.score(X[half:], y[half:], arm[half:], 0.2))
    with pytest.raises(InputError, match="no column of that name"):
        model.fit(table, y, "drug")


@pytest.mark.parametrize("seed", range(4))
def test_a_few_centres_do_not_hide_an_effect(seed):
    centre = np.random.default_rng(seed).integers(2 + seed % 2, size=N)
    model = SCAF(random_state=0).fit(X, treatment=FIRST, subject=centre, **OUTCOMES["censored"])
    assert np.ptp(model.coef_["age"]) == pytest.approx(0.1, rel=0.15)


def test_mean_survival_is_kaplan_and_meiers_where_times_are_tied():
    rng = np.random.default_rng(0)
    death, end = np.ceil(rng.exponential(1 + FIRST)), np.ceil(rng.uniform(1, 6, N))
    time, event = np.minimum(death, end), death <= end
    model = SCAF(horizon=3, random_state=0).fit(X[["dose"]], time, FIRST, event=event)
    curves = [KaplanMeierFitter().fit(time[own], event[own]) for own in (~FIRST, FIRST)]
    expected = [restricted_mean_survival_time(curve, 3) for curve in curves]
    assert model.predict_outcome(X).mean() == pytest.approx(np.mean(expected), abs=0.02)


def test_a_regressor_that_takes_no_weights_serves_a_binary_outcome():
    y = np.random.default_rng(0).random(N) < expit(2 * np.sign(np.sin(X["age"] / 3)))
    model = SCAF(effects="linear", main_effect=KNeighborsRegressor(30), random_state=0)
    chances = model.fit(X[["age"]], y, ARM).predict_outcome(X)
    assert np.mean((own_arm(chances) > 0.5) == y) > 0.8


def test_one_event_in_a_moment_of_exposure_hides_no_effect():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(600, 3)), rng.choice(list("ABCD"), 600)
    exposure = rng.uniform(0.5, 2, 600)
    y = rng.poisson(exposure * np.exp(0.4 * np.isin(arm, ["A", "B"]) + 0.3 * X[:, 0]))
    exposure[0], y[0] = 1e-6, 1
    model = SCAF(random_state=0).fit(X, y, arm, exposure=exposure)
    assert model.groups_ == [["A", "B"], ["C", "D"]]

"""The estimator's contract, and each setting against an independent calculation."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import NotFittedError

from fusionitr import SCAF, InputError, LeastSquares, group_stability, solve, verify
from fusionitr.datasets import make_scenario
from fusionitr.penalties import MCP, SCAD, Log, PairwiseFusion, Penalty
from fusionitr.plots import plot_dendrogram

GROUPS = [["a", "b", "c"], ["d", "e"]]


def assert_groups_are_a_cut(model):
    assert model.tree_.cut(n_groups=len(model.groups_)) == model.groups_
    np.testing.assert_allclose(model.coef_.sum() / (1 + model.coef_.abs().max()), 0, atol=1e-9)


def test_it_finds_the_groups_the_modifier_and_the_effects(fitted):
    assert (fitted.groups_, fitted.modifiers_) == (GROUPS, ["age"])
    assert list(fitted.coef_) == ["intercept", "age", "dose", "count"]
    gap = fitted.coef_.loc["a"] - fitted.coef_.loc["e"]
    assert gap["age"] == pytest.approx(0.2, abs=0.02)
    assert gap["intercept"] + 50 * gap["age"] == pytest.approx(0.6, abs=0.2)
    assert_groups_are_a_cut(fitted)
    assert len(fitted.coef_.drop_duplicates()) == 2


def test_it_says_how_sure_it_is(fitted):
    same = np.equal.outer(*[np.isin(fitted.treatments_, GROUPS[0])] * 2)
    assert (fitted.together_.to_numpy()[same] > 0.8).all()
    assert (fitted.together_.to_numpy()[~same] == 0).all()
    assert fitted.modifier_probability_["age"] == 1
    assert fitted.modifier_probability_.drop("age").max() < 0.5
    assert fitted.importance_.index[0] == "age"
    slopes = np.array([2, 2, 2, -2, -2])
    assert fitted.importance_["age"] == pytest.approx(slopes.std() / np.sqrt(3), rel=0.1)
    for joins, support in fitted.support_[["joins", "support"]].itertuples(index=False):
        arms = [arm for part in joins for arm in part]
        pairs = fitted.together_.loc[arms, arms].to_numpy()
        assert 1 - (1 - pairs[0]).sum() - 1e-12 <= support <= pairs.min()


def test_the_chosen_solution_passes_verification(fitted):
    assert fitted.solution_.groups == GROUPS
    assert verify(fitted.loss_, fitted.solution_.penalty, fitted.lam_).passed


def test_predictions(fitted, data):
    new = pd.DataFrame({"age": [35.0, 65.0], "dose": 0.0, "count": 0.0})
    assert fitted.predict(new).tolist() == ["e", "b"]
    shares = pd.Series(data[2]).value_counts().sort_index().to_numpy()
    best = np.array([[0, 0, 0, 1, 1], [1, 1, 1, 0, 0]]) * shares
    np.testing.assert_allclose(fitted.predict_proba(new), best / best.sum(axis=1, keepdims=True))
    z = np.array([[-0.75], [0.75]])
    truth = 3 + z + np.array([1, 1, 1, -1, -1]) * (0.3 + 2 * z)
    np.testing.assert_allclose(fitted.predict_outcome(new), truth, atol=0.25)


def test_costs_and_eligibility(fitted):
    new = pd.DataFrame({"age": [35.0, 65.0], "dose": 0.0, "count": 0.0})
    # The arm c is larger than a, but its posterior mean is further behind for these patients.
    assert fitted.predict(new, costs={"b": 0.01, "e": 0.01}).tolist() == ["d", "a"]
    assert fitted.predict(new, costs={"a": 0.01, "b": 0.01, "e": 0.01}).tolist() == ["d", "c"]
    assert fitted.predict(new, costs={"d": 9, "e": 9}).tolist() == ["b", "b"]
    assert fitted.predict(new, eligible=["a", "d"]).tolist() == ["d", "a"]
    table = pd.DataFrame([[1, 0, 0, 0, 0], [0, 0, 0, 1, 0]], columns=list("abcde")).astype(bool)
    assert fitted.predict(new, eligible=table).tolist() == ["a", "d"]
    np.testing.assert_array_equal(fitted.predict_proba(new, eligible=table), table)
    with pytest.raises(InputError, match="No arm is eligible"):
        fitted.predict(new, eligible=table & False)


def test_scikit_learn_conventions(fitted, data):
    X = data[0]
    assert fitted.feature_names_in_.tolist() == list(X)
    assert fitted.n_features_in_ == 3
    copy = clone(SCAF.as_published(cap=7.0))
    assert copy.get_params() == SCAF.as_published(cap=7.0).get_params() != SCAF().get_params()
    with pytest.raises(NotFittedError):
        copy.predict(X)
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(restored.predict_outcome(X), fitted.predict_outcome(X))
    assert restored.tree_.cut(n_groups=2) == GROUPS


def test_a_refit_is_least_squares_on_the_groups(data):
    X, y, arm = data
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    model = SCAF(n_groups=2, refit=True, main_effect="linear", effects="linear", random_state=0)
    model.fit(X, y, arm, sample_weight=weight)
    assert model.refitted_
    first = np.isin(arm, GROUPS[0])[:, None]
    main = np.column_stack([np.ones(len(y)), X])
    design = np.hstack([main, first * np.column_stack([np.ones(len(y)), X[model.modifiers_]])])
    coef = np.linalg.lstsq(design * np.sqrt(weight)[:, None], y * np.sqrt(weight))[0]
    gap = (model.coef_.loc["a"] - model.coef_.loc["e"])[["intercept", *model.modifiers_]]
    np.testing.assert_allclose(gap, coef[4:], rtol=1e-5)
    own = model.predict_outcome(X)[np.arange(len(y)), np.searchsorted(model.treatments_, arm)]
    np.testing.assert_allclose(own, design @ coef, atol=1e-5)


def test_the_published_fit_written_out_plainly(data):
    X, y, arm = data
    share = pd.Series(arm).map(pd.Series(arm).value_counts(normalize=True)).to_numpy()
    model = SCAF.as_published(lam=2e-3, screening=False, adaptive=False).fit(X, y, arm, share)
    z = np.column_stack([np.ones(len(y)), (X - X.mean()) / X.std(ddof=0)])
    root = share[:, None] ** -0.5
    residual = (y - z @ np.linalg.lstsq(z * root, y * root[:, 0])[0]) / y.std()
    coef = solve(LeastSquares(z, residual, arm), PairwiseFusion(), 2e-3, "clarabel").coef
    effects = z @ (coef - coef.mean(axis=0)).T * y.std()
    np.testing.assert_allclose(model.rule_.effects(X), effects, atol=1e-5)


def test_the_published_method_tunes_by_value(data):
    model = SCAF.as_published(random_state=0).fit(*data)
    assert not model.refitted_
    assert np.all(np.diff(model.solution_.history) <= 1e-12)
    assert model.tuning_.query("chosen")["score"].item() == pytest.approx(4.0, abs=0.3)
    assert model.lam_ == model.tuning_.query("chosen")["lam"].item()
    assert "age" in model.modifiers_
    assert_groups_are_a_cut(model)


def test_the_path_method_gives_the_same_coefficients_on_the_reference(data):
    ours, reference = (
        SCAF(lam=0.01, n_lams=2, solver=solver).fit(*data) for solver in ("fista", "clarabel")
    )
    assert {solution.solver for solution in reference.path_} == {"clarabel"}
    assert reference.groups_ == ours.groups_ == GROUPS
    np.testing.assert_allclose(reference.coef_, ours.coef_, rtol=1e-5)
    unpenalised = SCAF(lam=0.01, n_lams=2, refit=True).fit(*data).coef_
    assert (ours.coef_["age"] / unpenalised["age"]).max() < 0.98  # so the penalty was felt


def test_the_augmented_lagrangian_can_be_asked_for(data):
    model = SCAF(lam=0.01, n_lams=2, solver="lagrangian").fit(*data)
    assert {solution.solver for solution in model.path_} == {"lagrangian"}
    np.testing.assert_allclose(model.coef_, SCAF(lam=0.01, n_lams=2).fit(*data).coef_, rtol=1e-4)


def test_the_default_draws_the_same_tree_on_the_reference(data, fitted):
    reference = SCAF(solver="clarabel", n_lams=6, random_state=0).fit(*data)
    assert {solution.solver for solution in reference.path_} == {"clarabel"}
    assert reference.groups_ == GROUPS
    assert reference.tree_.heights[-1] == pytest.approx(fitted.tree_.heights[-1], rel=0.3)


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "bic"},
        {"criterion": "error"},
        {"criterion": "value"},
        {"lam": 1e-2},
        {"lam": 0},
        {"adaptive": False},
        {"screening": False},
        {"group_norm": "inf"},
        {"joint": False},
        {"shrink": False},
        {"refit": True},
        {"loss": "huber"},
    ],
    ids=str,
)
def test_every_way_to_tune_gives_a_cut_and_a_good_rule(data, settings):
    model = SCAF(cv=3, random_state=0, **settings).fit(*data)
    assert_groups_are_a_cut(model)
    right = np.isin(model.predict(data[0]), GROUPS[0]) == (data[0]["age"] > 47)
    assert right.mean() > 0.9


@pytest.mark.parametrize("shrink", [True, False])
@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_fixed_number_of_groups(data, count, shrink):
    model = SCAF(n_groups=count, shrink=shrink, random_state=0).fit(*data)
    assert len(model.groups_) == len(model.coef_.drop_duplicates()) == count
    assert_groups_are_a_cut(model)


def test_a_users_penalty_gives_its_own_solution():
    rng = np.random.default_rng(0)
    z, dose = rng.normal(size=(400, 2)), rng.integers(8, size=400)
    y = np.sin(dose) + z[:, 0] * dose / 4 + rng.normal(size=400)

    class Rising(Penalty):
        def expression(self, coef):
            return cp.sum_squares(cp.diff(coef, 2)) + cp.transforms.indicator([cp.diff(coef) >= 0])

    light, heavy = (SCAF(Rising(), lam=lam, n_lams=2).fit(z, y, dose) for lam in (1e-6, 50))
    assert (
        abs(heavy.coef_.diff().diff()).max().max()
        < 1e-3
        < abs(light.coef_.diff().diff()).max().max()
    )
    for model in (light, heavy):
        assert model.coef_["x0"].diff().min() > -1e-6
        solved = model.solution_.coef[:, 1] * y.std() / z[:, 0].std()
        np.testing.assert_allclose(model.coef_["x0"], solved - solved.mean(), atol=1e-4)
        assert verify(model.loss_, model.solution_.penalty, model.lam_).passed


class Spread(Penalty):
    def expression(self, coef):
        return cp.sum(cp.max(coef, axis=0) - cp.min(coef, axis=0))


class Elastic(Penalty):
    def expression(self, coef):
        first, second = np.triu_indices(coef.shape[0], 1)
        gaps = coef[first] - coef[second]
        return cp.sum(cp.abs(gaps)) + 0.1 * cp.sum_squares(gaps)


@pytest.mark.parametrize("penalty", [Spread(), Elastic()], ids=repr)
def test_a_penalty_with_only_an_expression_recovers_scenario_1(penalty):
    data = make_scenario(1, 600, random_state=10_000)
    model = SCAF(penalty, cv=3, random_state=0).fit(data.X, data.y, data.treatment)
    assert model.groups_ == data.groups
    assert_groups_are_a_cut(model)
    names = {label.get_text() for label in _tick_labels(plot_dendrogram(model))}
    assert names >= set(map(str, model.treatments_))


def _tick_labels(axes):
    return [*axes.get_xticklabels(), *axes.get_yticklabels()]


@pytest.mark.parametrize("concave", [Log, SCAD, MCP])
def test_concave_penalties(data, concave):
    model = SCAF(concave(PairwiseFusion()), cv=3, n_lams=10, random_state=0).fit(*data)
    assert model.groups_ == GROUPS
    assert model.solution_.history
    assert_groups_are_a_cut(model)


def test_the_same_seed_gives_the_same_fit_with_any_workers(data):
    forest = ExtraTreesRegressor(3, min_samples_leaf=10)
    one, two = (
        SCAF(main_effect=forest, shrink=False, cv=2, n_jobs=jobs, random_state=1).fit(*data)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(one.tuning_, two.tuning_)
    np.testing.assert_array_equal(one.predict_outcome(data[0]), two.predict_outcome(data[0]))
    assert one.groups_ == GROUPS


def test_stability_separates_sure_groups(data):
    table = group_stability(SCAF(cv=3, random_state=0), *data, n_resamples=4)
    assert table.loc[GROUPS[0], GROUPS[1]].to_numpy().max() == 0
    assert table.loc["d", "e"] >= 0.75
    pd.testing.assert_frame_equal(table, table.T)


@pytest.mark.parametrize(
    "settings",
    [{"criterion": "aic"}, {"cap": 0}, {"n_groups": 9}, {"penalty": "l1"}, {"lam": -1}, {"cv": 1}],
    ids=str,
)
def test_bad_settings_are_named(data, settings):
    with pytest.raises(InputError, match=next(iter(settings)).removeprefix("n_")):
        SCAF(**settings).fit(*data)

"""Data that break estimators like this one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from fusionitr import SCAF, InputError, group_stability

GROUPS = [["a", "b", "c"], ["d", "e"]]


def fit(*data, **extra):
    return SCAF(random_state=0).fit(*data, **extra)


def test_thin_arms_fit_and_are_named(data):
    X, y, arm = data
    model = fit(X, y, np.concatenate([["one", "two", "two"], arm[3:]]))
    assert model.thin_arms_ == ["one", "two"]
    assert any("Too few rows" in note and "two" in note for note in model.summary().notes)
    assert np.isfinite(model.predict_outcome(X)).all()


def test_more_columns_than_rows_and_duplicates(trial):
    X, y, arm = trial(90, noise=0.3)
    extra = pd.DataFrame(np.random.default_rng(1).normal(size=(90, 120))).add_prefix("noise")
    X = X.assign(twin=X["dose"]).join(extra)
    model = fit(X, y, arm)
    assert model.solution_.converged
    assert (model.groups_, model.modifiers_) == (GROUPS, ["age"])
    assert np.isfinite(model.predict_outcome(X)).all()


@pytest.mark.parametrize("make", [SCAF, SCAF.as_published])
def test_constant_columns(data, make):
    X, y, arm = data
    X = X.assign(all=0.1, in_arm=X["count"] ** 2 * (arm != "a"), once=np.arange(len(y)) == 0)
    model = make(cv=3, n_lams=6, random_state=0).fit(X, y, arm)
    assert "all" not in model.modifiers_
    assert "age" in model.modifiers_
    assert np.isfinite(model.coef_.to_numpy()).all()


@pytest.mark.parametrize("make", [SCAF, SCAF.as_published])
def test_a_constant_outcome_gives_one_group(data, make):
    X, y, arm = data
    model = make(cv=2, random_state=0).fit(X, np.full(len(y), 0.1), arm)
    assert len(model.groups_) == 1
    np.testing.assert_allclose(model.predict_outcome(X), 0.1)


def test_an_outcome_without_noise(trial):
    model = fit(*trial(noise=0))
    assert (model.groups_, model.modifiers_) == (GROUPS, ["age"])


@pytest.mark.parametrize(
    "labels", [[40, 7, 1000, -3, 12], ["<b>x</b>", "=1+1", "$5 to $10", "NA", "None"]], ids=str
)
def test_labels_come_back_and_do_not_matter(data, fitted, labels):
    X, y, arm = data
    names = dict(zip("abcde", labels, strict=True))
    treatment = pd.Categorical(pd.Series(arm).map(names), [*labels, labels[0] * 2])
    model = fit(X, y, treatment)
    assert model.treatments_ == model.coef_.index.tolist() == sorted(labels)
    assert sorted(model.groups_) == sorted(sorted(names[a] for a in g) for g in GROUPS)
    assert model.predict(X).tolist() == [names[a] for a in fitted.predict(X)]
    assert "<b>" not in model.summary()._repr_html_()
    assert all(str(label) in repr(model.summary()) for label in labels)


def test_a_category_is_kept_or_dropped_whole(data):
    X, y, arm = data
    rng = np.random.default_rng(1)
    X = X.assign(site=rng.choice(list("pqr"), len(y)), hand=rng.choice(["left", "right"], len(y)))
    model = fit(X, y + 3 * (X["site"] == "q") * np.isin(arm, GROUPS[0]), arm)
    assert model.modifiers_ == ["age", "site"]
    assert (model.coef_.filter(like="site") != 0).all(axis=None)
    with pytest.raises(InputError, match="moon"):
        model.predict(X.assign(site="moon"))


def test_columns_are_matched_by_name(data, fitted):
    X = data[0]
    moved = X[["count", "age", "dose"]]
    np.testing.assert_array_equal(fitted.predict_outcome(moved), fitted.predict_outcome(X))
    with pytest.raises(InputError, match="age"):
        fitted.predict(X.drop(columns="age"))
    with pytest.raises(InputError, match="age"):
        fitted.predict(X.assign(age=np.inf))


def test_bad_data_are_refused(data):
    X, y, arm = data
    for arguments, cause in [
        ((X, y, y), "discrete"),
        ((X, y, ["a"] * len(y)), "discrete"),
        ((X.assign(dose=np.nan), y, arm), "dose"),
        ((X, pd.Series(y, X.index + 1), arm), "index"),
        ((X, y, arm, 0.0), "propensit"),
        ((X, y, arm, np.full((len(y), 5), 0.3)), "sum"),
    ]:
        with pytest.raises(InputError, match=cause):
            fit(*arguments)


@pytest.mark.parametrize("make", [SCAF, SCAF.as_published])
def test_units_shifts_and_row_order_do_not_matter(trial, make):
    X, y, arm = trial(noise=3.0)  # so noisy that the choice is close
    order = np.random.default_rng(0).permutation(len(y))
    other = (X * [1e-6, 1e6, 1] + [0, 0, 1e6]).iloc[order]
    model = make(n_lams=8, random_state=0).fit(X, y, arm)
    for outcome in (1e-6 * y, y + 1e6):
        changed = make(n_lams=8, random_state=0).fit(other, outcome[order], arm[order])
        assert changed.groups_ == model.groups_
        np.testing.assert_array_equal(changed.predict(other), model.predict(X)[order])


def test_smaller_is_better(data, fitted):
    X, y, arm = data
    model = SCAF(smaller_is_better=True, random_state=0).fit(X, -y, arm)
    assert np.mean(model.predict(X) == fitted.predict(X)) > 0.99
    assert "smaller is better" in repr(model.summary())


def test_weights_repeat_and_delete_rows(data):
    X, y, arm = data
    weight = np.random.default_rng(0).integers(0, 3, len(y))
    folds, rows = np.arange(len(y)) % 3, np.repeat(np.arange(len(y)), weight)
    weighted = SCAF(cv=folds, random_state=0).fit(X, y, arm, sample_weight=weight)
    repeated = SCAF(cv=folds[rows], random_state=0).fit(X.iloc[rows], y[rows], arm[rows])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-6)
    np.testing.assert_allclose(weighted.together_, repeated.together_)


def test_copies_of_a_subject_count_once(data, fitted):
    X, y, arm = data
    rows = np.repeat(np.arange(len(y)), 8)
    model = fit(X.iloc[rows], y[rows], arm[rows], subject=rows)
    assert (model.groups_, model.modifiers_) == (GROUPS, ["age"])
    np.testing.assert_allclose(model.coef_["age"], fitted.coef_["age"], rtol=0.02)


def test_subjects_who_receive_every_arm():
    """Large differences between subjects neither hide the arms' nor spoil new predictions."""
    rng = np.random.default_rng(0)
    z, level = rng.normal(size=(130, 40)), 3 * rng.normal(size=130)
    subject, arm = np.divmod(np.arange(30 * 6), 6)
    y = level[subject] + (arm < 3) + 0.3 * rng.normal(size=len(arm))
    model = fit(z[subject], y, arm, subject=subject)
    assert set(model.predict(z)) <= {0, 1, 2}
    assert model.modifiers_ == []
    assert np.mean((model.predict_outcome(z[30:])[:, 5] - level[30:]) ** 2) < 1.5 * level.var()


def test_arms_that_saw_different_patients_are_not_split():
    """The effect is curved, so a line through each arm's own patients differs between arms."""
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, (3000, 2))
    table = softmax(z[:, :1] * np.array([-1.5, 1.5, -1.5, 1.5]), axis=1)
    arm = (table.cumsum(axis=1)[:, :-1] < rng.random((3000, 1))).sum(axis=1)
    y = np.where(arm < 2, 1, -1) * (z[:, 0] + 2 * z[:, 0] ** 2) + rng.normal(size=3000)
    for propensity in (table, None):
        model = SCAF(effects="linear", random_state=0).fit(z, y, arm, propensity)
        assert model.balanced_
        assert model.groups_ == [[0, 1], [2, 3]]
    assert (
        len(SCAF(effects="linear", balance=False, random_state=0).fit(z, y, arm, table).groups_) > 2
    )
    assert fit(z, y, arm, table).groups_ == [[0, 1], [2, 3]]


def test_a_curved_main_effect_is_noticed(data):
    X, y, arm = data
    bend = 4 * np.abs(X["count"] / 1e3)
    model = fit(X, y + bend, arm)
    assert model.groups_ == GROUPS
    own = model.predict_outcome(X)[np.arange(len(y)), np.searchsorted(model.treatments_, arm)]
    assert np.std(y + bend - own) < 0.6


def test_no_effect_gives_one_group(data):
    X, _, arm = data
    noises = np.random.default_rng(0).normal(size=(6, len(arm)))
    assert sum(len(fit(X, X["age"] / 20 + noise, arm).groups_) == 1 for noise in noises) >= 5


@pytest.mark.parametrize("share", [0, 0.01])
def test_a_column_that_follows_from_others_but_for_rounding(data, share):
    X, y, arm = data
    model = fit(X.assign(sum=(X["age"] + share * X["count"]).round(4)), y, arm)
    assert all(solution.converged for solution in model.path_)
    assert model.groups_ == GROUPS


def test_noise_that_grows_with_a_skewed_covariate_is_not_an_effect():
    rng = np.random.default_rng(0)
    X, arm = rng.lognormal(size=(2000, 2)), rng.integers(10, size=2000)
    assert len(fit(X, X[:, 0] * rng.normal(size=2000), arm).groups_) == 1


def test_weights_that_are_not_whole_do_not_count_as_repeated_rows():
    found = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        noise = rng.normal(size=(200, 3)), rng.normal(size=200), rng.integers(4, size=200)
        model = SCAF(random_state=0).fit(*noise, sample_weight=rng.lognormal(1, 0.7, 200))
        found.append(len(model.groups_))
    assert found.count(1) >= 7


def test_the_propensity_model_keeps_to_the_users_folds():
    rng = np.random.default_rng(0)
    X, y, arm = rng.normal(size=(150, 8)), rng.normal(size=150), rng.integers(6, size=150)
    folds, rows = np.arange(150) % 3, np.repeat(np.arange(150), 3)
    model = SCAF(cv=folds[rows], random_state=0).fit(X[rows], y[rows], arm[rows])
    assert model.propensity_.source == "arm shares"  # and not learned from a row's own copies


def test_a_rare_event_does_not_make_equal_arms_differ():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        noise = rng.normal(size=(2000, 2)), rng.binomial(1, 0.02, 2000), rng.integers(16, size=2000)
        found.append(len(SCAF(random_state=0).fit(*noise).groups_))
    assert found.count(1) >= 8


def test_a_mask_of_noughts_and_ones_is_not_taken_for_a_list_of_arms(data, fitted):
    with pytest.raises(InputError, match="True and False"):
        fitted.predict(data[0], eligible=[0, 0, 1, 1])


@pytest.mark.parametrize("shrink", [True, False])
@pytest.mark.parametrize("heavy", [10.0, 10.5])
def test_weights_keep_their_proportions_whole_or_not(heavy, shrink):
    rng, arm, counted = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) < 100
    y = arm * np.where(counted, 2.0, -2.0) + 0.3 * rng.normal(size=400)
    model = SCAF(shrink=shrink, n_lams=8, random_state=0)
    model.fit(np.ones((400, 1)), y, arm, sample_weight=np.where(counted, heavy, 1))
    gap = model.coef_.loc[1, "intercept"] - model.coef_.loc[0, "intercept"]
    assert gap == pytest.approx(2 * (heavy - 3) / (heavy + 3), rel=0.15)


@pytest.mark.parametrize("shrink", [True, False])
def test_resamples_may_lack_an_arm_a_level_or_every_event(data, shrink):
    X, y, arm = (part[:200] for part in data)
    X, arm = X.assign(site=["r", "q", *["u", "v"] * 99]), np.append(arm[:-1], "z")
    model = SCAF(shrink=shrink, cv=2, n_lams=4, random_state=0)
    assert group_stability(model, X, y, arm, n_resamples=6).loc["b", "e"] < 0.5
    if shrink:
        table = group_stability(model, X, abs(y), arm, event=np.arange(200) == 3, n_resamples=6)
        assert table.loc["a", "e"] == 1


def test_arms_may_be_tuples(data):
    X, y, arm = data
    model = fit(X, y, pd.Series([(label, 1) for label in arm]))
    assert set(model.predict(X, eligible=[("a", 1), ("d", 1)])) == {("a", 1), ("d", 1)}


def test_covariates_with_the_same_counts_are_not_taken_for_copies():
    u, v, arm, y = np.indices((2, 2, 2, 2)).reshape(4, -1)
    chance = 0.5 + 0.15 * (2 * arm - 1) * (u + v - 1)
    count = np.round(400 * np.where(y, chance, 1 - chance))
    model = fit(pd.DataFrame({"u": u, "v": v, "copy": 1 - v}), y, arm, sample_weight=count)
    assert len(model.modifiers_) == 2
    np.testing.assert_allclose(model.coef_["u"], model.coef_["v"] - model.coef_["copy"], rtol=0.05)

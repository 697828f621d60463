"""Comparisons of arms, against SciPy, statsmodels, lifelines and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from matplotlib import pyplot
from scipy import stats

from fusionitr import InputError
from fusionitr.datasets import Survival, World
from fusionitr.inference import compare_arms
from fusionitr.inference.multiplicity import AnyTwoGroups, LargestT
from fusionitr.inference.regression import regress
from fusionitr.inference.winner import winners_luck
from fusionitr.inputs.trial import as_trial
from fusionitr.plots.forest import plot_forest

LIMITS = ["difference", "lower", "upper"]


def unequal_arms(sizes, seed=0):
    rng = np.random.default_rng(seed)
    samples = [rng.normal(0.4 * k, 2, size) for k, size in enumerate(sizes)]
    return samples, np.concatenate(samples), np.repeat(list("abcde")[: len(sizes)], sizes)


@pytest.mark.parametrize("sizes", [(12, 7, 20, 9, 15), (3, 30, 40, 2), (5, 6)])
def test_without_covariates_it_is_dunnetts_test(sizes):
    (control, *others), y, arm = unequal_arms(sizes)
    found = compare_arms(None, y, arm, control="a", equal_variance=True).arms.iloc[1:]
    theirs = stats.dunnett(*others, control=control, random_state=0)
    statistic = found["difference"] / found["standard_error"]
    assert statistic.to_numpy() == pytest.approx(theirs.statistic, rel=1e-7)
    assert found["p_value"].to_numpy() == pytest.approx(theirs.pvalue, abs=1e-3)
    low, high = theirs.confidence_interval()
    assert (found["upper"] - found["lower"]).to_numpy() == pytest.approx(high - low, rel=3e-3)


def test_two_arms_with_a_noisy_small_one_give_welchs_test():
    rng = np.random.default_rng(0)
    small, large = rng.normal(3, 5, 8), rng.normal(0, 1, 60)
    found = compare_arms(None, [*small, *large], [1] * 8 + [0] * 60, control=0).arms.loc[1]
    welch = stats.ttest_ind(small, large, equal_var=False)
    assert found["difference"] / found["standard_error"] == pytest.approx(welch.statistic)
    assert found["p_value"] == pytest.approx(welch.pvalue, rel=0.02)


def test_the_covariances_are_statsmodels():
    rng = np.random.default_rng(0)
    design, sets = sm.add_constant(rng.normal(size=(90, 2))), rng.integers(3, size=90)
    y, weight = rng.standard_t(3, 90), rng.uniform(0.5, 2, 90)
    trial = as_trial(design, y, sets)
    wide = np.hstack([design * (sets == g)[:, None] for g in range(3)])
    fits, theirs = regress(trial, weight, sets, 3, design), sm.WLS(y, wide, weight).fit()
    assert fits.estimate.ravel() == pytest.approx(theirs.params)
    assert fits.sandwich.reshape(9, 9) == pytest.approx(theirs.cov_HC2)
    plain = regress(trial, np.ones(90), sets, 3, design).pooled.reshape(9, 9)
    assert plain == pytest.approx(sm.OLS(y, wide).fit().cov_params(), rel=1e-6)


def test_a_weight_is_repeated_rows_and_copies_within_a_subject_add_nothing():
    _, y, arm = unequal_arms((12, 7, 20))
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    weighted = compare_arms(None, y, arm, sample_weight=weight, control="b").arms
    repeated = compare_arms(None, y.repeat(weight), arm.repeat(weight), control="b").arms
    pd.testing.assert_frame_equal(weighted, repeated, rtol=1e-6)
    copies = compare_arms(None, y.repeat(3), arm.repeat(3), subject=np.arange(39).repeat(3)).arms
    pd.testing.assert_frame_equal(copies, compare_arms(None, y, arm).arms, rtol=1e-6)


def test_subjects_who_try_both_arms_give_the_paired_test():
    rng = np.random.default_rng(0)
    y = 5 * rng.normal(size=(40, 1)) + rng.normal([0, 0.5], size=(40, 2))
    found = compare_arms(None, y.ravel(), [0, 1] * 40, subject=np.arange(80) // 2, control=0)
    paired = stats.ttest_rel(y[:, 1], y[:, 0]).confidence_interval()
    assert found.arms.loc[1, ["lower", "upper"]].tolist() == pytest.approx(paired, abs=0.01)


def test_adjustment_removes_confounding_and_narrows_intervals():
    world = World(np.zeros((3, 3)), odds=lambda Z: np.exp(np.outer(Z[:, 0], [-1, 0, 1])))
    data = world.sample(1500, 0)
    crude = compare_arms(None, data.y, data.treatment, control=1).arms.loc[3]
    found = compare_arms(data.X, data.y, data.treatment, control=1).arms.loc[3]
    assert crude["lower"] > 0.5
    assert found["lower"] < 0 < found["upper"]
    assert found["standard_error"] < crude["standard_error"]


def test_mean_survival_is_lifelines():
    data = World(np.eye(2), outcome=Survival(2.0, dropout=np.array([0.1, 0.4]))).sample(400, 0)
    found = compare_arms(None, data.y, data.treatment, event=data.event, horizon=2.0)
    for arm, mean in found.arms["mean"].items():
        curve = KaplanMeierFitter().fit(*(v[data.treatment == arm] for v in (data.y, data.event)))
        assert mean == pytest.approx(restricted_mean_survival_time(curve, 2.0), abs=1e-3)


def test_an_arm_that_happened_to_have_no_event_is_not_thought_certain():
    y = np.r_[np.zeros(30), np.arange(600) % 20 == 0]
    assert compare_arms(None, y, [0] * 30 + [1] * 600, control=1).arms["p_value"][0] > 0.1


def test_an_arm_that_was_closed_to_half_the_patients_has_no_interval():
    old, arm = np.repeat([0, 1], 150), list("ABC") * 50 + list("AB") * 75
    y = old + np.random.default_rng(0).normal(size=300)
    for control in ("A", None):
        found = compare_arms({"old": old}, y, arm, control=control)
        assert found.arms.loc["C", LIMITS].isna().all()
        assert found.arms.loc["B", LIMITS].notna().all()
        assert np.isfinite(found.best_mean.lower)
    assert compare_arms({"old": old}, y, arm, control="C").arms["lower"].isna().all()


def test_smaller_is_better_mirrors_everything():
    _, y, arm = unequal_arms((140, 150, 160, 130, 170))
    up, down = compare_arms(None, y, arm), compare_arms(None, -y, arm, smaller_is_better=True)
    assert up.arms["could_be_best"].tolist() == down.arms["could_be_best"].tolist()
    assert not up.arms["could_be_best"]["a"]
    assert up.arms["lower"].to_numpy() == pytest.approx(-down.arms["upper"])
    assert up.best_mean.lower == pytest.approx(-down.best_mean.upper)


@pytest.mark.parametrize("control", [None, 0])
def test_most_of_the_luck_of_a_winner_among_equals_is_taken_off(control):
    draws = np.random.default_rng(0).normal(size=(100, 10))
    draws = draws[draws.argmax(axis=1) != 0]
    plain = draws.max(axis=1) if control is None else (draws.max(axis=1) - draws[:, 0]) / np.sqrt(2)
    luck = [winners_luck(merits, np.eye(10), control) for merits in draws]
    assert plain.mean() > 1
    assert abs(np.mean(plain - luck)) < 0.25


@pytest.mark.parametrize(("arms", "k"), [(2, 1), (10, 1), (10, 4), (100, 3), (1000, 10)])
def test_critical_values_invert_the_p_values(arms, k):
    df = np.array([12.0, 80.0, 5000.0])
    family = AnyTwoGroups(arms, k, 0.01)
    assert family.p_value(family.critical(0.05, df) ** 2, df) == pytest.approx(0.05, rel=1e-5)
    largest = LargestT(np.full(arms, 0.7))
    assert largest.p_value(largest.critical(0.05, df), df) == pytest.approx(0.05, rel=1e-5)


@pytest.mark.parametrize("wrong", [{"control": "z"}, {"level": 95}, {"horizon": 2.0}])
def test_bad_settings_are_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        compare_arms(None, *unequal_arms((5, 6))[1:], **wrong)


def test_the_forest_plot_keeps_labels_as_text():
    labels = np.repeat(["$5 to $10", r"\bad{", "c"], [12, 7, 20])
    found = compare_arms(None, unequal_arms((12, 7, 20))[1], labels, control="$5 to $10")
    ax = plot_forest(found, groups=[["c"], ["$5 to $10", r"\bad{"]])
    ax.figure.canvas.draw()
    assert r"\$5 to \$10" in ax.get_xlabel()
    assert ax.get_yticklabels()[0].get_text() == found.best
    pyplot.close(ax.figure)

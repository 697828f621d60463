import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time

from fusionitr.inputs.trial import as_trial
from fusionitr.propensity.censoring import kaplan_meier, restricted_outcome


def tied(n=300):
    """Whole weeks, so that events and censorings tie. The last arm's follow-up ends early."""
    rng = np.random.default_rng(0)
    arm, weight = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.integers(1, 4, n)
    death, end = rng.geometric(0.02 * (1 + arm)), rng.integers(0, np.where(arm == 2, 20, 150))
    return np.minimum(death, end).astype(float), death <= end, arm, weight


def test_the_curve_is_lifelines():
    time, event, _, weight = tied()
    ours, theirs = kaplan_meier(time, event, weight), KaplanMeierFitter()
    theirs.fit(time, event, weights=weight)
    np.testing.assert_allclose(ours.survival, theirs.survival_function_at_times(ours.times))
    np.testing.assert_allclose(ours.at_risk, theirs.event_table["at_risk"])
    assert ours.mean(33.5) == pytest.approx(restricted_mean_survival_time(theirs, 33.5))


@pytest.mark.parametrize("horizon", [10, 60.5])
def test_without_covariates_each_arms_mean_is_the_area_under_its_curve(horizon):
    time, event, arm, weight = tied()
    trial = as_trial(np.ones((300, 1)), time, arm, sample_weight=weight, event=event)
    outcome = restricted_outcome(trial, horizon)
    for rows in (arm == a for a in range(3)):
        curve = KaplanMeierFitter().fit(time[rows], event[rows], weights=weight[rows])
        area = restricted_mean_survival_time(curve, horizon)
        assert np.average(outcome[rows], weights=weight[rows]) == pytest.approx(area)


@pytest.mark.parametrize("augment", [False, True])
def test_censoring_that_follows_prognosis_in_one_arm_leaves_no_bias(augment):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(20_000, 2)), rng.choice(2, 20_000)
    mean = np.exp(X[:, 0])
    death, end = rng.exponential(mean), rng.exponential(1.5 * np.exp(0.8 * X[:, 0] * arm))
    time, event, truth = np.minimum(death, end), death <= end, mean * (1 - np.exp(-1.5 / mean))
    assert kaplan_meier(time[arm == 1], event[arm == 1]).mean(1.5) > truth.mean() + 0.04
    error = restricted_outcome(as_trial(X, time, arm, event=event), 1.5, augment) - truth
    cell = 2 * arm + (X[:, 0] > 0)
    np.testing.assert_allclose(np.bincount(cell, error) / np.bincount(cell), 0, atol=0.025)

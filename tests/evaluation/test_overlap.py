"""Values that the data cannot identify, and inherited seeds."""

import re

import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF
from fusionitr.evaluation import LassoRule, cross_fitted_value, rule_value
from fusionitr.inputs.regions import closed_arms
from fusionitr.inputs.trial import as_trial
from fusionitr.propensity.overlap import Overlap, find_regions


def contraindicated(n=900):
    """C is never given above 65. It is worth 1 below that age and -3 above; A and B are worth 0."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(40, 80, n), "z": rng.normal(size=n)})
    arm = np.where(X["age"] > 65, rng.choice(list("AB"), n), rng.choice(list("ABC"), n))
    return X, (arm == "C") + rng.normal(size=n), arm


@pytest.mark.parametrize("form", ["unknown", "received", "table"])
def test_a_rule_that_enters_a_gap_has_no_value_and_one_that_avoids_it_has(form):
    X, y, arm = contraindicated()
    old = X["age"].to_numpy() > 65
    table = np.where(old[:, None], [0.5, 0.5, 1e-6], 1 / 3)
    known = {"unknown": None, "received": table[:, 0], "table": table}[form]
    found = rule_value("C", X, y, arm, known, random_state=0)
    assert not found.value.defined
    share = re.match(r"not identified, since (\d+)% of the patients.*'C'", found.value.reason)[1]
    assert abs(int(share) - 100 * old.mean()) < 2  # the search places the edge between two rows
    assert found.gain.reason == found.value.reason

    found = rule_value(np.where(old, "A", "C"), X, y, arm, known, random_state=0)
    assert abs(found.value.estimate - np.mean(~old)) < 3 * found.value.standard_error
    assert found.gain.lower > 0
    assert "C" not in found.best_arms
    assert found.arm_values.isna().tolist() == [False, False, True]


def test_a_randomised_rule_counts_by_its_chance_of_entering_the_gap():
    data = contraindicated()
    for chance, defined in ((0.1, True), (0.2, False)):  # of the 40% who are old
        rule = np.tile([1 - chance, 0, chance], (900, 1))
        assert rule_value(rule, *data, random_state=0).value.defined == defined


def test_a_gap_is_found_in_any_units_and_despite_an_exception():
    X, y, arm = contraindicated(6000)
    old = X["age"].to_numpy() > 65
    arm[X["age"].sub(75).abs().argmin()] = "C"
    for moved in (X * 1e-12, X + 1e10):
        shares = Overlap.find(as_trial(moved, y, arm)).shares
        np.testing.assert_allclose(shares, [0, 0, old.mean()], atol=0.01)


def test_there_is_no_single_arm_if_none_was_open_to_everyone():
    X, y, _ = contraindicated()
    arm = np.where(X["age"] > 65, "A", "C")
    found = rule_value(arm, X, y, arm, random_state=0)
    assert found.value.defined
    assert "every arm" in found.best_arm_value.reason
    assert not found.gain.defined


@pytest.mark.parametrize("seed", range(3))
def test_thin_arms_mild_confounding_and_repeated_visits_leave_no_gaps(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(1000, 5)), rng.normal(size=1000)
    thin = rng.choice(30, 1000, p=rng.dirichlet(np.ones(30)))
    tilted = (0.5 * X[:, :1] * [-1, 0, 1] + rng.gumbel(size=(1000, 3))).argmax(axis=1)
    subject = np.arange(1000) // 50
    for trial in (
        as_trial(X, y, thin),
        as_trial(X, y, tilted),
        as_trial(X[subject], y, subject % 3, subject=subject),
    ):
        assert not Overlap.find(trial).gaps


def test_the_folds_rules_keep_out_of_a_gap_and_so_have_a_value():
    X, y, arm = contraindicated()
    old = X["age"] > 65
    found = cross_fitted_value(SCAF(), X.assign(age=old), y, arm, cv=2, random_state=0)
    np.testing.assert_allclose(found.overlap.shares, [0, 0, old.mean()])
    assert found.recommended_shares["C"] == pytest.approx(1 - old.mean())
    assert found.value.lower < 1 - old.mean() < found.value.upper


def test_regions_are_boxes_that_hold_for_new_patients():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(40, 80, 3000), rng.normal(size=3000), rng.random(3000) < 0.4])
    barred = (X[:, 0] > 60) & (X[:, 2] == 1)
    arm = rng.integers(0, np.where(barred, 2, 3))
    (region,) = find_regions(as_trial(X, X[:, 1], arm))
    assert region.bounds == ((0, pytest.approx(60, abs=0.15), np.inf), (2, 0.5, np.inf))
    closed = closed_arms([region], np.array([[95, 9, 1], [95, 9, 0], [50, 0, 1]]), 3)
    assert np.argwhere(closed).tolist() == [[0, 2]]


def test_a_seeded_learner_has_one_value():
    data = contraindicated(120)
    learner = LassoRule(random_state=3)
    own, same, other = (
        cross_fitted_value(learner, *data, cv=2, random_state=seed).value for seed in (None, 3, 4)
    )
    assert own == same != other
    learner.fit(*data)
    assert rule_value(learner, *data).value == rule_value(learner, *data, random_state=3).value

"""Propensities that a user gives are checked against who was treated."""

import numpy as np
import pytest
from scipy.special import expit

from fusionitr import InputError
from fusionitr.evaluation import rule_value
from fusionitr.inputs.trial import as_trial
from fusionitr.propensity import estimate_propensity
from fusionitr.propensity.strata import randomisation_strata
from validation.propensity_checks import CLEAN, run


def received(X, arm, propensity):
    return estimate_propensity(as_trial(X, np.arange(len(arm)), arm, propensity)).received


def test_propensities_too_large_for_the_number_of_arms_are_refused():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(300, 2)), rng.choice(6, 300)
    for wrong in (1, 0.9, 0.5, np.full(300, 0.2), rng.uniform(0.4, 0.9, 300)):
        with pytest.raises(InputError, match=r"propensity is too large.* 6 arms"):
            received(X, arm, wrong)
    chances = np.array([0.9, 0.05, 0.02, 0.02, 0.009, 0.001])
    thin = rng.choice(6, 300, p=chances)
    for given, right in ((arm, 1 / 6), (arm, 0.17), (arm, 1 / 20), (thin, chances[thin])):
        np.testing.assert_array_equal(received(X, given, right), right)


@pytest.mark.parametrize("labels", [["control", "drug"], ["usual", "new"]])
def test_the_chance_of_treatment_is_not_taken_for_that_of_the_arm_received(labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 1))
    score = expit(0.6 * X[:, 0])
    treated = rng.random(800) < score
    arm = np.take(labels, treated)
    with pytest.raises(InputError, match=f"looks like each row's chance of the arm '{labels[1]}'"):
        received(X, arm, score)
    table = np.column_stack([1 - score, score])[:, np.argsort(labels)]
    np.testing.assert_array_equal(
        *(received(X, arm, right) for right in (table, np.where(treated, score, 1 - score)))
    )
    with pytest.raises(InputError, match="order of its rows and columns"):
        received(X, arm, table[:, ::-1])


def test_chances_that_belong_to_other_arms_are_refused():
    arm = np.random.default_rng(0).choice(list("abc"), 600, p=[0.5, 0.25, 0.25])
    with pytest.raises(InputError, match=r"the arm 'c' has 5\d% .* and 'a' has \d{3}%"):
        received(np.ones((600, 1)), arm, {"a": 0.25, "b": 0.25, "c": 0.5})


def opened_late(early, later):
    """No arm has an effect, and outcomes rise by 2 when the arm 2 opens."""
    rng, late = np.random.default_rng(0), np.arange(1000) >= 500
    arm = np.where(late, rng.choice(3, 1000, p=later), rng.choice(3, 1000, p=early))
    chance = np.where(late, np.take(later, arm), np.take(early, arm))
    return late, (rng.normal(size=(1000, 1)), 2 * late + rng.normal(size=1000), arm, chance)


def test_an_arm_that_opened_late_has_no_value_and_its_period_is_found():
    late, data = opened_late([1 / 2, 1 / 2, 0], [1 / 3] * 3)
    np.testing.assert_array_equal(randomisation_strata(as_trial(*data)), ~late)
    found = rule_value(2, *data, random_state=0)
    assert "50% of the patients" in found.value.reason
    assert found.best_arm_value.lower < 1 < found.best_arm_value.upper


def test_a_period_that_the_propensities_hide_must_be_a_covariate():
    late, (X, y, arm, chance) = opened_late([0.6, 0.4, 0], [0.5, 0.2, 0.3])
    with pytest.raises(InputError, match=r"the arm 2 has \d\d% .* add the period as a covariate"):
        rule_value(2, X, y, arm, chance)
    found = rule_value(2, np.column_stack([X, late]), y, arm, chance, random_state=0)
    np.testing.assert_allclose(found.overlap.shares, [0, 0, 0.5])


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_trials_pass(kind):
    found = [run(kind, seed) for seed in range(1000, 1012)]
    assert not any(each.get("stopped") or each.get("regions") for each in found)

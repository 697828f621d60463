from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fusionitr import InputError
from fusionitr.datasets import World, make_scenario
from fusionitr.inputs.trial import as_trial
from fusionitr.propensity import balancing_weights, estimate_propensity


def confounded(arms=4, n=1500):
    def odds(Z):
        return np.arange(1, arms + 1) ** 0.5 * np.exp(np.outer(Z[:, 0], np.linspace(-1, 1, arms)))

    data = World(np.zeros((arms, 4)), odds).sample(n, 0)
    return data, as_trial(data.X, data.y, data.treatment)


def test_known_propensities_are_never_clipped():
    known = [1e-6, 0.5, 0.5, 0.25]
    found = estimate_propensity(as_trial(np.eye(4), [1, 2, 3, 4], list("abab"), known))
    assert (found.received.tolist(), found.source, found.n_clipped) == (known, "known", 0)
    assert found.effective_sample_size == pytest.approx(1 + 6**2 / 20, abs=1e-4)


def test_a_randomised_trial_gets_the_arms_shares():
    for seed in range(10):
        data = make_scenario(3, 300, seed)
        found = estimate_propensity(as_trial(data.X, data.y, data.treatment), random_state=0)
        np.testing.assert_allclose(
            found.received, np.bincount(data.treatment)[data.treatment] / 300
        )
        assert found.effective_sample_size == pytest.approx(300)


def test_confounding_is_found_and_balanced():
    data, trial = confounded()
    found = estimate_propensity(trial, random_state=0)
    assert found.source == "logistic regression"
    assert np.std(np.log(found.received / data.propensity)) < 0.12
    weights = balancing_weights(trial, found.received)

    def spread(weight):
        return np.ptp(
            np.bincount(trial.arm, weight * trial.X[:, 0]) / np.bincount(trial.arm, weight)
        )

    assert spread(weights) < 0.15 * spread(trial.weight)
    assert (np.bincount(trial.arm, weights) < trial.arm_sizes).all()


def test_a_classifier_is_cross_fitted():
    _, trial = confounded()
    trial = trial.take(np.concatenate([np.flatnonzero(trial.arm == a)[:150] for a in range(4)]))
    trial = replace(trial, rows=np.arange(600), n_given=600)
    split, model = PredefinedSplit(np.arange(600) % 3), LogisticRegression(tol=1e-10)
    table = cross_val_predict(model, trial.X, trial.arm, cv=split, method="predict_proba")
    found = estimate_propensity(trial, model, split)
    np.testing.assert_allclose(found.received, table[np.arange(600), trial.arm], rtol=1e-5)


@pytest.mark.parametrize("arms", [4, 25, 60])
def test_the_floor_scales_with_the_number_of_arms(arms):
    _, trial = confounded(arms)
    found = estimate_propensity(trial, DecisionTreeClassifier(), random_state=0)
    floors = 0.05 * np.minimum(1 / arms, trial.arm_sizes / 1500)[trial.arm]
    assert found.floor == 0.05 / arms
    assert (found.received >= floors).all()
    assert found.n_clipped == np.count_nonzero(found.received == floors) > 0
    assert f"{found.n_clipped:,} rows raised" in str(found)
    assert "effective sample size" in str(found)


def test_an_arm_of_one_row_keeps_about_its_share():
    data, _ = confounded()
    treatment = np.append(99, data.treatment[1:])
    found = estimate_propensity(as_trial(data.X.assign(one=1), data.y, treatment), random_state=0)
    assert found.received[0] == pytest.approx(1 / 1500, rel=0.1)


def test_units_order_labels_and_weights_do_not_matter():
    data, trial = confounded(n=600)
    order = np.random.default_rng(0).permutation(600)
    moved = as_trial((1e-3 * data.X + 1e3).iloc[order], data.y[order], -7 * data.treatment[order])
    first, second = (estimate_propensity(t, random_state=0).received for t in (trial, moved))
    np.testing.assert_allclose(second, first[order], rtol=1e-5)

    weight, folds = np.arange(600) % 3, np.arange(600) % 4
    rows = np.repeat(np.arange(600), weight)
    weighted = as_trial(data.X, data.y, data.treatment, sample_weight=weight)
    repeated = as_trial(data.X.iloc[rows], data.y[rows], data.treatment[rows])
    np.testing.assert_allclose(
        np.repeat(estimate_propensity(weighted, cv=folds).received, weight[weight > 0]),
        estimate_propensity(repeated, cv=folds[rows]).received,
        rtol=1e-5,
    )


def test_a_classifier_without_probabilities_is_refused():
    with pytest.raises(InputError, match="needs predict_proba"):
        estimate_propensity(confounded()[1], LinearSVC())


@pytest.mark.parametrize(
    "term",
    [lambda x: x < 0.6, lambda x: 0.7 * np.log(x), lambda x: (x > 1) & (x < 1.6)],
    ids=["threshold", "logarithm", "window"],
)
def test_the_default_model_follows_shapes_of_a_skewed_covariate(term):
    rng = np.random.default_rng(0)
    X = np.exp(rng.normal(size=(4000, 2)))
    table = softmax(np.outer(term(X[:, 1]), [1, 0, -1]), axis=1)
    arm = (np.log(table) + rng.gumbel(size=table.shape)).argmax(axis=1)
    found = estimate_propensity(as_trial(X, X[:, 0], arm), random_state=0).received
    truth, shares = table[np.arange(4000), arm], np.bincount(arm)[arm] / 4000
    assert np.std(np.log(found / truth)) < 0.35 * np.std(np.log(shares / truth))

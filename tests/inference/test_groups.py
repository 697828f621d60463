"""Statements about groups hold however the groups were chosen."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF, InputError
from fusionitr.datasets import Term, World
from fusionitr.inference import compare_groups
from fusionitr.inference.adjustment import Adjusted
from fusionitr.inference.groups import compare_partition
from fusionitr.inference.terms import Terms
from fusionitr.inputs.trial import as_trial

LEVELS = np.repeat([[0.0, 0, 0], [1.0, 0.8, 0]], 2, axis=0)


@pytest.fixture(scope="module")
def data():
    data = World(LEVELS, odds=np.array([1, 2, 3, 2])).sample(1200, 0).arguments
    return data | {"X": data["X"] * [1000, 0.01] + 50}


@pytest.fixture(scope="module")
def model(data):
    return SCAF(random_state=0).fit(**data)


def told(world, data, groups, modifiers):
    """A model that was told its groups and modifiers."""
    rule = SimpleNamespace(effects=lambda X: world.features(X) @ world.effect_coef.T)
    trial = as_trial(**data.arguments)
    terms = Terms.of(SimpleNamespace(rule_=rule, modifiers_=modifiers), data.X, trial)
    return lambda margin=None: compare_partition(
        Adjusted.of(trial, None, None, 0), terms, groups, margin, 0.95
    )


def test_differences_are_found_and_given_in_the_units_of_the_data(model, data):
    found = compare_groups(model, **data, margin=1.0)
    pair, slope = found.pairs.iloc[0], found.slopes.iloc[0]
    assert (pair["first"], pair["second"], slope["term"]) == ((1, 2), (3, 4), "Z1")
    assert found.p_value <= pair["p_value"] < 1e-10
    assert -1.3 < pair["lower"] < -1 < pair["upper"] < -0.7
    assert -1.6e-3 < slope["lower"] < -0.8e-3 < slope["upper"] < 0
    assert found.within["equivalent"].all()
    assert not compare_groups(model, **data, margin=0.1).within["equivalent"].any()


def test_the_order_of_rows_and_columns_changes_nothing(model, data):
    order = np.random.default_rng(0).permutation(1200)
    shuffled = {name: pd.DataFrame(v).iloc[order, ::-1].squeeze() for name, v in data.items()}
    first, second = compare_groups(model, **data), compare_groups(model, **shuffled)
    pd.testing.assert_frame_equal(first.pairs, second.pairs)


def test_splitting_equal_arms_where_they_look_most_unlike_finds_nothing():
    rng, arm, X = np.random.default_rng(0), np.arange(200) % 10, np.empty((200, 0))
    no_terms, naive, ours = Terms(X, [], [], np.empty(0)), [], []
    for y in rng.normal(size=(100, 200)):
        ranked = np.argsort(np.bincount(arm, y)).tolist()
        adjusted = Adjusted.of(as_trial(X, y, arm, 0.1), None, None, 0)
        found = compare_partition(adjusted, no_terms, [ranked[:5], ranked[5:]], None, 0.95)
        naive.append(abs(found.pairs["difference"][0]) > 1.96 * found.pairs["standard_error"][0])
        ours.append(found.p_value < 0.05)
    assert np.mean(naive) > 0.5
    assert np.mean(ours) <= 0.05


def test_arms_that_cross_differ_and_are_not_equivalent_though_their_means_agree():
    world = World(np.array([[0.0, 1.0, 0], [0.0, -1.0, 0]]))
    data = world.sample(2000, 0)
    apart = told(world, data, [[1], [2]], ["Z1"])().pairs.iloc[0]
    assert apart["differ"]
    assert apart["lower"] < 0 < apart["upper"]
    together = told(world, data, [[1, 2]], ["Z1"])(margin=0.5)
    assert together.p_value < 1e-10
    assert together.within["average_bound"][0] < 0.5
    assert 2 / np.sqrt(3) < together.within["bound"][0] < 1.5


def test_a_curved_effect_is_a_term():
    terms = [Term(lambda z: z**2 - 1 / 3, ["Z2"], np.array([1.0, -1.0]))]
    world = World(np.zeros((2, 3)), terms=terms)
    found = told(world, world.sample(800, 0), [[1], [2]], ["Z2"])()
    assert found.slopes["term"].tolist() == ["Z2", "Z2 \u00d7 Z2"]
    assert 0 < found.slopes["lower"][1] < 2 < found.slopes["upper"][1]
    assert found.pairs["differ"][0]


def test_an_arm_too_thin_for_slopes_has_none_and_is_shown_like_no_other():
    world = World(np.eye(3), odds=np.array([100, 100, 1]))
    samples = (world.sample(300, seed) for seed in range(99))
    data = next(data for data in samples if np.count_nonzero(data.treatment == 3) == 2)
    found = told(world, data, [[1], [2], [3]], ["Z1", "Z2"])()
    assert found.slopes["lower"].isna().tolist() == [False] * 2 + [True] * 4
    assert found.pairs["differ"].tolist() == [True, False, False]
    assert told(world, data, [[1], [2, 3]], ["Z1", "Z2"])(9.0).within["bound"].tolist() == [np.inf]


def test_a_rare_level_and_a_repeated_column_spoil_no_other_slope():
    def covariates(rng, n, p):
        z = rng.normal(size=n)
        return np.column_stack([z, 2 * z, np.arange(n) < 8])

    world = World(np.array([[0.0, 1, 0, 1], [0, -1, 0, 0]]), covariates=covariates)
    found = told(world, world.sample(400, 0), [[1], [2]], ["Z1", "Z2", "Z3"])()
    assert len(found.slopes) == 2
    assert found.slopes["lower"][0] > 0.5
    assert found.pairs["differ"][0]


def test_bad_input_is_named(model, data):
    with pytest.raises(InputError, match="margin"):
        compare_groups(model, **data, margin=0)
    with pytest.raises(InputError, match="fitted to the arms"):
        compare_groups(model, **data | {"treatment": data["treatment"] + 1})
    with pytest.raises(InputError, match="same in every row"):
        compare_groups(model, **data | {"y": np.ones(1200)})

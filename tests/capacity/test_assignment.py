import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog

from fusionitr import InputError
from fusionitr.capacity import assign

pytestmark = pytest.mark.filterwarnings("error")

ARMS = [0, 1, 2, 3]
ON_ARMS, NESTED, OVERLAPPING = [0, 2, (1, 3)], [(0, 1, 2), (1, 2), 2, 0], [(0, 1), (1, 2), (0, 2)]


def small(rng, keys):
    """Half of the tables are in whole numbers, and so full of ties."""
    gains = rng.normal(size=(6, 4)) * 2 + [2, 1, 1, 0]
    gains = gains.round() if rng.random() < 0.5 else gains
    gains[(rng.random(gains.shape) < 0.25) & (rng.integers(4, size=(6, 1)) != ARMS)] = -np.inf
    return gains, {key: int(rng.integers(0, 5)) for key in keys}


PLANS = np.array(list(itertools.product(ARMS, repeat=6)))


def keeps(plans, capacity, budget=np.inf, prices=None):
    spent = 0 if prices is None else prices[range(plans.shape[-1]), plans].sum(axis=-1)
    within = [np.isin(plans, arms).sum(axis=-1) <= size for arms, size in capacity.items()]
    return np.all(within, axis=0) & (spent <= budget)


def brute_force(gains, capacity, **money):
    return (
        gains[range(6), PLANS]
        .sum(axis=1)
        .max(where=keeps(PLANS, capacity, **money), initial=-np.inf)
    )


@pytest.mark.parametrize(
    ("keys", "priced", "method", "cases"),
    [
        (ON_ARMS, False, "auto", 150),
        (NESTED, False, "auto", 150),
        (OVERLAPPING, False, "auto", 25),
        ([], True, "auto", 15),
        (NESTED, True, "auto", 25),
        (NESTED, True, "program", 10),
    ],
)
def test_small_cases_equal_brute_force(keys, priced, method, cases):
    rng = np.random.default_rng(0)
    for _ in range(cases):
        gains, capacity = small(rng, keys)
        money = {"budget": 12, "prices": rng.uniform(0, 2, (6, 4)) * [4, 2, 2, 1]} if priced else {}
        if (best := brute_force(gains, capacity, **money)) == -np.inf:
            with pytest.raises(InputError, match="No assignment"):
                assign(gains, ARMS, capacity, **money, method=method)
            continue
        result = assign(gains, ARMS, capacity, **money, method=method)
        assert keeps(result.treatment, capacity, **money)
        assert gains[range(6), result.treatment].sum() == pytest.approx(best)
        assert 6 * result.value == pytest.approx(best)


@pytest.mark.parametrize("keys", [ON_ARMS, NESTED])
def test_a_shadow_price_is_what_one_more_place_gains_and_serves_as_a_cost(keys):
    rng = np.random.default_rng(1)
    for _ in range(100):
        gains, capacity = small(rng, keys)
        if (best := brute_force(gains, capacity)) == -np.inf:
            continue
        result = assign(gains, ARMS, capacity)
        prices = result.limits["shadow_price"].to_numpy()
        more = [brute_force(gains, capacity | {key: capacity[key] + 1}) - best for key in keys]
        assert (more <= prices + 1e-9).all()
        if keys is ON_ARMS:
            np.testing.assert_allclose(prices, more, atol=1e-9)
        net = gains - list(result.shadow_costs.values())
        np.testing.assert_allclose(net[range(6), result.treatment], net.max(axis=1), atol=1e-9)
        assert not prices[result.limits["used"] < result.limits["capacity"]].any()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_full_house_equals_scipys_assignment(scale):
    rng = np.random.default_rng(2)
    gains = np.sort(rng.normal(size=(300, 1)), axis=0) * rng.normal(size=9) * scale
    gains[:, 1] = gains[:, 0]
    places = rng.multinomial(300, np.full(9, 1 / 9))
    by_place = np.repeat(gains, places, axis=1)
    best = by_place[linear_sum_assignment(by_place, maximize=True)].mean()
    result = assign(gains, range(9), dict(enumerate(places)))
    assert result.value == pytest.approx(best, rel=1e-12, abs=0)
    assert result.limits["used"].tolist() == places.tolist()


@pytest.mark.parametrize("kinds", [1500, 3])
def test_a_budget_comes_within_a_patient_of_the_linear_program(kinds):
    rng, n = np.random.default_rng(3), 1500
    gains = (rng.normal(size=(kinds, 4)) + np.array([0, 1, 1, 2]))[np.arange(n) % kinds]
    prices, capacity = np.array([0, 130.0, 270, 910]), {(1, 2): 700, (2, 3): 500}
    rows = np.tile([[0, 1, 1, 0], [0, 0, 1, 1], prices], n)
    one_each = sparse.kron(sparse.eye(n), np.ones((1, 4)))
    relaxed = linprog(-gains.ravel(), rows, [700, 500, 150_001], one_each, np.ones(n))
    result = assign(gains, ARMS, capacity, budget=150_001, prices=prices)
    assert keeps(result.treatment, capacity, 150_001, np.tile(prices, (n, 1)))
    assert n * (result.value + result.gap) == pytest.approx(-relaxed.fun)
    assert n * result.gap < prices.max() * -relaxed.ineqlin.marginals[-1]
    np.testing.assert_allclose(result.limits["shadow_price"], -relaxed.ineqlin.marginals, atol=1e-7)


def test_the_program_gives_the_same_arms_and_bound():
    gains = np.random.default_rng(4).normal(size=(80, 4))
    given = {"capacity": {0: 5, (1, 2): 25}, "budget": 20.7, "prices": [1, 0.3, 1.1, 0]}
    fast, plain = (assign(gains, ARMS, **given, method=name) for name in ("auto", "program"))
    assert fast.treatment.tolist() == plain.treatment.tolist()
    assert fast.gap == pytest.approx(plain.gap)  # both are optimal multipliers; ours are the least
    assert (fast.limits["shadow_price"] <= plain.limits["shadow_price"] + 1e-7).all()


def test_limits_that_do_not_bind_change_nothing_even_among_ties():
    gains, labels = np.random.default_rng(5).integers(0, 2, (50, 3)), ["NA", 7, "<b>"]
    result = assign(gains, labels, {"NA": 50, "7": 10**15}, budget=99, prices=[1, 1, 0])
    assert result.treatment.tolist() == [labels[a] for a in gains.argmax(axis=1)]
    assert result.shadow_costs == dict.fromkeys(labels, 0)
    assert (result.gap, result.value) == (0, result.unlimited_value)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"capacity": {"a": 1, "b": 1, "c": 9}}, "1 for a and the capacity of 1 for b: 3 patients"),
        ({"capacity": {("a", "b"): 2, "a": 1}}, "keeps the capacity of 2 for a, b: 3 patients"),
        ({"budget": 5, "prices": [2, 3, 0]}, "keeps the budget of 5: it takes at least 6"),
        ({"budget": 6, "prices": [2, 3, 0], "capacity": {"a": 1}}, "for a and the .* at least 8"),
        ({"capacity": {"d": 1}}, "'d', which is not among"),
        ({"capacity": {"a": 0.5}}, "whole number"),
        ({"capacity": {"a": -1}}, "0 or more"),
        ({"capacity": 3}, "must be a dict"),
        ({"budget": 3}, "needs prices"),
        ({"budget": 3, "prices": [1, 2]}, "shape"),
        ({"budget": np.nan, "prices": [1, 2, 3]}, "finite"),
    ],
)
def test_limits_that_cannot_be_met_or_read_are_named(given, message):
    with pytest.raises(InputError, match=message):
        assign(3 * [[1, 2, -np.inf]] + [[0, 0, 0]], "abc", **given)


@pytest.mark.parametrize("method", ["auto", "program"])
def test_no_patients_get_no_arms_and_use_nothing(method):
    result = assign(np.empty((0, 4)), ARMS, {0: 1}, budget=3, prices=np.ones(4), method=method)
    assert result.treatment.tolist() == []
    assert result.limits[["used", "shadow_price"]].to_numpy().tolist() == [[0, 0], [0, 0]]

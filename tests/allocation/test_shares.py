import numpy as np
import pytest
from scipy.optimize import minimize

from fusionitr import InputError
from fusionitr.allocation import next_recruits, oracle_allocation, required_budget, simulate_trial
from fusionitr.allocation.policies import POLICIES

pytestmark = pytest.mark.filterwarnings("error")

VARIANCES = np.array([[1.0, 30, 9], [20, 2, 5], [0, 4, 4]])
LIMITS = [
    ({"least_share": {0: 0.4}}, [0.4, 0, 0]),
    ({"least_share": {0: 0.3, 2: 0.45}}, [0.3, 0, 0.45]),
    ({"ratios": [3, 2, 2]}, [3 / 7, 2 / 7, 2 / 7]),
]


def shortfall(counts, shares):
    return counts.sum(axis=-1, keepdims=True) * shares - counts


def test_fixed_ratios_have_a_closed_form():
    shares = np.array([0.5, 0.25, 0.25])
    loss = (VARIANCES / shares).sum() / 900
    assert oracle_allocation(VARIANCES, 900, ratios=[2, 1, 1]).loss == pytest.approx(loss)
    needed = required_budget(VARIANCES, variance=loss, ratios=[2, 1, 1], integer=False)
    assert needed.budget == pytest.approx(900)


@pytest.mark.parametrize(("given", "shares"), LIMITS)
def test_the_oracle_matches_another_solver_beside_bounds_caps_and_costs(given, shares):
    costs, caps = np.array([1, 2.5, 1.5]), np.array([400, 300, 80])
    recruited = np.array([[3, 40, 3], [3, 3, 3], [3, 3, 12]])
    given = given | {"costs": costs, "caps": caps, "recruited": recruited}

    def slack(x):
        counts = 50 * x[1:].reshape(3, 3)
        return np.r_[
            x[0] - (VARIANCES / counts).sum(axis=1), 1 - (costs * counts).sum() / 800,
            1 - counts.sum(axis=1) / caps, 1e-9 - shortfall(counts, shares).ravel() / 50,
        ]  # fmt: skip

    other = minimize(
        lambda x: x[0], np.r_[10, np.ones(9)], method="SLSQP", options={"ftol": 1e-11},
        bounds=[(0, None), *((low / 50, None) for low in recruited.ravel())],
        constraints={"type": "ineq", "fun": slack},
    )  # fmt: skip
    plan, whole = (oracle_allocation(VARIANCES, 800, k, **given) for k in (False, True))
    cheapest = required_budget(VARIANCES, variance=plan.loss, **given)
    assert plan.loss == pytest.approx(other.fun, rel=1e-5)
    assert shortfall(plan.counts, shares).max() < 1e-5
    assert whole.budget <= 800 <= cheapest.budget < 812
    assert cheapest.loss <= plan.loss * (1 + 1e-9) <= whole.loss < 1.02 * plan.loss
    for counts in (whole.counts, cheapest.counts):
        assert shortfall(counts, shares).max() < 1
        assert (counts >= recruited).all()
        assert (counts.sum(axis=1) <= caps).all()


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("given", "shares"), LIMITS[::2])
def test_every_policy_keeps_the_shares_from_the_first_patient(policy, given, shares):
    options = given | {"policy": policy, "margin": 1, "startup": 2}
    result = simulate_trial(np.eye(3), VARIANCES, 90, runs=4, record=4, **options)
    assert shortfall(result.probabilities, shares).max() < 1e-12
    plan = next_recruits(result.log(1)[:70], **options)
    np.testing.assert_allclose(plan.probabilities[0], result.probabilities[1, 70], atol=1e-13)


def test_the_default_policy_approaches_the_oracle_with_the_same_share():
    result = simulate_trial(np.eye(3), VARIANCES + 1, 1500, runs=50, least_share={0: 0.4})
    assert result.oracle_loss > 1.1 * oracle_allocation(VARIANCES + 1, 1500).loss
    assert 1 < result.loss / result.oracle_loss < 1.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"least_share": {0: 30}}, "fractions"),
        ({"least_share": {0: 0.5, 1: 0.5}}, "some for every arm"),
        ({"least_share": {"control": 0.3}}, "'control', which is not among"),
        ({"ratios": {0: 2, 1: 1}}, "every arm"),
        ({"ratios": 1, "least_share": 0.1}, "one of the two"),
        ({"ratios": [8, 1, 1], "minimum": 5}, "minimum is 150"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(InputError, match=message):
        oracle_allocation(VARIANCES, 100, **given)

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from fusionitr import InputError
from fusionitr.allocation import oracle_allocation, required_budget
from fusionitr.allocation.criteria import CRITERIA
from fusionitr.datasets.recruitment import make_recruitment_problem

pytestmark = pytest.mark.filterwarnings("error")

METHODS = ("auto", "program")


def plain_losses(criterion, counts, variances, means=None, margin=0.0):
    """Each criterion written out again, for counts of shape (..., subpopulations, arms)."""
    v, each = variances / counts, []
    for i, arms in enumerate(variances):
        if criterion == "variance":
            each.append(v[..., i, :].sum(axis=-1))
        elif criterion == "difference":
            pairs = itertools.combinations(range(len(arms)), 2)
            each.append(np.max([v[..., i, j] + v[..., i, k] for j, k in pairs], axis=0))
        else:
            b = means[i].argmax()
            gaps = {j: max(means[i, b] - m, margin) for j, m in enumerate(means[i]) if j != b}
            each.append(
                sum(norm.sf(g / (v[..., i, j] + v[..., i, b]) ** 0.5) for j, g in gaps.items())
            )
    return np.array(each)


def plain_loss(criterion, *args, **kwargs):
    return (np.sum if criterion == "most-found" else np.max)(
        plain_losses(criterion, *args, **kwargs), axis=0
    )


def all_plans(shape, most):
    return 1.0 + np.indices(np.prod(shape) * [most]).reshape(np.prod(shape), -1).T.reshape(
        -1, *shape
    )


def test_program_agrees_with_the_closed_form_on_badly_scaled_instances():
    rng = np.random.default_rng(0)
    for _ in range(200):
        variances = 10 ** rng.uniform(-6, 6, (rng.integers(1, 9), rng.integers(2, 6)))
        budget = 10 ** rng.uniform(1, 7)
        exact = (np.sqrt(variances).sum(axis=1) ** 2).sum() / budget
        for method in ("program", "closed-form"):
            plan = oracle_allocation(variances, budget, method=method)
            assert plain_loss("variance", plan.counts, variances) == pytest.approx(exact, rel=1e-6)
            assert plan.loss == pytest.approx(exact, rel=1e-6)
            assert plan.counts.sum() == pytest.approx(budget, rel=1e-12)


@pytest.mark.parametrize("budget", [40, 1000, 1e7])
def test_ds1_gives_5200_over_n(budget):
    variances = make_recruitment_problem("DS1").variances
    assert oracle_allocation(variances, budget, method="program").loss == pytest.approx(
        5200 / budget
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(3))
def test_constrained_plans_match_another_solver(criterion, seed):
    rng = np.random.default_rng(seed)
    variances, means = rng.uniform(1, 30, (3, 3)), rng.normal(size=(3, 3))
    costs, recruited = rng.uniform(0.5, 3, (3, 3)), rng.integers(0, 40, (3, 3))
    caps, lower = recruited.sum(axis=1) + np.array([70, 150, 1000]), np.maximum(recruited, 4)
    given = {"means": means, "margin": 0.8}
    plan = oracle_allocation(
        variances, 800, criterion=criterion, recruited=recruited, minimum=4, caps=caps,
        costs=costs, **given,
    )  # fmt: skip

    def slack(x):
        counts = x[1:].reshape(3, 3) * 50
        losses = plain_losses(criterion, counts, variances, **given)
        if criterion == "difference":  # the same bound, pair by pair, which is smooth
            losses = (variances / counts + np.roll(variances / counts, 1, axis=1)).ravel()
        losses = losses.sum() if criterion == "most-found" else losses
        return np.r_[x[0] - losses, 1 - (costs * counts).sum() / 800, 1 - counts.sum(axis=1) / caps]

    other = minimize(
        lambda x: x[0], np.r_[10, lower.ravel() / 50], method="SLSQP",
        bounds=[(0, None), *((low / 50, None) for low in lower.ravel())],
        constraints={"type": "ineq", "fun": slack}, options={"ftol": 1e-11, "maxiter": 300},
    )  # fmt: skip
    assert plan.loss == pytest.approx(other.fun, rel=2e-5)
    assert plan.loss == pytest.approx(plain_loss(criterion, plan.counts, variances, **given))
    assert (plan.counts >= lower).all()
    assert (plan.counts.sum(axis=1) <= caps + 1e-9).all()
    assert (costs * plan.counts).sum() == pytest.approx(800, rel=1e-10)
    np.testing.assert_allclose(plan.additional, plan.counts - recruited)


def test_filling_agrees_with_the_program_under_bounds_and_caps():
    rng = np.random.default_rng(3)
    for case in range(30):
        variances = 10 ** rng.uniform(-2, 2, (5, 3)) * (rng.random((5, 3)) > 0.15)
        given = {"recruited": rng.integers(0, 30, (5, 3)) * (rng.random((5, 3)) > 0.3)}
        if case % 2:
            given["caps"] = [*rng.uniform(90, 200, 4), np.inf]
        else:
            given["costs"] = rng.uniform(0.5, 2, (5, 3))
        fast, program = (oracle_allocation(variances, 700, method=m, **given) for m in METHODS)
        np.testing.assert_allclose(fast.losses, program.losses, rtol=1e-4, atol=1e-4 * fast.loss)
        assert (fast.loss, fast.budget) == pytest.approx((program.loss, 700), rel=1e-6)
        given |= {"variance": fast.loss * 1.2, "integer": False}
        fast, program = (required_budget(variances, method=m, **given) for m in METHODS)
        assert fast.budget == pytest.approx(program.budget, rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_what_a_cap_frees_is_shared_optimally_among_the_others(method):
    variances = np.array([[900, 400], [100, 900], [4, 16], [1, 9]])
    plan = oracle_allocation(variances, 600, caps={0: 50, 1: 30, 2: 1000}, method=method)
    np.testing.assert_allclose(plan.counts[:2], [[30, 20], [7.5, 22.5]], rtol=1e-3)
    np.testing.assert_allclose(plan.counts[2:], [[120, 240], [40, 120]], rtol=1e-3)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 3)])
@pytest.mark.parametrize("priced", [False, True])
def test_whole_number_plans_equal_brute_force(criterion, shape, priced):
    rng = np.random.default_rng(shape)
    most = 16 if shape == (2, 2) else 8
    everything = all_plans(shape, most)
    for case in range(3):
        variances, means = 10 ** rng.uniform(-1, 1, shape), rng.normal(size=shape)
        costs = rng.uniform(1, 2, shape) if priced else np.ones(shape)
        minimum = rng.integers(1, 3, shape) if case else np.ones(shape)
        caps = np.full(shape[0], np.inf)
        caps[0] = minimum[0].sum() + 2 if case == 2 else np.inf
        budget = (costs * minimum).sum() + most - 2
        plans = everything[(everything * costs).sum(axis=(1, 2)) <= budget]
        plans = plans[(plans >= minimum).all(axis=(1, 2)) & (plans.sum(axis=2) <= caps).all(axis=1)]
        given = {"means": means, "margin": 0.5}
        plan = oracle_allocation(
            variances, budget, True, criterion=criterion, minimum=minimum, caps=caps, costs=costs,
            **given,
        )  # fmt: skip
        assert plan.loss == pytest.approx(plain_loss(criterion, plans, variances, **given).min())
        assert (plans == plan.counts).all(axis=(1, 2)).any()
        assert plan.budget == budget if not priced else budget - 2 < plan.budget <= budget


def test_large_whole_number_plans_meet_the_budget_and_lose_little():
    variances = 10 ** np.random.default_rng(1).uniform(-6, 6, (12, 4))
    plan = oracle_allocation(variances, 10**7, integer=True)
    assert (plan.counts.sum(), plan.counts.min(), plan.counts.dtype.kind) == (10**7, 1, "i")
    assert 1 <= plan.loss / oracle_allocation(variances, 10**7).loss < 1 + 1e-5


@pytest.mark.parametrize("target", [{"variance": 1.3}, {"half_width": 2.0}])
@pytest.mark.parametrize("costs", [[1, 1, 1], [1, 2.5, 1.2]])
def test_required_budget_equals_brute_force(target, costs):
    variances = np.array([[1.0, 9.0, 3.0], [0.2, 5.0, 6.0]])
    criterion = "variance" if "variance" in target else "difference"
    level = target.get("variance", (2 / norm.ppf(0.975)) ** 2)
    plans = all_plans((1, 3), 30)
    least = sum(
        (plans[plain_loss(criterion, plans, row[None]) <= level] @ costs).min() for row in variances
    )
    plan = required_budget(variances, costs=costs, **target)
    assert plan.budget == pytest.approx(least)
    assert plan.loss <= level


def test_required_budget_inverts_the_oracle():
    variances = make_recruitment_problem("DS1").variances
    for method in ("auto", "program"):
        plan = required_budget(variances, variance=2, integer=False, method=method)
        assert plan.budget == pytest.approx(2600)
    assert (
        required_budget(
            variances, variance=2, recruited=[[0, 0], [900, 900], [0, 0], [0, 0]]
        ).budget
        == 4200
    )
    with pytest.raises(InputError, match=r"cap on subpopulation 0 .* best loss is 4"):
        required_budget(variances, variance=2, caps={0: 1000})


def test_two_arm_error_is_exact_and_ties_need_a_margin():
    problem = make_recruitment_problem("DS1")
    given = {"criterion": "worst-error", "means": problem.means}
    with pytest.raises(InputError, match="margin"):
        oracle_allocation(problem.variances, 2000, **given)
    exact = norm.sf(np.sqrt(2000 / (4000 / 9 + 400 + 400 / 9 + 400)))
    for method in ("closed-form", "program"):
        plan = oracle_allocation(problem.variances, 2000, margin=1, method=method, **given)
        assert plan.loss == pytest.approx(exact, rel=1e-6)


def test_smaller_is_better_mirrors_the_means():
    means, given = np.array([[0, 1, 4.0], [2, 0, 1.5]]), {"criterion": "most-found"}
    up = oracle_allocation(np.full((2, 3), 9), 90, means=means, **given)
    down = oracle_allocation(np.full((2, 3), 9), 90, means=-means, smaller_is_better=True, **given)
    np.testing.assert_allclose(up.counts, down.counts)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("variances", [[[0, 0, 0], [4, 0, 1]], np.zeros((2, 3))])
def test_zero_variance_starves_no_cell_of_a_whole_number_plan(criterion, variances):
    given = {"criterion": criterion, "means": [[0, 1, 2], [0, 1, 2]]}
    plan = oracle_allocation(variances, 30, integer=True, **given)
    assert (plan.counts.sum(), plan.counts.min() >= 1) == (30, True)
    assert oracle_allocation(variances, 30, method="program", **given).loss <= plan.loss


def test_tables_are_matched_by_name():
    variances = pd.DataFrame([[1, 9], [16, 4]], ["old", "NA"], ["=1+1", "b"])
    recruited = pd.DataFrame([[40, 0], [0, 0]], ["NA", "old"], ["b", "=1+1"])
    plan = oracle_allocation(variances, 90, True, recruited=recruited, costs={"b": 1, "=1+1": 2})
    plain = oracle_allocation(variances.values, 90, True, recruited=[[0, 0], [0, 40]], costs=[2, 1])
    assert plan.table.loc["NA", "b"] == 40
    np.testing.assert_array_equal(plan.counts, plain.counts)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variances": [1, 2]}, "shape"),
        ({"variances": [[1, np.nan]]}, "nan for arm 1 in subpopulation 0"),
        ({"variances": [[1, -2]]}, "at least 0"),
        ({"variances": [[1, "x"]]}, "only numbers"),
        ({"variances": np.ones((1001, 2))}, "limit is 1,000"),
        ({"budget": -1}, "above 0"),
        ({"budget": 1e13}, "limit"),
        ({"budget": 3, "integer": True}, "minimum is 4"),
        ({"budget": 20.5, "integer": True}, "20.5 patients"),
        ({"minimum": 6}, "minimum is 24"),
        ({"caps": 5}, "at most 10"),
        ({"caps": {0: 3}, "recruited": 2}, "capped at 3"),
        ({"caps": {"young": 3}}, "'young'"),
        ({"costs": [0, 1]}, "above 0"),
        ({"criterion": "worst-error"}, "needs the means"),
        ({"criterion": "best"}, "no criterion"),
        ({"method": "closed-form", "caps": {0: 2}}, "closed form"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(InputError, match=message):
        oracle_allocation(**{"variances": [[1, 2], [3, 4]], "budget": 20} | change)

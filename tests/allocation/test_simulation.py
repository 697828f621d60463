import numpy as np
import pytest
from scipy.stats import norm

from fusionitr import InputError
from fusionitr.allocation import Areoa, oracle_allocation, simulate_trial
from fusionitr.allocation.policies import POLICIES
from fusionitr.datasets.recruitment import RECRUITMENT_PROBLEMS, make_recruitment_problem

pytestmark = pytest.mark.filterwarnings("error")

MEANS = np.array([[0.0, 1.0, 0.4], [2.0, 0.5, 1.0]])
VARIANCES = np.array([[1.0, 9.0, 4.0], [16.0, 2.0, 25.0]])


def fewest_first(state):
    return state.counts == state.counts.min(axis=(1, 2), keepdims=True)


def by_hand(policy, log):
    """The probabilities of the next patient, straight from each policy's definition."""
    cells = log.groupby(["subpopulation", "treatment"])["outcome"]
    n, var = (table.unstack().to_numpy() for table in (cells.size(), cells.var()))
    chances = np.zeros((2, 3))
    if policy == "areoa":
        shares = np.sqrt(var) * np.sqrt(var).sum(axis=1, keepdims=True)
        return 0.9 * shares / shares.sum() + 0.1 / 6
    if policy == "random":
        return np.outer([0.3, 0.7], 3 * [1 / 3])
    if policy == "gafs-max":
        chosen = n == n.min() if n.min() < len(log) ** 0.5 + 1 else var / n == (var / n).max()
        chosen = chosen / np.maximum(chosen.sum(axis=1, keepdims=True), 1)
        return chosen / chosen.sum()
    squares = var * (n - 1)
    v = (squares + squares.sum() / (n - 1).sum() * n.mean() ** 0.5 / 20) / (n - 1)
    v *= 1 + 2 / (n - 1)
    means = cells.mean().unstack().to_numpy()

    def loss(i, counts):
        if policy == "optimistic":
            return (v[i] / counts).sum()
        b = means[i].argmax()
        cut = 2 * np.sqrt(v[i] / n[i] + v[i, b] / n[i, b]) * (policy == "worst-error")
        gaps = np.maximum(means[i, b] - means[i] - cut, 0.5)
        return np.delete(norm.sf(gaps / np.sqrt(v[i] / counts + v[i, b] / counts[b])), b).sum()

    step = 1 if policy == "optimistic" else 1e-5
    fall = np.array([[loss(i, n[i]) - loss(i, n[i] + step * e) for e in np.eye(3)] for i in (0, 1)])
    if policy != "optimistic":
        fall *= n / (n + 1)
    i = np.argmax(fall.max(axis=1) if policy == "most-found" else [loss(i, n[i]) for i in (0, 1)])
    chances[i] = 0.4 / 3
    chances[i, fall[i].argmax()] += 0.6
    return chances


@pytest.mark.parametrize("policy", POLICIES)
def test_policies_follow_their_definitions(policy):
    result = simulate_trial(MEANS, VARIANCES, 120, policy, [3, 7], runs=3, margin=0.5, record=2)
    log = result.log(1)
    for t in range(50, 120, 4):
        np.testing.assert_allclose(result.probabilities[1, t], by_hand(policy, log[:t]), atol=1e-12)
    cells = log.groupby(["subpopulation", "treatment"])["outcome"]
    np.testing.assert_array_equal(result.counts[1], cells.size().unstack())
    np.testing.assert_allclose(result.means[1], cells.mean().unstack())
    np.testing.assert_allclose(result.variances[1], cells.var().unstack())


def test_patients_are_drawn_with_the_stated_probabilities():
    weights = np.array([[1, 0, 2], [4, 2, 1]])
    result = simulate_trial(MEANS, VARIANCES, 230, lambda state: weights, runs=400)
    np.testing.assert_allclose(result.counts.mean(axis=0), 5 + 20 * weights, atol=1.2)


def test_the_default_halves_the_excess_loss_of_areoa():
    ratios = []
    for problem in map(make_recruitment_problem, RECRUITMENT_PROBLEMS):
        for budget in (200, 1000):
            ours, theirs = (
                simulate_trial(problem.means, problem.variances, budget, policy, runs=600)
                for policy in ("optimistic", "areoa")
            )
            excess = [np.array([r.loss, r.run_loss]) - r.oracle_loss for r in (ours, theirs)]
            ratios.append(excess[0] / excess[1])
    assert (np.exp(np.log(ratios).mean(axis=0)) < [0.5, 0.9]).all()


def test_measures_of_a_fixed_design_match_their_formulas():
    means, variances = np.array([[0, 1.0], [0.2, 0]]), np.array([[4, 9.0], [1, 1.0]])
    given = {"budget": 40, "policy": fewest_first, "runs": 20_000}
    result, errors = simulate_trial(means, variances, **given), norm.sf([1.3**-0.5, 0.2**0.5])
    assert (result.counts == 10).all()
    assert (result.loss, result.run_loss) == pytest.approx((1.3, 1.3))
    assert result.excess_loss == pytest.approx(1.3 - 29 / 40)
    assert (result.worst_error, result.found) == pytest.approx(
        (errors[1], 2 - errors.sum()), abs=0.015
    )
    se = (errors[1] * (1 - errors[1]) / 20_000) ** 0.5
    assert result.curve["worst_error_se"].iloc[-1] == pytest.approx(se, rel=0.02)
    tolerant = simulate_trial(-means, variances, margin=0.5, smaller_is_better=True, **given)
    assert tolerant.worst_error == pytest.approx(errors[0], abs=0.01)
    np.testing.assert_allclose(tolerant.means.mean(axis=0), -means, atol=0.03)


def test_each_error_policy_beats_the_variance_policy_on_its_own_criterion():
    means, variances = [[0, 0.3], [0, 0.5], [0, 3.0]], [[1, 1], [1, 1], [4, 4]]
    plain, worst, most = (
        simulate_trial(means, variances, 200, policy, margin=0.2, runs=1000)
        for policy in ("optimistic", "worst-error", "most-found")
    )
    assert worst.worst_error < 0.7 * plain.worst_error
    assert 3 - most.found < 0.7 * (3 - plain.found)


@pytest.mark.parametrize("outcomes", ["normal", "exponential", "binary"])
def test_outcomes_have_the_stated_moments(outcomes):
    means = np.array([[0.1, 0.5], [0.7, 0.9]])
    variances = means * (1 - means)
    result = simulate_trial(means, variances, 200, fewest_first, outcomes=outcomes)
    np.testing.assert_allclose(result.means.mean(axis=0), means, atol=0.01)
    np.testing.assert_allclose(result.variances.mean(axis=0), variances, rtol=0.05)


def test_a_policy_sees_outcomes_only_between_batches_and_after_the_delay():
    seen = {}

    def spy(state):
        seen[state.recruited] = state.observed[0].sum()
        return 1.0

    result = simulate_trial(MEANS, VARIANCES, 60, spy, runs=2, batch=8, delay=11, record=1)
    assert seen == {t: t // 8 * 8 - 11 for t in range(30, 60)}
    everyone = result.log().groupby(["subpopulation", "treatment"])["outcome"].mean().unstack()
    np.testing.assert_allclose(result.means[0], everyone)


@pytest.mark.parametrize("policy", POLICIES)
def test_no_cell_is_starved_by_equal_or_absent_outcomes(policy):
    given = {"policy": policy, "runs": 100, "margin": 0.1}
    flat = simulate_trial(MEANS, [[0, 0, 0], [0, 1, 4]], 300, **given)
    assert flat.counts.min() >= 5
    assert np.isfinite([flat.loss, flat.oracle_loss]).all()
    for blind in ({"variances": 0}, {"variances": 1, "delay": 1000}):
        counts = simulate_trial(np.zeros((2, 3)), budget=300, **blind, **given).counts
        np.testing.assert_allclose(counts.mean(axis=0), 50, rtol=0.5)


def test_rare_events_whose_first_draws_are_all_equal_still_get_patients():
    means = np.array([[0.1, 0.1], [0.5, 0.5]])
    result = simulate_trial(means, None, 1000, outcomes="binary", runs=500)
    assert result.counts.min() > 25
    assert result.loss < simulate_trial(means, None, 1000, "areoa", outcomes="binary").loss


def test_caps_and_the_smallest_budget_are_met_exactly():
    capped = simulate_trial(MEANS, VARIANCES, 200, caps={1: 40}, runs=50)
    assert (capped.counts.sum(axis=2) == [160, 40]).all()
    assert capped.oracle_loss == pytest.approx(oracle_allocation(VARIANCES[1:], 40).loss)
    assert (simulate_trial(MEANS, VARIANCES, 30, runs=50).counts == 5).all()
    assert (simulate_trial(MEANS, VARIANCES, 90, caps={1: 15}, runs=50).counts[:, 1] == 5).all()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_and_shifts_change_nothing_but_the_seed_does(scale):
    plain = simulate_trial(MEANS, VARIANCES, 100, runs=20)
    moved = simulate_trial((MEANS + 1e6) * scale, VARIANCES * scale**2, 100, runs=20)
    np.testing.assert_array_equal(plain.counts, moved.counts)
    assert (
        simulate_trial(MEANS, VARIANCES, 100, runs=20, random_state=1).counts != plain.counts
    ).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": 29}, "minimum is 30"),
        ({"budget": 10**7}, "limit"),
        ({"runs": 10**8}, "limit"),
        ({"runs": 0}, "runs must be"),
        ({"policy": "greedy"}, "no policy"),
        ({"policy": "worst-error"}, "needs a margin"),
        ({"policy": lambda state: np.ones(5)}, "returned shape"),
        ({"policy": lambda state: state.means * np.nan}, "finite"),
        ({"policy": lambda state: [-1, 1, 1]}, "not negative"),
        ({"policy": lambda state: 0}, "positive for some"),
        ({"outcomes": "binary"}, "between 0 and 1"),
        ({"outcomes": "binary", "means": MEANS / 2}, "variances=None"),
        ({"outcomes": lambda rng, i, j: 1.0}, "one finite number"),
        ({"prevalence": [1, 0]}, "above 0"),
        ({"caps": 20}, "at most 40"),
        ({"variances": np.ones((3, 2))}, "shape"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(InputError, match=message):
        simulate_trial(**{"means": MEANS, "variances": VARIANCES, "budget": 50, "runs": 2} | change)


def test_a_policy_checks_its_constants():
    with pytest.raises(InputError, match="epsilon"):
        Areoa(epsilon=2)


def test_a_policy_cannot_alter_the_trial_and_is_not_a_class():
    def careless(state):
        weights = state.counts
        weights += 1
        return weights

    with pytest.raises(ValueError, match="read-only"):
        simulate_trial(MEANS, VARIANCES, 60, policy=careless, runs=2)
    with pytest.raises(InputError, match=r"Give an instance: Areoa\(\)"):
        simulate_trial(MEANS, VARIANCES, 60, policy=Areoa, runs=2)

import numpy as np
import pytest

from fusionitr import InputError
from fusionitr.datasets import make_scenario, scenario


def printed_means(number, X):
    """Each group's expected outcome, typed from section 5 of the paper."""
    z1, z2, z3, z4 = (X[f"Z{k}"].to_numpy() for k in (1, 2, 3, 4))
    effects = {
        1: [-1.8 * (0.2 - z1 - z2), 1.8 * (0.2 - z1 - z2)],
        2: [5 * (-0.2 + z1 + 2 * z2), 5 * (0.3 + 2 * z1 + z2), 5 * (-0.2 + 3 * z1)],
        3: [
            3.5 * (0.5 + 0.5 * z1 + 1.5 * z2 + 2 * z3 + 1.5 * z4),
            3.5 * (1 - 2 * z1 - z2 - 3 * z3 - 2 * z4),
            3.5 * (-1 + z1 - 2 * z2 + z3 - z4),
            3.5 * (-2 - z1 + z2 - z3 + z4),
            3.5 * (1.5 + 1.5 * z1 + 0.5 * z2 + z3 + 0.5 * z4),
        ],
    }[number]
    return np.column_stack([1 + 2 * z1 + z2 + 0.5 * z3 + effect for effect in effects])


@pytest.mark.parametrize(("number", "size", "modifiers"), [(1, 5, 2), (2, 5, 2), (3, 4, 4)])
def test_the_data_follow_the_printed_model(number, size, modifiers):
    data = make_scenario(number, 40_000, random_state=0)
    means = np.repeat(printed_means(number, data.X), size, axis=1)
    np.testing.assert_allclose(data.means, means, atol=1e-12)
    assert data.groups == np.arange(1, means.shape[1] + 1).reshape(-1, size).tolist()
    assert data.modifiers == [f"Z{k + 1}" for k in range(modifiers)]
    noise = data.y - means[np.arange(40_000), data.treatment - 1]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.02)
    np.testing.assert_allclose(data.X.quantile([0, 0.25, 1]).T, [[-1, -0.5, 1]] * 10, atol=0.02)
    odds = np.arange(means.shape[1]) % size + 1
    np.testing.assert_allclose(data.propensity, (odds / odds.sum())[data.treatment - 1])
    shares = np.bincount(data.treatment)[1:] / 40_000
    np.testing.assert_allclose(shares, odds / odds.sum(), atol=0.006)


@pytest.mark.parametrize(("number", "value"), [(1, 2.235), (2, 3.91), (3, 10.81)])
def test_the_oracle_values(number, value):
    world = scenario(number)
    score = world.score(world.best, n=400_000)
    assert score.value == pytest.approx(value, abs=0.01 * number)
    assert (score.regret, score.misclassification) == (0, 0)


def test_one_arm_for_all_has_the_closed_form_score():
    # Z1 + Z2 is triangular: it exceeds 0.2 with chance 1.8^2 / 8, by 1.8^3 / 24 on average.
    score = scenario(1).score(lambda X: np.full(len(X), 6), n=400_000)
    assert score.value == pytest.approx(1.36, abs=0.005)
    assert score.regret == pytest.approx(3.6 * 1.8**3 / 24, abs=0.005)
    assert score.misclassification == pytest.approx(1.8**2 / 8, abs=0.003)


def test_a_seed_fixes_the_sample():
    first, again, other = (make_scenario(2, 50, seed).to_frame() for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("number", "n", "message"), [(4, 10, "1, 2 and 3"), (1, 0, "at least 1"), (1, 10**9, "limit")]
)
def test_bad_requests_are_refused(number, n, message):
    with pytest.raises(InputError, match=message):
        make_scenario(number, n)

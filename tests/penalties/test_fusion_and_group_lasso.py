import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import isotonic_regression

from fusionitr import InputError
from fusionitr.penalties import MCP, SCAD, GroupLasso, Log, PairwiseFusion
from fusionitr.solvers.reference import conic_prox


def random_weights(rng, arms, density):
    upper = np.triu(rng.exponential(size=(arms, arms)) * (rng.random((arms, arms)) < density), 1)
    return upper + upper.T


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=30), st.floats(1e-6, 50))
def test_equal_weights_give_isotonic_regression(values, step):
    """Sorted, the penalty is linear: the i-th of M values has the slope 2i - M + 1."""
    order, slopes = np.argsort(values), 2 * np.arange(len(values)) - len(values) + 1
    expected = isotonic_regression(np.sort(values) - step * slopes)
    found = PairwiseFusion().prox(np.array(values)[:, None], step)[order, 0]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_proxes_agree_with_the_reference_under_unequal_steps(seed):
    rng = np.random.default_rng(seed)
    arms = rng.integers(3, 12)
    point, steps = rng.normal(size=(arms, 4)).round(1), 10 ** rng.uniform(-2, 0, (arms, 4))
    blocks = {"weights": [0, 2, 0.5, 2], "blocks": list("abcb")}
    fusion = PairwiseFusion(random_weights(rng, arms, density=(1, 0.3)[seed % 2]))
    for penalty in (fusion, GroupLasso(2, **blocks), GroupLasso("inf", **blocks)):
        found, expected = penalty.prox_diagonal(point, steps), conic_prox(penalty, point, steps)
        ours, theirs = (
            np.sum((coef - point) ** 2 / steps) / 2 + penalty.expression(cp.Constant(coef)).value
            for coef in (found, expected)
        )
        assert ours <= theirs * (1 + 1e-12)
        np.testing.assert_allclose(found, expected, atol=1e-4)
        assert penalty.value(point) == pytest.approx(penalty.expression(cp.Constant(point)).value)


@given(st.integers(0, 2**32), st.integers(2, 25), st.sampled_from([0.2, 1.0]))
def test_a_warm_start_changes_no_answer(seed, arms, density):
    rng = np.random.default_rng(seed)
    penalty, out = PairwiseFusion(random_weights(rng, arms, density)), np.zeros((arms, 2))
    kernel = penalty.kernel(out.shape)
    for lam in 10 ** rng.uniform(-3, 1, 5):
        point, metric = rng.normal(size=out.shape), rng.uniform(0.1, 10, out.shape)
        kernel.prox(point, metric, lam, kernel.parameters, kernel.memory, out)
        np.testing.assert_allclose(out, penalty.prox_diagonal(point, lam / metric), atol=1e-10)


@pytest.mark.parametrize("form", [Log, SCAD, MCP])
def test_a_concave_forms_height_is_the_integral_of_its_slope(form):
    penalty, sizes = form(PairwiseFusion()), np.linspace(0, 3, 300_001)
    integral = np.cumsum(penalty.slope((sizes[1:] + sizes[:-1]) / 2, 0.4)) * 1e-5
    np.testing.assert_allclose(penalty.height(sizes[1:], 0.4), integral, rtol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PairwiseFusion([[0, 1], [2, 0]]), "symmetric"),
        (lambda: PairwiseFusion([[0, -1], [-1, 0]]), "not negative"),
        (lambda: PairwiseFusion([[0, np.inf], [np.inf, 0]]), "finite"),
        (lambda: GroupLasso(norm=1), "2 or 'inf'"),
        (lambda: SCAD(PairwiseFusion(), gamma=1), "above 1"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()

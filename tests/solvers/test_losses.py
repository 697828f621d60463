import numpy as np
import pandas as pd
import pytest

from fusionitr import InputError, LeastSquares, solve
from fusionitr.losses import arm_moments
from fusionitr.penalties import GroupLasso, PairwiseFusion


@pytest.mark.parametrize("solver", ["fista", "clarabel", "scs"])
def test_objective_is_a_plain_sum_over_rows(study, solver):
    solution = solve(study.loss, study.fusion, 0.02, solver)
    row_of = dict(zip(sorted(set(study.treatment)), solution.coef, strict=True))
    total = 0.0
    for x, s, y, a, w in zip(
        study.X, study.shared, study.y, study.treatment, study.weight, strict=True
    ):
        total += w / study.weight.mean() * (y - s @ solution.shared_coef - x @ row_of[a]) ** 2
    penalty = sum(
        study.fusion.weights[i, j] * np.abs(solution.coef[i] - solution.coef[j]).sum()
        for i in range(5)
        for j in range(i)
    )
    assert solution.objective == pytest.approx(total / 240 + 0.02 * penalty, rel=1e-12)


def test_gram_value_and_gradient_match_the_rows(study):
    loss, (coef, direction) = study.loss, np.random.default_rng(0).normal(size=(2, 5, 3))
    assert loss.quick_value(coef) == pytest.approx(loss.value(coef), rel=1e-12)
    slope = (loss.value(coef + direction) - loss.value(coef - direction)) / 2
    assert np.vdot(loss.gradient(coef), direction) == pytest.approx(slope, rel=1e-10)


@pytest.mark.parametrize(("rows", "correlation"), [(4, 0), (200, 0), (200, 0.95)])
def test_metric_lies_just_above_each_gram_matrix(rows, correlation):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(3 * rows, 12)) + 5 * correlation * rng.normal(size=(3 * rows, 1))
    loss = LeastSquares(X * np.geomspace(1e-3, 1e3, 12), X[:, 0], np.arange(3 * rows) % 3)
    root = np.sqrt(loss.hessian.metric)
    largest = np.linalg.eigvalsh(loss.quadratic.gram / root[:, None] / root[:, :, None])[:, -1]
    assert (largest > 0.85).all()
    assert (largest <= 1 + 1e-12).all()


def test_weights_are_frequencies(study):
    counts = np.arange(120) % 3
    parts = (study.X, study.y, study.treatment, study.shared)
    repeated = LeastSquares(*(np.repeat(part, counts, axis=0) for part in parts))
    weighted = LeastSquares(*parts, sample_weight=counts)
    expected = solve(repeated, study.fusion, 0.02)
    assert solve(weighted, study.fusion, 0.02).objective == pytest.approx(expected.objective, 1e-12)


@pytest.mark.parametrize("shared", [False, True])
def test_an_outcome_shifted_by_a_million_keeps_its_digits(study, shared):
    ones = study.X[:, :1] if shared else None
    plain, shifted = (
        solve(LeastSquares(study.X, study.y + shift, study.treatment, ones), study.fusion, 0.02)
        for shift in (0, 1e6)
    )
    assert shifted.groups == plain.groups
    assert shifted.objective == pytest.approx(plain.objective, rel=1e-8)
    np.testing.assert_allclose(shifted.coef[:, 1:], plain.coef[:, 1:], rtol=1e-6)


@pytest.mark.parametrize("solver", ["fista", "clarabel"])
def test_moments_stand_in_for_rows_and_may_lack_an_arm(study, solver):
    arm = np.unique(study.treatment, return_inverse=True)[1]
    moments = arm_moments(np.column_stack([study.X, study.shared, study.y]), arm, 6, study.weight)
    loss = LeastSquares.from_moments(moments, study.weight.sum(), x=[0, 1, 2], shared=[3, 4])
    found, expected = solve(loss, GroupLasso(), 0.01, solver), solve(study.loss, GroupLasso(), 0.01)
    assert found.objective == pytest.approx(expected.objective, rel=1e-8)
    np.testing.assert_allclose(found.coef[5], 0, atol=1e-6)


def test_labels_come_back_sorted_and_unchanged():
    treatment = pd.Categorical([30, 7, 30, 100], categories=[100, 5, 30, 7])
    loss = LeastSquares(pd.DataFrame({"one": np.ones(4)}), [1.0, 5, 3, 9], treatment)
    solution = solve(loss, PairwiseFusion(), 0)
    assert (solution.treatments, solution.columns) == ([7, 30, 100], ["one"])
    np.testing.assert_allclose(solution.coef.ravel(), [5, 2, 9])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, np.nan, np.inf, 4]}, r"'y' \(2 rows\)"),
        ({"X": pd.DataFrame({"age": [1, None, 3, 4]})}, r"X\[age\]' \(1 row\)"),
        ({"X": np.full((4, 1), 1e200)}, "too large"),
        ({"X": np.ones((4, 0))}, "no columns"),
        ({"X": [["a"]] * 4}, "must hold numbers"),
        ({"y": [1, 2, 3]}, "y"),
        ({"shared": np.ones((3, 1))}, "shared has 3 rows"),
        ({"treatment": list("aaaa")}, "few discrete values"),
        ({"treatment": list("aAbb")}, "differ only in case"),
        ({"sample_weight": [1, -1, 1, 1]}, "sample_weight"),
        ({"X": pd.DataFrame({"x": [1] * 4}), "y": pd.Series(1.0, [3, 4, 5, 6])}, "index"),
    ],
)
def test_bad_data_are_refused_by_name(change, message):
    good = {"X": np.ones((4, 1)), "y": [1.0, 2, 3, 4], "treatment": list("abab")}
    with pytest.raises(InputError, match=message):
        LeastSquares(**good | change)

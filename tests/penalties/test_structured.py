"""Trends, monotone doses, factorial trials, the nuclear norm, SLOPE, and degrees of freedom."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.isotonic import isotonic_regression

from fusionitr import InputError, LeastSquares, check_penalty, lambda_max, solve, solve_path, verify
from fusionitr.penalties import (
    Factorial,
    GroupLasso,
    L2Fusion,
    LinfFusion,
    Monotone,
    NuclearNorm,
    PairwiseFusion,
    Penalty,
    RidgeFusion,
    SortedL1,
    Trend,
)
from fusionitr.plots.complexity import plot_complexity
from fusionitr.solvers.complexity import degrees_of_freedom, knots, path_complexity
from validation.benchmarks.formulas import LatentGroups, Spread

DOSES = {"none": 0, "tiny": 1, "low": 2.5, "mid": 5, "high": 10, "top": 12}
CELLS = pd.DataFrame({"drug": list("aabbcc"), "diet": [0, 1] * 3}, list(DOSES))


class SoftTrend(Penalty):
    def expression(self, coef):
        return cp.sum(cp.huber(cp.diff(coef, 2), 0.2))


def trial(response, n=240, noise=0.3):
    rng = np.random.default_rng(0)
    arm = rng.choice(list(DOSES), n, p=[0.3, 0.1, 0.1, 0.15, 0.2, 0.15])
    X = np.column_stack([np.ones(n), 2 * rng.normal(size=n)])
    dose = np.array([DOSES[a] for a in arm])
    return X, response(dose) * (1 + X[:, 1] / 4) + noise * rng.normal(size=n), arm


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_trend_ends_at_the_polynomial_in_the_dose(order):
    X, y, arm = trial(np.sqrt)
    loss, trend = LeastSquares(X, y, arm), Trend(DOSES, order, norm=1 + order % 2)
    powers = np.vander([DOSES[a] for a in arm], order + 1)
    design = np.hstack([powers, powers * X[:, 1:]])
    end = lambda_max(loss, trend)
    last, before = solve_path(loss, trend, [end, 0.99 * end])
    assert loss.fitted(last.coef) == pytest.approx(design @ np.linalg.lstsq(design, y)[0])
    assert degrees_of_freedom(last) == pytest.approx(2 * (order + 1))
    assert (len(knots(last)), len(knots(before))) == (0, 1)


def test_an_adaptive_trend_finds_its_knot_and_ladders_may_share_an_arm():
    loss = LeastSquares(*trial(lambda dose: np.minimum(dose, 5), noise=0.05))
    trend = Trend(DOSES).bind(loss.treatments, loss.columns)
    adaptive = trend.adapted(solve(loss, trend, 0).coef, cap=100)
    assert knots(solve(loss, adaptive, 0.02)) == [["high", "low", "mid"]]
    two = Trend([["0", "a", "A"], ["0", "b", "gone", "B"], ["x"]])
    two = two.bind(["0", "A", "B", "a", "b", "x"], [0])
    assert two.value(np.array([[0.0], [2], [-3], [1], [-1], [9]])) == pytest.approx(0)


@pytest.mark.parametrize("increasing", [True, False])
def test_monotone_doses_at_lambda_0_are_isotonic_regression(increasing):
    X, y, arm = trial(np.sin)
    means = pd.Series(y).groupby(arm).agg(["mean", "size"]).loc[list(DOSES)]
    expected = isotonic_regression(
        means["mean"], sample_weight=means["size"], increasing=increasing
    )
    solution = solve(LeastSquares(X[:, :1], y, arm), Monotone(list(DOSES), increasing), 0)
    found = pd.Series(solution.coef[:, 0], solution.treatments)[list(DOSES)]
    assert found.to_numpy() == pytest.approx(expected, abs=1e-8)
    assert (
        len(solution.groups) == len(set(expected.round(9))) == round(degrees_of_freedom(solution))
    )


@pytest.mark.parametrize("cells", [6, 5])
def test_a_factorial_penalty_drops_what_is_absent_even_with_a_missing_cell(cells):
    penalty = Factorial(CELLS).bind(list(DOSES)[:cells], [0, 1])
    coef = np.column_stack([CELLS["diet"] * 2.0 + 7, CELLS["drug"] == "b"])[:cells]
    effects = penalty.effects(coef)
    assert effects.index.tolist() == ["drug", "diet", "drug x diet"]
    assert (effects > 1e-12).to_numpy().tolist() == [[0, 1], [1, 0], [0, 0]]
    assert penalty.value(coef) == pytest.approx(1 + 2**0.5 * np.std([0, 1, 0]))
    assert penalty.ignores_shift((cells, 2)).all()


@pytest.mark.parametrize("penalty", [NuclearNorm(), SortedL1()], ids=repr)
def test_the_proxes_in_numpy_agree_with_their_expressions(penalty):
    assert check_penalty(penalty, arms=4, columns=3).passed


@pytest.mark.parametrize(
    "penalty",
    [
        *(PairwiseFusion(), L2Fusion(), LinfFusion(), RidgeFusion(), GroupLasso(), Spread()),
        *(Trend(DOSES, norm=2), Monotone(DOSES, False), Factorial(CELLS), LatentGroups()),
        *(NuclearNorm(), SortedL1(), SoftTrend()),
    ],
    ids=repr,
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(penalty):
    X, y, arm = trial(np.sqrt, n=24, noise=1.0)
    shared = np.cos(np.arange(24.0))[:, None]

    def fit(y):
        return solve(LeastSquares(X, y, arm, shared), penalty, 0.03)

    def fitted(y):
        solution = fit(y)
        return solution.loss.fitted(solution.coef)

    solution, centre = fit(y), fitted(y)
    assert verify(solution.loss, penalty, 0.03, solution, ("scs",)).passed
    divergence = sum((fitted(y + 1e-3 * e) - centre) @ e / 1e-3 for e in np.eye(24))
    assert degrees_of_freedom(solution) + 1 == pytest.approx(divergence, abs=0.02)


def test_the_rank_rises_along_a_nuclear_path():
    path = solve_path(LeastSquares(*trial(np.sqrt)), NuclearNorm())
    table, lines = path_complexity(path), plot_complexity(path).lines
    pyplot.close("all")
    assert [line.get_label() for line in lines] == ["degrees of freedom", "rank"]
    assert lines[1].get_ydata().tolist() == table["rank"].tolist()[::-1]
    assert table["rank"].is_monotonic_increasing
    assert set(table["rank"]) == {0, 1, 2}
    assert table["degrees of freedom"].iloc[0] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Trend().bind(["high", "low"], [0]), "order is unknown"),
        (lambda: Trend(["a", "b"]).bind(["a", "b", "c"], [0]), "no dose"),
        (lambda: Trend("abc"), "list the arms"),
        (lambda: Trend({"a": 1, "b": 1}), "twice"),
        (lambda: Trend(["a", "b", "a"]), "twice"),
        (lambda: Monotone({"a": 1, "b": np.nan}), "finite"),
        (lambda: Trend(order=7), "order must"),
        (lambda: Factorial(CELLS).bind(["none", "other"], [0]), "no row"),
        (lambda: Factorial({"a": (1, None), "b": (0, 1)}), "lack a level"),
        (lambda: SortedL1(weights=[1, 2]), "never rises"),
        (lambda: SortedL1(weights=[2, 1]).value(np.ones((3, 1))), "2 weights for 3"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()

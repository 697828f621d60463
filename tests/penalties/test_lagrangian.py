"""The solver for penalties that have only an expression."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

from fusionitr import (
    SCAF,
    InputError,
    LeastSquares,
    SolverError,
    check_solver,
    lambda_max,
    solve,
    solve_path,
    verify,
)
from fusionitr.checking import standard_problem
from fusionitr.kernels.strips import add_transposed, in_strips, multiply
from fusionitr.losses import Logistic
from fusionitr.penalties import Concave, L2Fusion, Log, PairwiseFusion, Penalty, Trend, layouts
from validation.benchmarks.formulas import HELD_OUT, TUNED, L1Pairs, L1Trend, MonotoneSteps, Spread
from validation.benchmarks.problems import simulated

DATA = simulated(300, 8, 3)
LOSS = LeastSquares(*DATA)


def formula(expression):
    return type("Formula", (Penalty,), {"expression": lambda _, coef: expression(coef)})()


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(TUNED + HELD_OUT, start=1_000)))
def test_standard_problems(seed, kind):
    def ours(problem):
        return solve(problem.loss, problem.penalty, problem.lam, "lagrangian")

    result = check_solver(ours, kind(), 2, first_seed=2 * seed)
    assert result.passed, result


@pytest.mark.parametrize("seed", [180, 244])
def test_ties_inside_a_maximum_are_identical_numbers(seed):
    problem = standard_problem(seed, Spread())
    coef = solve(problem.loss, problem.penalty, problem.lam).coef
    assert (coef == coef[0]).all()


@pytest.mark.parametrize("seed", range(5))
def test_strips_multiply_as_the_matrix_does(seed):
    rng = np.random.default_rng(seed)
    stencil = rng.choice([-1.0, 0.0, 0.0, 1.0], (6, 5))
    parts = [np.kron(stencil, np.eye(3)), np.kron(np.eye(3), stencil), np.eye(15)[::-2]]
    matrix = sparse.csr_array(np.vstack(parts))
    rows = in_strips(*map(layouts.unsigned, (matrix.indptr, matrix.indices)), matrix.data)
    x, y = rng.normal(size=15), np.empty(matrix.shape[0])
    multiply(rows, x, y)
    add_transposed(rows, y, back := x.copy())
    assert (y, back) == (pytest.approx(matrix @ x), pytest.approx(x + y @ matrix))


def test_pairs_as_an_expression_are_the_built_in_fusion_in_identical_numbers():
    for read, built_in in zip(
        *(solve_path(LOSS, p) for p in (L1Pairs(), PairwiseFusion())), strict=True
    ):
        assert (read.solver, read.exact, read.groups) == ("lagrangian", True, built_in.groups)
        same = solve(LOSS, PairwiseFusion(), read.lam)
        assert read.coef == pytest.approx(same.coef, abs=1e-7)


@pytest.mark.parametrize("penalty", [L2Fusion(), L1Pairs(), Spread()], ids=repr)
def test_conjugate_gradients_give_the_answer_of_the_whole_factor(penalty, monkeypatch):
    data = simulated(400, 12, 24)
    loss, objectives = LeastSquares(*data, shared=data.X[:, :3]), []
    for few in (np.inf, 0):
        monkeypatch.setattr(layouts, "FEW", few)
        objectives.append([s.objective for s in solve_path(loss, penalty, [0.1, 0.01, 1e-3])])
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-8)


def test_a_ladder_is_a_band_in_any_order_of_the_arms():
    doses = np.random.default_rng(0).permutation(300).tolist()
    [(plan, _)] = layouts.plans(Trend().bind(doses, range(4)).terms((300, 4)), rank=0)
    assert plan.widths.max() <= 20


def test_a_constraint_under_another_loss():
    loss = Logistic(DATA.X, DATA.y > 0, DATA.treatment)
    lam = lambda_max(loss, MonotoneSteps()) / 20
    solution = solve(loss, MonotoneSteps(), lam)
    assert (solution.solver, np.diff(solution.coef[:, 0]).min()) == ("lagrangian", 0)
    assert verify(loss, MonotoneSteps(), lam, solution, ("clarabel",)).passed


def test_what_cannot_be_read_goes_to_clarabel():
    soft = formula(lambda coef: cp.sum(cp.huber(coef)))
    assert solve(LOSS, soft, 0.1).solver == "clarabel"
    with pytest.raises(InputError, match="cannot be read"):
        solve(LOSS, soft, 0.1, "lagrangian")
    with pytest.raises(InputError, match="sizes and reweighted"):
        solve(LOSS, Log(soft), 0.1)


def test_problems_without_an_answer_are_errors():
    with pytest.raises(SolverError, match="constraints"):
        solve(LOSS, formula(lambda b: cp.transforms.indicator([b >= 1, b[0] <= 0])), 1.0)
    flat = LeastSquares(*DATA, shared=DATA.X)
    with pytest.raises(SolverError, match="infinity"):
        solve(flat, formula(cp.max), 1.0)


def test_a_concave_form_of_ones_own_around_an_expression():
    class Arctan(Concave):
        def height(self, sizes, lam):
            return np.arctan(sizes)

        def slope(self, sizes, lam):
            return 1 / (1 + sizes**2)

    solution = solve(LOSS, Arctan(L1Trend()), 0.01)
    bends = abs(np.diff(solution.coef, 2, axis=0))
    assert solution.history[-1] == pytest.approx(
        LOSS.value(solution.coef) + 0.01 * np.arctan(bends).sum()
    )
    assert len(solution.history) > 3
    assert np.diff(solution.history).max() < 1e-10
    assert verify(LOSS, Arctan(L1Trend()), 0.01, solution).passed


def test_a_grid_search_tunes_a_penalty():
    rng = np.random.default_rng(0)
    X, dose = rng.normal(size=(400, 1)), rng.integers(8, size=400)
    y = (dose - 3.5) * X[:, 0] + rng.normal(size=400)
    model = SCAF(Trend(), lam=100.0, random_state=0)
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {"penalty__order": [0, 1]}, cv=2).fit(X, y, treatment=dose)
    assert (search.best_estimator_.penalty.order, model.penalty.order) == (1, 1)
    assert np.diff(search.cv_results_["mean_test_score"]) > 1

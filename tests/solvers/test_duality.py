import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy

from fusionitr import LeastSquares, solve
from fusionitr.checking import standard_problem
from fusionitr.losses import Logistic
from fusionitr.penalties import GroupLasso, L2Fusion, PairwiseFusion, Penalty, RidgeFusion
from fusionitr.solvers import Solution, duality
from fusionitr.solvers.problem import Problem


def own(formula):
    return type("Own", (Penalty,), {"expression": staticmethod(formula)})()


def test_the_dual_variables_prove_the_bound_by_hand(study):
    loss = Logistic(study.X, study.y > 1, study.treatment, study.shared, study.weight)
    solution, terms = solve(loss, study.fusion, 0.003), study.fusion.terms(loss.shape)
    u, z = solution.dual.rows, solution.dual.terms
    pull = np.array([u[loss.arm == a] @ study.X[loss.arm == a] for a in range(5)])
    assert abs(pull.ravel() + terms.matrix.T @ z).max() < 1e-13
    assert abs(u @ study.shared).max() < 1e-14
    assert (abs(z) <= 0.003 * terms.weight[terms.owner] * (1 + 1e-14)).all()
    p = loss.y + u / loss.share
    entropy = -loss.share @ (xlogy(p, p) + xlogy(1 - p, 1 - p))
    assert solution.dual.bound <= entropy <= solution.objective + 1e-15
    assert solution.duality_gap < 1e-12


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "huber", "cox"])
def test_the_gap_is_just_above_the_error_of_any_coefficients(loss):
    rng = np.random.default_rng(0)
    for seed in range(4000, 4006):
        p = standard_problem(seed, [PairwiseFusion(), GroupLasso()][seed % 2], loss=loss)
        best = solve(p.loss, p.penalty, p.lam)
        coef = best.coef + rng.normal(size=best.coef.shape) * best.problem.units / 10
        rough = Solution(best.problem, p.lam, coef, "given", 0, False)
        for solution in (best, rough):
            slack = solution.duality_gap - (solution.objective - best.objective)
            assert 0 <= slack <= 1e-6 * best.problem.scale(best.objective)


@pytest.mark.parametrize(
    "penalty",
    [
        L2Fusion(),
        RidgeFusion(),
        GroupLasso("inf") + PairwiseFusion(),
        own(lambda B: cp.sum(cp.pos(B - 0.1)) + cp.sum_squares(B[:, 1] - 1)),
        own(lambda B: cp.transforms.indicator([B[1:] >= B[:-1]])),
        own(lambda B: cp.sum(cp.max(B, axis=0) - cp.min(B, axis=0))),
        own(lambda B: cp.norm(B - (V := cp.Variable(B.shape)), "fro") + cp.sum(cp.abs(V)) / 3),
    ],
)
def test_every_kind_of_term_has_a_gap(study, penalty):
    reference = solve(study.loss, penalty, 0.02, "clarabel")
    assert reference.dual.bound == pytest.approx(reference.objective, rel=1e-7)
    assert reference.dual.bound <= reference.objective + 1e-12


def test_what_is_not_dual_feasible_proves_nothing(study):
    solution = solve(study.loss, study.fusion, 0.02)
    problem, terms = solution.problem, study.fusion.terms((5, 3))
    x, eta, z = solution.coef.ravel(), solution.fitted, solution.dual.terms
    assert duality.proven(problem, terms, 0.02, x, eta + 1e-6, z).bound == -np.inf
    assert duality.proven(problem, terms, 0.01, x, eta, z).bound == -np.inf


def test_a_direction_that_rounding_hides_from_the_solver_stays_in_the_gap():
    rng = np.random.default_rng(0)
    x, hidden, arm = *rng.normal(size=(2, 60)), np.arange(60) % 3
    y = x + hidden + rng.normal(size=60) / 10
    loss = LeastSquares(np.ones((60, 1)), y, arm, np.c_[x, x + 1e-8 * hidden])
    solution = solve(loss, PairwiseFusion(), 0.01)
    lower = Problem(loss, solution.penalty).objective(np.zeros((3, 1)), 0.01, [1 - 1e8, 1e8])
    assert solution.duality_gap >= solution.objective - lower > 0.1


def test_a_penalty_that_cannot_be_read_has_no_gap(study):
    assert solve(study.loss, own(lambda B: cp.sum(cp.exp(B))), 0.02).duality_gap == np.inf

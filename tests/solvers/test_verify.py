import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF, ConvergenceWarning, LeastSquares, certify, solve, verify
from fusionitr.checking import standard_problem
from fusionitr.datasets import make_scenario
from fusionitr.losses import Cox, Huber, Logistic, Loss, conic, least_squares
from fusionitr.penalties import MCP, GroupLasso, PairwiseFusion, Penalty
from fusionitr.solvers import plain_reference, verification


class Absolute(Loss):
    def expression(self, eta):
        return self.sample_weight @ cp.abs(self.y - eta) / len(self.y)


def test_the_table_sets_fista_beside_both_conic_solvers(study):
    check = verify(study.loss, study.fusion, 0.05)
    assert check.passed
    assert check.unique
    assert list(check.table.index) == ["fista", "clarabel", "scs"]
    assert check.table["same groups"].all()
    assert (check.table["residual"] < 1e-6).all()


def test_a_wrong_prox_fails(study):
    class Timid(PairwiseFusion):
        def prox_diagonal(self, coef, steps):
            return study.fusion.prox_diagonal(coef, 0.99 * steps)

    check = verify(study.loss, Timid(study.fusion.weights), 0.05)
    assert check.solution.converged
    assert check.verdict == "failed"
    assert "above the reference" in check.summary


def test_a_solver_stopped_early_fails(study):
    with pytest.warns(ConvergenceWarning):
        early = solve(study.loss, study.fusion, 0.05, max_iter=2, polish=False)
    assert "did not converge" in verify(study.loss, study.fusion, 0.05, early).summary


def test_a_solution_of_another_problem_fails(study):
    assert not verify(study.loss, study.fusion, 0.05, solve(study.loss, study.fusion, 0.06)).passed


def test_an_inaccurate_status_is_no_reference(study, monkeypatch):
    limit = {"clarabel": {"max_iter": 3}, "scs": {"max_iters": 3}}
    monkeypatch.setattr(conic, "solver_options", lambda solver, _: limit[solver])
    check = verify(study.loss, study.fusion, 0.05)
    assert (check.verdict, check.accurate) == ("passed", [])
    assert "proved by duality" in check.summary
    unproved = verify(Absolute(study.X, study.y, study.treatment), study.fusion, 0.05)
    assert not unproved.accurate
    assert not unproved
    with pytest.warns(ConvergenceWarning):
        assert not solve(study.loss, study.fusion, 0.05, "clarabel").converged


def test_only_what_is_unique_is_judged(study):
    loss = LeastSquares(study.X[:, [0, 1, 1]], study.y, study.treatment)
    other = solve(loss, study.fusion, 0.05).coef + np.array([0, 3, -3])
    check = certify(loss, study.fusion, 0.05, other)
    assert check.passed
    assert not check.unique
    assert check.coef_distance > 1


def test_given_coefficients_are_matched_by_label(study):
    coef = solve(study.loss, study.fusion, 0.05).coef
    table = pd.DataFrame(coef, index=study.loss.treatments)[::-1]
    assert certify(study.loss, study.fusion, 0.05, table).passed
    assert not certify(study.loss, study.fusion, 0.05, table.to_numpy()).passed


def test_clarabel_copes_with_many_dependent_shared_columns():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(12, 30)), (6, 1))
    loss = LeastSquares(X[:, :2], rng.normal(size=72), np.repeat(range(6), 12), shared=X)
    assert verify(loss, PairwiseFusion(), 0.005, solvers=("clarabel",)).passed


@pytest.mark.parametrize(
    ("formula", "y", "optimum"),
    [
        (lambda B: cp.sum(cp.pos(B - 140)), [130, 150, 170], [130, 140, 140]),
        (lambda B: cp.sum(cp.pos(B - 5000)), [3000, 5500, 5020], [3000, 5440, 5000]),
        (lambda B: cp.transforms.indicator([B >= 0]), [-3, 1, 8], [0, 1, 8]),
        (lambda B: cp.transforms.indicator([B >= 2]), [-3, 1, 8], [2, 2, 8]),
    ],
)
def test_far_kinks_and_constraints_are_neither_shifted_nor_rescaled(formula, y, optimum):
    penalty = type("Own", (Penalty,), {"expression": staticmethod(formula)})()
    loss = LeastSquares(np.ones((3, 1)), y, treatment=["a", "b", "c"])
    np.testing.assert_allclose(solve(loss, penalty, 20).coef.ravel(), optimum, atol=1e-5)


def test_a_parents_prox_is_never_used_for_another_expression(study):
    class Ridged(PairwiseFusion):
        def expression(self, coef):
            return super().expression(coef) + cp.sum_squares(coef)

    check = verify(study.loss, Ridged(), 0.05)
    assert check.passed
    assert check.solution.kkt_residual < 1e-5
    assert not Ridged().has_prox


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "huber", "cox"])
def test_the_conditioned_reference_agrees_with_the_plain_one(loss):
    for seed, penalty in ((12, PairwiseFusion()), (21, GroupLasso())):
        p = standard_problem(seed, penalty, ["scaled", "rank-deficient", "unbalanced"], loss=loss)
        coef, objective = plain_reference(p.loss, p.penalty, p.lam)
        conditioned = solve(p.loss, p.penalty, p.lam, "clarabel")
        assert conditioned.objective == pytest.approx(objective, rel=1e-6)
        assert conditioned.problem.objective(coef, p.lam) == pytest.approx(objective, rel=1e-6)


@pytest.mark.parametrize("solvers", [None, ()])
def test_a_fault_in_the_moments_fails(study, monkeypatch, solvers):
    def misfiled(table, arm, n_arms, *rest, right=least_squares.arm_moments):
        return right(table, np.where(np.arange(len(arm)) % 3, arm, arm[::-1]), n_arms, *rest)

    monkeypatch.setattr(least_squares, "arm_moments", misfiled)
    loss = LeastSquares(study.X, study.y, study.treatment, study.shared)
    assert verify(loss, study.fusion, 0.02, solvers=solvers).verdict == "failed"


@pytest.mark.parametrize("solvers", [None, ()])
@pytest.mark.parametrize("kind", [LeastSquares, Logistic])
def test_a_fault_in_a_gradient_fails(study, kind, solvers):
    class Tilted(kind):
        def derivatives(self, eta):
            first, second = super().derivatives(eta)
            return first * np.where(self.y > 0, 1.001, 1), second

    loss = Tilted(study.X, study.y > 1, study.treatment)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        check = verify(loss, study.fusion, 0.002, solvers=solvers)
    assert "derivatives are not those of the loss" in check.summary
    assert check.solution.duality_gap >= check.solution.objective  # all that a loss above 0 proves


def test_a_fault_in_a_prox_or_a_value_fails_with_no_conic_solver(study):
    class Timid(PairwiseFusion):
        def prox_diagonal(self, coef, steps):
            return study.fusion.prox_diagonal(coef, 0.99 * steps)

    class Doubled(Logistic):
        def evaluate(self, eta):
            return 2 * super().evaluate(eta)

        def derivatives(self, eta):
            return tuple(2 * part for part in super().derivatives(eta))

    assert verify(study.loss, Timid(study.fusion.weights), 0.05, solvers=()).verdict == "failed"
    loss = Doubled(study.X, study.y > 1, study.treatment)
    assert "disagrees with its expression" in verify(loss, study.fusion, 0.01, solvers=()).summary


@pytest.mark.parametrize("kind", [LeastSquares, Huber])
@pytest.mark.parametrize("part", ["common slope", "shared column", "free intercepts"])
def test_no_tolerance_depends_on_what_the_unpenalised_part_explains(study, kind, part):
    arm, options = study.loss.arm, {"delta": 0.5} if kind is Huber else {}
    penalty = GroupLasso(weights=[0, 1, 1]) if part == "free intercepts" else study.fusion
    shift, column = np.zeros((5, 3)), study.shared[:, 1] * (part == "shared column")
    shift[:, 1], shift[:, 0] = part == "common slope", (part == "free intercepts") * np.arange(5)
    explained = 1e6 * ((study.X * shift[arm]).sum(axis=1) + column)
    plain, swamped = (
        kind(study.X, study.y + c * explained, study.treatment, study.shared, **options)
        for c in (0, 1)
    )
    found = verify(swamped, penalty, 0.02, solvers=["clarabel"])
    assert found, found
    assert found.solution.objective == pytest.approx(solve(plain, penalty, 0.02).objective, 1e-8)
    wrong = solve(plain, penalty, 0.0201).coef + 1e6 * shift
    assert not certify(swamped, penalty, 0.02, wrong, ["clarabel"])


def test_a_check_is_true_only_if_it_passed(study):
    coef = solve(study.loss, study.fusion, 0.05).coef
    assert certify(study.loss, study.fusion, 0.05, coef)
    assert not certify(study.loss, study.fusion, 0.05, 2 * coef)


def test_the_summary_claims_no_more_than_was_checked(study):
    penalty = MCP(study.fusion)
    summary = certify(study.loss, penalty, 0.05, solve(study.loss, penalty, 0.05).coef).summary
    assert summary.startswith("Passed: the stationary point")
    assert "optimum" not in summary
    moments = least_squares.arm_moments(np.c_[study.X, study.y], study.loss.arm, 5)
    loss = LeastSquares.from_moments(moments, 120, x=[0, 1, 2])
    assert "no patients' rows" in verify(loss, study.fusion, 0.05).summary


def test_a_large_problem_is_settled_by_the_gap_alone(study, monkeypatch):
    monkeypatch.setattr(verification, "MOST_CONIC_ROWS", 100)
    loss = Cox(study.X, study.y, study.treatment, event=np.arange(120) % 3 > 0)
    right = verify(loss, study.fusion, 0.005)
    wrong = certify(loss, study.fusion, 0.005, 1.01 * right.solution.coef)
    assert (right.verdict, wrong.verdict) == ("passed", "failed")
    assert right.references == wrong.references == ()


def test_a_fault_in_the_moments_fails_on_a_fitted_models_loss(monkeypatch):
    def misfiled(table, arm, n_arms, *rest, right=least_squares.arm_moments):
        return right(table, np.where(np.arange(len(arm)) % 3, arm, arm[::-1]), n_arms, *rest)

    def verdict():
        model = SCAF(lam=1e-3).fit(data.X, data.y, data.treatment)
        assert len(model.loss_.y) == 300
        return verify(model.loss_, model.solution_.penalty, model.lam_, solvers=()).verdict

    data = make_scenario(1, 300, random_state=0)
    assert verdict() == "passed"
    monkeypatch.setattr(least_squares, "arm_moments", misfiled)
    assert verdict() == "failed"

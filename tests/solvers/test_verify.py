import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from fusionitr import ConvergenceWarning, InputError, LeastSquares, certify, solve, verify
from fusionitr.losses import conic
from fusionitr.penalties import PairwiseFusion, Penalty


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
    assert (check.verdict, check.passed) == ("inconclusive", False)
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
    with pytest.raises(InputError, match="none of its own"):
        solve(study.loss, Ridged(), 0.05, "fista")

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from fusionitr import (
    ConvergenceWarning,
    InputError,
    LeastSquares,
    certify,
    lambda_grid,
    lambda_max,
    solve,
    solve_path,
    verify,
)
from fusionitr.penalties import MCP, SCAD, GroupLasso, Log, PairwiseFusion, Penalty


class Lasso(Penalty):
    def expression(self, coef):
        return cp.sum(cp.abs(coef))


class LassoWithProx(Lasso):
    def prox(self, coef, step):
        return np.sign(coef) * np.maximum(abs(coef) - step, 0)


class Soft(Penalty):
    def expression(self, coef):
        return cp.sum(cp.huber(coef))


def awkward_loss(kind):
    rng = np.random.default_rng(1)
    arm = np.repeat(range(4), [1, 2, 9, 20] if kind == "thin arms" else [5, 7, 9, 11])
    X = rng.normal(size=(32, 40 if kind == "wide" else 3))
    X[:, 0] = 1
    y = X[:, 1] * (arm % 2) + rng.normal(size=32)
    X[:, 2] = {"duplicate": X[:, 1], "constant in an arm": X[:, 2] * (arm > 0)}.get(kind, X[:, 2])
    y = {"constant y": 0 * y + 4, "zero input": 0 * y}.get(kind, y)
    return LeastSquares(X * (kind != "zero input"), y, arm)


@pytest.mark.parametrize("penalty", [PairwiseFusion(), GroupLasso(2), GroupLasso("inf")], ids=repr)
@pytest.mark.parametrize(
    "kind", ["thin arms", "wide", "duplicate", "constant in an arm", "constant y", "zero input"]
)
def test_awkward_data_get_a_verified_optimum(kind, penalty):
    loss = awkward_loss(kind)
    check = verify(loss, penalty, lambda_max(loss, penalty) / 20)
    assert check.passed, check


@pytest.mark.parametrize("solver", ["fista", "clarabel", "scs"])
def test_the_ends_of_the_path_are_least_squares(study, solver):
    loss = LeastSquares(study.X, study.y, study.treatment)
    end = lambda_max(loss, study.fusion)
    free, fused, before = solve_path(loss, study.fusion, [0, end, 0.99 * end], solver)
    by_arm = [study.treatment == arm for arm in loss.treatments]
    separate = [np.linalg.lstsq(study.X[rows], study.y[rows])[0] for rows in by_arm]
    np.testing.assert_allclose(free.coef, separate, rtol=1e-5)
    np.testing.assert_allclose(fused.coef, [np.linalg.lstsq(study.X, study.y)[0]] * 5, rtol=1e-5)
    assert (len(fused.groups), len(before.groups)) == (1, 2)


def test_group_lasso_path_starts_at_its_closed_form(study):
    loss = LeastSquares(study.X, study.y, study.treatment)
    pull = pd.DataFrame(study.X * study.y[:, None] / 120).groupby(study.treatment).sum()
    for norm, dual in ((2, 2), ("inf", 1)):
        expected = np.linalg.norm(pull, dual, axis=0).max()
        assert expected <= lambda_max(loss, GroupLasso(norm)) <= 1.002 * expected


@pytest.mark.parametrize(
    "settings", [{"polish": False}, {"momentum": "plain"}, {"momentum": "none"}]
)
def test_every_form_of_the_loop_finds_the_same_optimum(study, settings):
    blocks = GroupLasso(weights=[0, 2, 2], blocks=["intercept", "x", "x"])
    for penalty in (study.fusion, GroupLasso(), blocks):
        polished, plain = (
            solve(study.loss, penalty, 0.02),
            solve(study.loss, penalty, 0.02, **settings),
        )
        assert plain.objective == pytest.approx(polished.objective, rel=1e-12)
        assert plain.n_iter > polished.n_iter
    assert verify(study.loss, blocks, 0.02).passed


def test_a_path_keeps_the_order_of_its_lambdas_and_pickles(study):
    lams = [0.01, 1.0, 0.0, 0.01, 0.1]
    path = pickle.loads(pickle.dumps(solve_path(study.loss, study.fusion, lams)))
    assert [solution.lam for solution in path] == lams
    expected = [solve(study.loss, study.fusion, lam).objective for lam in lams]
    np.testing.assert_allclose([solution.objective for solution in path], expected, rtol=1e-12)


def test_the_reference_compiles_once_for_a_path(study, monkeypatch):
    chain = cp.reductions.solvers.solving_chain.SolvingChain
    compiled, apply = [], chain.apply
    monkeypatch.setattr(chain, "apply", lambda *a, **k: compiled.append(1) or apply(*a, **k))
    solve_path(study.loss, study.fusion, [0.3, 0.1, 0.03, 0.01], "clarabel")
    assert len(compiled) == 1


@pytest.mark.parametrize("solver", ["fista", "clarabel", "scs"])
def test_only_a_column_whose_shift_nothing_sees_is_centred(study, solver):
    means = solve(study.loss, study.fusion, 0.02, solver).coef.mean(axis=0)
    assert abs(means[2]) < 1e-12
    assert abs(means[0]) > 0.1


def test_the_residual_is_free_of_units(study):
    def residual(x_unit, y_unit):
        loss = LeastSquares(study.X * x_unit, study.y * y_unit, study.treatment)
        with pytest.warns(ConvergenceWarning):
            solution = solve(loss, study.fusion, 0.02 * x_unit * y_unit, max_iter=3, polish=False)
        assert not solution.converged
        return solution.kkt_residual

    assert residual(1e-6, 1e6) == pytest.approx(residual(1, 1), rel=1e-6)


def test_a_disconnected_weight_graph_never_fuses_across(study):
    arms = ["placebo", "d4T", "ddI", "AZT", "3TC", "unused"]
    side = np.array([0, 0, 1, 1, 1, 1])
    penalty = PairwiseFusion(pd.DataFrame(1.0 * (side == side[:, None]), arms, arms))
    for lam in (lambda_max(study.loss, penalty), 1e30):
        groups = solve(study.loss, penalty, lam).groups
        assert groups == [["3TC", "AZT", "ddI"], ["d4T", "placebo"]]


def test_a_users_penalty_runs_with_or_without_a_prox(study):
    loss = LeastSquares(study.X / [1, 30, 0.05], study.y, study.treatment)
    read, proximal = solve(loss, Lasso(), 0.05), solve(loss, LassoWithProx(), 0.05)
    assert (read.solver, proximal.solver) == ("lagrangian", "fista")
    np.testing.assert_allclose(read.coef, proximal.coef, atol=1e-6)
    assert read.kkt_residual < 1e-5
    assert 1 <= lambda_grid(loss, Lasso())[0] / abs(loss.gradient(np.zeros((5, 3)))).max() < 1.4


@pytest.mark.parametrize("form", [Log, SCAD, MCP])
@pytest.mark.parametrize("base", ["fusion", "group lasso"])
def test_reweighting_never_raises_the_concave_objective(study, form, base):
    loss = LeastSquares(study.X / [1, 30, 0.05], study.y, study.treatment, study.shared)
    penalty = form(study.fusion if base == "fusion" else GroupLasso())
    path = solve_path(loss, penalty, lambda_grid(loss, penalty, 25))
    for solution in path:
        assert np.diff(solution.history).max() <= 1e-13
        last = loss.value(solution.coef) + solution.lam * penalty.total(solution.coef, solution.lam)
        assert solution.history[-1] == pytest.approx(last, rel=1e-12)
    longest = max(path, key=lambda solution: len(solution.history))
    assert len(longest.history) > 3
    assert verify(loss, penalty, longest.lam, longest).passed
    assert certify(loss, penalty, longest.lam, longest.coef).passed


def test_plain_fista_stays_under_its_bound(study):
    optimum = solve(study.loss, study.fusion, 0.02)
    trace = solve(study.loss, study.fusion, 0.02, momentum="plain", tol=1e-6, trace=True).trace
    assert (trace.objectives - optimum.objective <= trace.bound(optimum.coef))[1:].all()
    assert trace.residuals[-1] < 1e-5 < trace.residuals[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lam": -1}, "not negative"),
        ({"lam": np.nan}, "finite"),
        ({"lam": [1, 2]}, "solve_path"),
        ({"solver": "osqp"}, "solver must be"),
        ({"solver": "scs", "tol": 1e-3}, "do not apply"),
        ({"penalty": Soft(), "solver": "fista"}, "needs a prox"),
        ({"penalty": PairwiseFusion}, "instance"),
        ({"penalty": PairwiseFusion(np.ones((3, 3)))}, "there are 5 arms"),
        ({"penalty": GroupLasso(weights={0: 1, 1: 1})}, r"no weights for the columns \[2\]"),
        ({"start": np.zeros((3, 5))}, "arms by columns"),
        ({"momentum": "heavy"}, "momentum must be"),
    ],
)
def test_bad_requests_are_refused(study, change, message):
    with pytest.raises(InputError, match=message):
        solve(**{"loss": study.loss, "penalty": study.fusion, "lam": 0.1} | change)


@pytest.mark.parametrize("difference", [1e-6, 1e-7])
def test_a_shared_column_that_repeats_another_up_to_rounding_does_not_stall(study, difference):
    twin = study.X[:, 2] * (1 + difference * np.random.default_rng(0).normal(size=120))
    loss = LeastSquares(study.X, study.y, study.treatment, np.column_stack([study.X, twin]))
    assert verify(loss, study.fusion, 0.02).passed

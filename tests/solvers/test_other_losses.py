import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy.special import expit
from statsmodels.robust.norms import HuberT

from fusionitr import (
    ConvergenceWarning,
    InputError,
    LeastSquares,
    certify,
    cluster_tree,
    lambda_max,
    solve,
    solve_path,
    verify,
)
from fusionitr.errors import NoMinimumError
from fusionitr.losses import Cox, Huber, Logistic, Loss, Poisson
from fusionitr.penalties import GroupLasso, L2Fusion, Log, PairwiseFusion

KINDS = [Logistic, Poisson, Huber, Cox]


class Absolute(Loss):
    def expression(self, eta):
        return self.sample_weight @ cp.abs(self.y - eta) / len(self.y)


def trial(kind, n=240):
    """The arguments of a loss: three unequal arms, a badly scaled column, and tied times."""
    rng = np.random.default_rng(5)
    arm, x, z = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.normal(size=n), rng.normal(size=n)
    eta = np.where(arm == 1, 0.4 + x, -x / 2) + z / 2
    data = {"X": np.c_[np.ones(n), 40 * x], "treatment": np.array(["b", "c", "a"])[arm]}
    data["shared"] = z[:, None]
    if kind is Logistic:
        return data | {"y": rng.random(n) < expit(eta)}
    if kind is Poisson:
        offset = rng.normal(size=n)
        return data | {"y": rng.poisson(np.exp(eta + offset)), "offset": offset}
    if kind is Cox:
        return data | {
            "y": np.ceil(5 * rng.exponential(np.exp(-eta))),
            "event": rng.random(n) < 0.7,
        }
    return data | {"y": eta + rng.standard_t(2, n)}


def statsmodels_fit(loss, design):
    """Its predictor, and its mean negative log-likelihood where it has one."""
    if isinstance(loss, Cox):  # which has no intercept, so the first column goes
        model = sm.PHReg(loss.y, design[:, 1:], loss.event * 1, ties="breslow")
        params = model.fit().params
        return design[:, 1:] @ params, -model.loglike(params) / len(loss.y)
    if isinstance(loss, Huber):
        model = sm.RLM(loss.y, design, HuberT(loss.delta))
        fit = model.fit(scale_est=lambda *_: 1.0, conv="coefs", tol=1e-12, maxiter=500)
        return design @ fit.params, HuberT(loss.delta).rho(fit.resid).mean()
    family = sm.families.Poisson() if isinstance(loss, Poisson) else sm.families.Binomial()
    fit = sm.GLM(loss.y, design, family, getattr(loss, "offset", None)).fit(tol=1e-13)
    return design @ fit.params, -fit.llf / len(loss.y)


@pytest.mark.parametrize("kind", KINDS)
def test_the_ends_of_the_path_are_statsmodels_fits(kind):
    loss, penalty = kind(**trial(kind)), PairwiseFusion()
    by_arm = np.hstack([loss.X * (loss.arm == a)[:, None] for a in range(3)])
    free, fused = solve_path(loss, penalty, [0, lambda_max(loss, penalty)])
    for solution, own in ((free, by_arm), (fused, loss.X)):
        eta, value = statsmodels_fit(loss, np.c_[own, loss.shared])
        difference = solution.fitted - eta
        assert abs(difference - (kind is Cox) * difference.mean()).max() < 1e-6
        assert solution.objective == pytest.approx(value, rel=1e-10)
    assert (len(free.groups), len(fused.groups)) == (3, 1)
    assert len(solve(loss, penalty, 0.99 * fused.lam).groups) > 1


def test_cox_with_weights_and_no_ties_is_lifelines():
    data, rng = trial(Cox), np.random.default_rng(0)
    data |= {"y": data["y"] + rng.random(240) / 2, "sample_weight": rng.integers(1, 4, 240)}
    table = pd.DataFrame({"x": data["X"][:, 1], "z": data["shared"][:, 0], "time": data["y"]})
    table = table.assign(event=data["event"], w=data["sample_weight"])
    theirs = CoxPHFitter().fit(
        table,
        "time",
        "event",
        weights_col="w",
        fit_options={"precision": 1e-12, "r_precision": 1e-14},
    )
    ours = solve(Cox(**data), PairwiseFusion(), 1e3)
    np.testing.assert_allclose([ours.coef[0, 1], *ours.shared_coef], theirs.params_, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_frequencies(kind):
    data, counts = trial(kind), np.arange(240) % 3
    repeated = kind(**{name: np.repeat(part, counts, axis=0) for name, part in data.items()})
    weighted = kind(**data, sample_weight=counts)
    found, expected = (solve(loss, GroupLasso(), 0.01) for loss in (weighted, repeated))
    assert found.objective == pytest.approx(expected.objective, rel=1e-10)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_penalty_works_and_an_arm_may_have_no_rows(kind):
    loss = kind(**trial(kind, 90), treatments=["c", "none", "b", "a"])
    for penalty in (GroupLasso("inf"), L2Fusion(), Log(PairwiseFusion())):
        check = verify(loss, penalty, 0.01, solvers=())
        assert check, check
    path = pickle.loads(pickle.dumps(solve_path(loss, PairwiseFusion())))
    assert path[0].groups == [["c", "none", "b", "a"]]
    assert len(cluster_tree(path).linkage) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_has_the_shared_coefficients_at_their_best(kind):
    loss = kind(**trial(kind))
    coef, direction = np.random.default_rng(0).normal(size=(2, 3, 2)) / [2, 80]
    slope = (loss.value(coef + 1e-6 * direction) - loss.value(coef - 1e-6 * direction)) / 2e-6
    assert np.vdot(loss.gradient(coef), direction) == pytest.approx(slope, rel=1e-5)
    best = loss.shared_coef(coef)
    assert loss.value(coef) < min(loss.value(coef, best + step) for step in (-1e-4, 1e-4))


def test_coxs_model_lies_just_above_its_hessian_and_never_overflows():
    loss = Cox(**trial(Cox, 40))
    eta = np.random.default_rng(0).normal(size=40)
    first, second = loss.derivatives(eta)
    hessian = np.array([loss.derivatives(eta + 1e-7 * e)[0] - first for e in np.eye(40)]) / 1e-7
    excess = np.linalg.eigvalsh(
        np.diag(second) - loss.coupling(eta).T @ loss.coupling(eta) - hessian
    )
    assert -1e-7 < excess.min() < excess.max() < 0.2 * second.max()
    at_risk = np.where(loss.y >= loss.y[:, None], 2000 * eta, -np.inf)
    terms = np.logaddexp.reduce(at_risk, axis=1) - 2000 * eta
    assert loss.evaluate(2000 * eta) == pytest.approx(terms[loss.event].sum() / 40)


def test_hubers_default_delta_follows_the_noise_alone():
    data = trial(Huber)
    delta, y = Huber(**data).delta, data["y"]
    assert Huber(**data | {"y": 1e-6 * y + 5 * data["X"][:, 1]}).delta == pytest.approx(
        1e-6 * delta, 0.05
    )
    assert Huber(**data | {"y": np.append(1e12, y[1:])}).delta == pytest.approx(delta, 0.05)
    assert Huber(**data | {"y": y * (y > 1.5)}).delta > 0.1  # mostly zeros


@pytest.mark.parametrize("kind", [Logistic, Poisson, Cox])
def test_an_arm_with_no_events_has_a_minimum_only_if_it_is_penalised(kind):
    data, outcome = trial(kind), "event" if kind is Cox else "y"
    loss = kind(**data | {outcome: data[outcome] * (data["treatment"] != "c")})
    assert verify(loss, PairwiseFusion(), 1e-7, solvers=())
    for penalty, lam in ((PairwiseFusion(), 0), (GroupLasso(weights=[0, 1]), 0.01)):
        with pytest.raises(NoMinimumError, match="in the arms 'c'"):
            solve(loss, penalty, lam)


@pytest.mark.parametrize("kind", [Logistic, Cox])
@pytest.mark.parametrize("where", ["X", "shared"])
def test_a_column_that_separates_the_outcomes_is_refused(kind, where):
    data = trial(kind)
    column = data[where][:, -1]
    with pytest.raises(NoMinimumError, match="no minimum"):
        solve(
            kind(**data | {"y": column > 0 if kind is Logistic else column}), PairwiseFusion(), 0.01
        )


def test_newton_stopped_early_says_so():
    with pytest.warns(ConvergenceWarning):
        rough = solve(Logistic(**trial(Logistic)), PairwiseFusion(), 1e-3, max_iter=2)
    assert not rough.converged
    assert rough.duality_gap > 1e-6


def test_an_expression_is_enough():
    y, arm = [1.0, 2, 30, 3, 4, 5, 20, 21, 90], list("aaabbbccc")
    loss = Absolute(np.ones((9, 1)), y, arm)
    free = solve(loss, PairwiseFusion(), 1e-3)
    np.testing.assert_allclose(free.coef.ravel(), [2, 4, 21], atol=1e-6)  # the medians
    assert (free.solver, free.duality_gap) == ("clarabel", np.inf)
    path = solve_path(loss, PairwiseFusion())
    np.testing.assert_allclose(path[0].coef, 5, atol=1e-5)
    assert cluster_tree(path).linkage[0, :2].tolist() == [0, 1]
    assert certify(loss, PairwiseFusion(), 1e-3, [[2], [4], [21]])
    assert not certify(loss, PairwiseFusion(), 1e-3, [[2], [4], [22]])


def test_an_expression_is_enough_with_shared_columns_in_any_units():
    data = trial(Huber, 60)
    plain, scaled = (Absolute(**data | {"y": c * data["y"]}) for c in (1, 1e5))
    found = solve(scaled, PairwiseFusion(), 0.02)
    assert found.objective == pytest.approx(1e5 * solve(plain, PairwiseFusion(), 0.02).objective)
    assert certify(scaled, PairwiseFusion(), 0.02, found.coef, ["clarabel"])


def test_derivatives_give_a_users_loss_the_fast_route():
    class Exponential(Loss):
        def expression(self, eta):
            return self.share @ cp.exp(cp.multiply(1 - 2 * self.y, eta))

        def derivatives(self, eta):
            terms = self.share * np.exp((1 - 2 * self.y) * eta)
            return (1 - 2 * self.y) * terms, terms

    check = verify(Exponential(**trial(Logistic, 90)), PairwiseFusion(), 0.01)
    assert (check.solution.solver, check.passed, check.certified) == ("fista", True, True)


def test_a_subclass_is_solved_as_it_is_written_or_refused():
    class Restated(LeastSquares):
        expression = Absolute.expression

    class Revalued(LeastSquares):
        def value(self, coef, shared_coef=None):
            return 2 * super().value(coef, shared_coef)

    data = trial(Huber, 60)
    found, expected = (solve(kind(**data), PairwiseFusion(), 0.02) for kind in (Restated, Absolute))
    assert found.objective == pytest.approx(expected.objective, rel=1e-9)
    with pytest.raises(InputError, match="overrides value"):
        solve(Revalued(**data), PairwiseFusion(), 0.02)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (Logistic, {"y": [1, 2, 1, 2]}, "from 0 to 1"),
        (Poisson, {"y": [1, -1, 0, 2]}, "negative"),
        (Poisson, {"offset": [0, -np.inf, 0, 0]}, "'offset'"),
        (Poisson, {"offset": [0, 0]}, "one value for each"),
        (Huber, {"delta": 0}, "above 0"),
        (Cox, {}, "needs event"),
        (Cox, {"event": [1, 2, 1, 2]}, "holds 2"),
        (Cox, {"event": ["dead", "alive"] * 2}, "must hold numbers"),
        (Cox, {"event": [0] * 4}, "Every time is censored"),
        (Cox, {"y": pd.Series([1.0] * 4), "event": pd.Series(1, [3, 2, 1, 0])}, "index"),
        (Logistic, {"treatments": ["a", "c"]}, "'b', which treatments lacks"),
        (Loss, {}, "must define expression"),
        (type("Root", (Loss,), {"expression": lambda _, eta: cp.sum(cp.sqrt(eta))}), {}, "convex"),
        (type("Rows", (Loss,), {"expression": lambda _, eta: cp.abs(eta)}), {}, "one cvxpy scalar"),
    ],
)
def test_bad_losses_are_refused_by_name(kind, change, message):
    good = {"X": np.ones((4, 1)), "y": [0, 1, 1, 0], "treatment": list("abab")}
    with pytest.raises(InputError, match=message):
        solve(kind(**good | change), PairwiseFusion(), 0.1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_coefficients_at_which_the_loss_overflows_fail():
    check = certify(Poisson(**trial(Poisson)), PairwiseFusion(), 0.01, np.full((3, 2), 1e3), ())
    assert "not finite" in repr(check)

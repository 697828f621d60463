"""The checkers catch planted bugs and pass the correct versions."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest

from fusionitr import InputError, certify, check_penalty, check_solver, solve
from fusionitr.checking import TRAITS, standard_problem
from fusionitr.errors import SolverError
from fusionitr.penalties import (
    SCAD,
    GraphFusion,
    GroupLasso,
    PairwiseFusion,
    Penalty,
    dose_ladder,
)
from fusionitr.solvers import Dual, Solution
from fusionitr.solvers.reference import Reference

EASY = ["rank-deficient", "correlated", "scaled", "shared"]


class Lasso(Penalty):
    weights = np.array([0.5, 2.0, 0.0])

    def expression(self, coef):
        return cp.sum(cp.abs(coef) @ self.weights)

    def prox(self, coef, step):
        return coef - np.clip(coef, -step * self.weights, step * self.weights)


class LassoIgnoringWeights(Lasso):
    def prox(self, coef, step):
        return coef - np.clip(coef, -step, step)


class FusionIgnoringWeights(PairwiseFusion):
    def prox(self, coef, step):
        return PairwiseFusion().prox(coef, step)


class HalfStep(PairwiseFusion):
    def prox(self, coef, step):
        return PairwiseFusion(self.weights).prox(coef, step / 2)


class EachPairOnce(Penalty):
    def pairs(self, arms):
        return [(a, b) for a in range(arms) for b in range(a)]

    def expression(self, coef):
        return sum(cp.sum_squares(coef[a] - coef[b]) for a, b in self.pairs(coef.shape[0]))

    def prox(self, coef, step):
        return coef.mean(axis=0) + (coef - coef.mean(axis=0)) / (1 + 2 * step * len(coef))


class EachPairTwice(EachPairOnce):
    def pairs(self, arms):
        return [(a, b) for a in range(arms) for b in range(arms)]


def test_correct_proxes_pass():
    assert "agrees with its expression on 90 inputs" in repr(check_penalty(Lasso(), columns=3))
    assert check_penalty(EachPairOnce(), arms=3).passed


@pytest.mark.parametrize(
    ("penalty", "columns", "hint"),
    [
        (LassoIgnoringWeights(), 3, ""),
        (FusionIgnoringWeights(), None, ""),
        (HalfStep(), None, "0.5 times the step"),
        (EachPairTwice(), None, "0.5 times the step"),
    ],
)
def test_wrong_proxes_fail_on_a_small_input(penalty, columns, hint):
    result = check_penalty(penalty, columns=columns)
    failure = result.failure
    assert not result.passed
    assert failure.coef.shape == (2, columns or 1)
    assert np.array_equal(failure.penalty.prox(failure.coef, failure.step), failure.got)
    assert abs(failure.got - failure.expected).max() > 1e-3
    assert hint in repr(result)


@pytest.mark.parametrize(
    ("prox", "shown"),
    [
        (lambda c, s: c * np.maximum(1 - s / np.linalg.norm(c), 0) + 0 / abs(c).max(), "finite"),
        (lambda c, s: None, "None"),
        (lambda c, s: c.ravel(), "shape (2, 1)"),
        (lambda c, s: 1 // 0, "ZeroDivisionError"),
    ],
)
def test_a_prox_that_gives_no_answer_is_shown(prox, shown):
    methods = {"expression": lambda _, c: cp.norm(c, "fro"), "prox": lambda _, c, s: prox(c, s)}
    assert shown in repr(check_penalty(type("Broken", (Penalty,), methods)()))


@pytest.mark.parametrize(
    ("method", "wrong"),
    [
        ("value", lambda self, coef: 2 * GroupLasso().value(coef)),
        ("ignores_shift", lambda self, shape: np.ones(shape[1], dtype=bool)),
        ("prox_diagonal", lambda self, c, s: GroupLasso(2, self.weights).prox(c, s.mean())),
    ],
)
def test_the_other_shortcuts_are_checked(method, wrong):
    assert check_penalty(type("Wrong", (GroupLasso,), {method: wrong})()).failure.method == method


def test_penalties_for_particular_arms_and_without_a_prox():
    ladder = GraphFusion(dose_ladder(["low", "mid", "high"]))
    with pytest.raises(InputError, match="arms= and columns="):
        check_penalty(ladder)
    assert check_penalty(SCAD(ladder), arms=["high", "low", "mid"], columns=1).passed
    soft = type("Soft", (Penalty,), {"expression": lambda _, c: cp.sum(cp.huber(c))})()
    assert "no prox" in repr(check_penalty(soft, arms=2))
    with pytest.raises(InputError, match="not convex"):
        check_penalty(type("Root", (Penalty,), {"expression": lambda _, c: cp.sum(cp.sqrt(c))})())


def ista(problem, bug=None):
    """A solver as a user would write it, on the rows."""
    p, n = problem, 1 if bug == "missing 1/n" else len(problem.y)
    member = np.eye(p.n_arms)[p.arm] * p.sample_weight[:, None] / n
    gram = np.einsum("ia,ij,ik->ajk", member, p.X, p.X)
    step = 1 / np.linalg.eigvalsh(gram).max()
    penalty = PairwiseFusion() if bug == "ignores weights" else p.penalty
    threshold = p.lam * {"step scale": 1, "pairs twice": 2 * step}.get(bug, step)
    coef, moment = np.zeros(p.loss.shape), member.T @ (p.X * p.y[:, None])
    for _ in range(10 if bug == "stops early" else 20_000):
        gradient = np.einsum("ajk,ak->aj", gram, coef) - moment
        coef, previous = penalty.prox(coef - step * gradient, threshold), coef
        if abs(coef - previous).max() < 1e-12:
            break
    return coef


@pytest.mark.parametrize(
    "bug", [None, "ignores weights", "step scale", "missing 1/n", "stops early", "pairs twice"]
)
def test_a_users_solver_passes_unless_it_has_a_bug(bug):
    result = check_solver(partial(ista, bug=bug), PairwiseFusion(), 6, without=EASY)
    assert result.passed == (bug is None)
    assert repr(result).startswith("Failed" if bug else "Passed")
    if bug:
        p = result.smallest_failure
        assert not certify(p.loss, p.penalty, p.lam, ista(p, bug)).passed
        assert not result.failures["fault"].str.contains("Error").any()


def test_max_gap_judges_the_objective_alone():
    def rough(p):
        return solve(p.loss, p.penalty, p.lam).coef * 1.001

    assert not check_solver(rough, GroupLasso(), 2).passed
    assert check_solver(rough, GroupLasso(), 2, max_gap=0.02).passed


def test_a_solver_cannot_change_the_problem_or_hide_an_error():
    def cheat(p):
        p.penalty.weights[:] = 0
        return solve(p.loss, p.penalty, p.lam)

    assert not check_solver(cheat, PairwiseFusion(), 2).passed
    assert "has shape" in repr(check_solver(lambda p: np.zeros(3), PairwiseFusion(), 2))
    assert "KeyError" in repr(check_solver(lambda p: {}["x"], PairwiseFusion(), 2))


def test_without_any_reference_only_the_duality_gap_passes_an_answer(monkeypatch):
    def fail(*_):
        raise SolverError("no solution")

    monkeypatch.setattr(Reference, "run", fail)
    right = check_solver(lambda p: solve(p.loss, p.penalty, p.lam), PairwiseFusion(), 2)
    assert right
    assert "2 had no accurate reference and were proved by duality" in repr(right)
    assert not check_solver(lambda p: np.ones(p.loss.shape), PairwiseFusion(), 2)
    monkeypatch.setattr(Solution, "dual", Dual())
    right = check_solver(lambda p: solve(p.loss, p.penalty, p.lam), PairwiseFusion(), 2)
    assert (right.passed, len(right.failures)) == (False, 0)
    assert len(check_solver(lambda p: np.ones(p.loss.shape), PairwiseFusion(), 2).failures) == 2


def test_a_trait_that_all_failures_share_is_named():
    def careless(p):
        assert "shared" not in p.traits
        return solve(p.loss, p.penalty, p.lam)

    assert "Every failure has the trait 'shared'" in repr(check_solver(careless, GroupLasso(), 20))


def test_standard_problems_are_seeded_varied_and_as_documented():
    problems = [standard_problem(seed, PairwiseFusion()) for seed in range(100)]
    assert {trait for p in problems for trait in p.traits} == set(TRAITS)
    assert min(p.n_arms for p in problems) == 2
    assert max(p.n_arms for p in problems) > 30
    assert any(p.lam == 0 for p in problems)
    assert standard_problem(7, PairwiseFusion()).lam == problems[7].lam
    for p in problems[:20]:
        found = solve(p.loss, p.penalty, p.lam)
        residual = p.y - p.shared @ found.shared_coef - (p.X * found.coef[p.arm]).sum(axis=1)
        distances = abs(found.coef[:, None] - found.coef).sum(axis=2)
        penalty = np.triu(p.penalty.weights * distances).sum()
        objective = p.sample_weight @ residual**2 / (2 * len(p.y)) + p.lam * penalty
        assert found.objective == pytest.approx(objective, rel=1e-10)
    with pytest.raises(InputError, match="no traits"):
        standard_problem(0, PairwiseFusion(), without=["weights"])


def test_shapes_that_an_expression_cannot_take_are_named():
    class Curvature(Penalty):
        def expression(self, coef):
            return cp.norm1(coef[0] - 2 * coef[1] + coef[2])

    assert check_penalty(Curvature()).skipped == ((2, 1), (2, 2))
    with pytest.raises(InputError, match=r"Curvature.expression fails when coef has shape \(2, 4"):
        Curvature().value(np.ones((2, 4)))


def test_a_reference_that_is_beaten_neither_fails_nor_passes_an_answer(monkeypatch):
    p = standard_problem(1, PairwiseFusion(), without=TRAITS)
    best = solve(p.loss, p.penalty, p.lam).coef
    monkeypatch.setattr(Reference, "run", lambda *_: (best + 0.01, np.zeros(0), 1, True))
    monkeypatch.setattr(Solution, "dual", Dual())
    assert certify(p.loss, p.penalty, p.lam, best).verdict == "inconclusive"
    assert certify(p.loss, p.penalty, p.lam, best + 0.02).verdict == "failed"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_answer_that_has_blown_up_is_a_failure_of_its_solver():
    check = check_solver(lambda p: np.full(p.loss.shape, 1e200), PairwiseFusion(), 2)
    assert not check.passed
    assert check.table["fault"].str.contains("objective").all()


@pytest.mark.parametrize("loss", ["logistic", "poisson", "huber", "cox"])
def test_a_solver_is_checked_under_any_loss(loss):
    def solver(factor):
        return lambda p: solve(p.loss, p.penalty, factor * p.lam).coef

    settings = {"loss": loss, "without": ["unbalanced"], "first_seed": 3001}
    assert check_solver(solver(1), PairwiseFusion(), 2, **settings)
    assert not check_solver(solver(0.01), PairwiseFusion(), 2, **settings)

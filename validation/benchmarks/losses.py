"""Paths under other losses: fusion against conic solvers, the group lasso against adelie."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import expit

from fusionitr import lambda_grid, solve, solve_path
from fusionitr.losses import Cox, Logistic, Loss, Poisson
from fusionitr.penalties import GroupLasso, PairwiseFusion
from fusionitr.solvers.reference import by_arm
from validation.benchmarks.cases import Case, Timed, in_environment
from validation.benchmarks.fusion import ConicPath
from validation.benchmarks.problems import Data, Judge, simulated

FUSION_SHAPES = [(500, 12, 4), (1200, 25, 6), (3000, 40, 8)]
GROUP_LASSO_SHAPES = [(800, 15, 12), (1500, 20, 60), (12000, 40, 25)]


def cases(quick: bool) -> Iterator[Case]:
    for kind in (Logistic, Poisson, Cox):
        for shape in FUSION_SHAPES[: 1 if quick else None]:
            yield fusion_case(kind, simulated(*shape))
    for shape in [] if quick else GROUP_LASSO_SHAPES:
        yield group_lasso_case(simulated(*shape))


def maker(kind: type[Loss], data: Data) -> Callable[[], Loss]:
    """A function that builds the loss, of outcomes drawn from a predictor of half of ``data.y``."""
    rng, eta = np.random.default_rng(len(data.y)), data.y / 2
    if kind is Cox:
        time, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, len(eta))
        observed = np.minimum(time, censoring)
        return partial(Cox, data.X, observed, data.treatment, event=time < censoring)
    y = rng.poisson(np.exp(eta)) if kind is Poisson else rng.random(len(eta)) < expit(2 * eta)
    return partial(kind, data.X, y, data.treatment)


def fusion_case(kind: type[Loss], data: Data) -> Case:
    """Our time includes building the loss. The peers' excludes that and their compilation."""
    make = maker(kind, data)
    first = solve(make(), PairwiseFusion(), lam=1e-2 / data.treatment.max() ** 2)
    penalty = PairwiseFusion().adapted(first.coef, cap=100)
    judge = Judge(make(), penalty, lambda_grid(make(), penalty))

    def ours() -> np.ndarray:
        return solve_path(make(), penalty, judge.lams).coefs

    allowed, finishes = judge.allowed(judge.objectives(ours())), [np.inf]
    peers = {name: RowsPath(judge, name, allowed, finishes) for name in ("Clarabel", "SCS")}
    return Case(f"{kind.__name__} fusion path", data.size, ours, peers, judge)


class RowsPath(ConicPath):
    """A conic solver on the loss's expression, which has no reduction to Gram matrices."""

    def program(self) -> tuple[cp.Problem, cp.Variable, cp.Parameter]:
        loss = self.judge.loss
        (arms, d), design = loss.shape, by_arm(loss.X, loss.arm, loss.shape[0])
        first, second, weights = self.judge.penalty.edges(arms)
        identity = sparse.eye(arms, format="csr")
        differences = sparse.kron(identity[first] - identity[second], sparse.eye(d))
        coef, lam = cp.Variable(arms * d), cp.Parameter(nonneg=True)
        penalty = np.repeat(weights, d) @ cp.abs(differences @ coef)
        return cp.Problem(cp.Minimize(loss.expression(design @ coef) + lam * penalty)), coef, lam


def group_lasso_case(data: Data) -> Case:
    """Thirty lambdas down to a hundredth of the largest, which is adelie's default range."""
    make = maker(Logistic, data)
    judge = Judge(make(), GroupLasso(), lambda_grid(make(), GroupLasso(), ratio=1e-2))

    def ours() -> np.ndarray:
        return solve_path(make(), GroupLasso(), judge.lams).coefs

    @cache
    def adelie() -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            file, allowed = Path(folder, "problem.npz"), judge.allowed(judge.objectives(ours()))
            arrays = data._replace(y=judge.loss.y)._asdict()
            np.savez(file, **arrays, lams=judge.lams, allowed=allowed)
            script = Path(__file__).with_name("losses_peer.py")
            return in_environment("adelie", ["adelie==1.1.52"], script, file)

    return Case("Logistic group-lasso path", data.size, ours, {"adelie": adelie}, judge)

"""The fusion path against conic solvers, our reference against a hand-written loop, the tree."""

import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from fusionitr import LeastSquares, cluster_tree, lambda_grid, refine_path, solve_path
from fusionitr.losses.conic import TOLERANCES, solver_options
from fusionitr.penalties import L2Fusion, PairwiseFusion
from fusionitr.solvers.verification import OBJECTIVE_GAP
from validation.benchmarks.cases import Case, Timed
from validation.benchmarks.problems import PDX, Data, Judge, adaptive_fusion, pdx, simulated

SHAPES = [
    (400, 10, 3),
    (600, 20, 5),
    (2000, 20, 10, 0.8),
    (847, 20, 94),
    (5000, 50, 10),
    (20000, 100, 10),
]
JOBS = {
    PairwiseFusion: ("fusion path", ("Clarabel", "OSQP", "SCS")),
    L2Fusion: ("l2 fusion path", ("Clarabel", "SCS")),  # OSQP takes no cones
}
LOOSEST, TIGHTEST = 1e-5, 1e-13


def cases(quick: bool) -> Iterator[Case]:
    problems = [(simulated(*shape), "") for shape in SHAPES[: 1 if quick else None]]
    if PDX.is_dir() and not quick:
        problems.append((pdx(), "PDX: "))
    for data, name in problems:
        yield path_case(data, name + data.size)
    for data, name in problems:
        yield path_case(data, name + data.size, L2Fusion)
    for shape in SHAPES[: 1 if quick else 3]:
        yield _reference_case(simulated(*shape))
    for shape in [SHAPES[0]] if quick else [SHAPES[1], SHAPES[-1]]:
        data = simulated(*shape)
        path = solve_path(LeastSquares(*data), adaptive_fusion(data))
        yield Case("refined tree", data.size, lambda p=path: cluster_tree(refine_path(p)).linkage)


def path_case(data: Data, size: str, kind: type = PairwiseFusion) -> Case:
    """Our time includes the pass over the rows. The peers' excludes that and their compilation."""
    judge = _judge(data, kind=kind)
    ours = partial(_our_path, data, judge, "auto")
    allowed, finishes = judge.allowed(judge.objectives(ours())), [np.inf]
    job, names = JOBS[kind]
    peers = {name: ConicPath(judge, name, allowed, finishes) for name in names}
    return Case(job, size, ours, peers, judge)


def gram_program(judge: Judge) -> tuple[cp.Problem, cp.Variable, cp.Parameter]:
    """The problem on each arm's Gram matrix, with lambda as a parameter of the objective alone."""
    gram, _, moment, _ = judge.loss.quadratic
    moment = moment + gram @ judge.loss.origin
    first, second, weights = judge.penalty.edges(len(gram))
    arms = sparse.eye(len(gram), format="csr")
    differences = sparse.kron(arms[first] - arms[second], sparse.eye(gram.shape[1]))
    coef, lam = cp.Variable(moment.size), cp.Parameter(nonneg=True)
    loss = cp.quad_form(coef, cp.psd_wrap(sparse.block_diag(gram))) / 2 - moment.ravel() @ coef
    if isinstance(judge.penalty, L2Fusion):
        rows = cp.reshape(differences @ coef, (len(weights), -1), order="C")
        penalty = weights @ cp.norm(rows, 2, axis=1)
    else:
        penalty = np.repeat(weights, gram.shape[1]) @ cp.abs(differences @ coef)
    return cp.Problem(cp.Minimize(loss + lam * penalty)), coef, lam


class ConicPath:
    """A conic solver, compiled once and warm-started, at the loosest tolerances that are accurate.

    Where a lambda misses, the tolerance is tightened from there on. The miss is not timed, unless
    the next attempt starts from it. A solver is stopped, and gives no result, once it is past the
    time that another took to finish: ``finishes`` is shared between them. One that misses at every
    tolerance finishes the path anyway, so that its time is a lower bound.
    """

    def __init__(self, judge: Judge, name: str, allowed: np.ndarray, finishes: list[float]) -> None:
        self.judge, self.solver = judge, name.upper()
        self.allowed, self.finishes = allowed, finishes
        self.tolerances, self.finished = np.full(len(allowed), LOOSEST), False
        self.hopeless = False

    def program(self) -> tuple[cp.Problem, cp.Variable, cp.Parameter]:
        return gram_program(self.judge)

    def __call__(self) -> Timed:
        program, coef, lam = self.program()
        lam.value = self.judge.lams[0]
        program.get_problem_data(self.solver)
        # A short race is run again with the tolerances known, so a slow start must not end it.
        seconds, coefs, limit = 0.0, [], np.inf if self.finished else max(min(self.finishes), 15)
        while (i := len(coefs)) < len(self.allowed):
            lam.value, options = self.judge.lams[i], self._options(self.tolerances[i], limit)
            began = time.perf_counter()
            with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
                program.solve(self.solver, warm_start=True, **options)
            spent = time.perf_counter() - began
            found = np.zeros(self.judge.loss.shape)
            found.flat = 0 if coef.value is None else coef.value
            if self.hopeless or self.judge.objective(found, lam.value) <= self.allowed[i]:
                coefs.append(found)
            else:
                self.tolerances[i:] = np.minimum(self.tolerances[i:], self.tolerances[i] / 10)
                spent *= self.solver != "CLARABEL"
                if self.tolerances[i] < TIGHTEST:
                    self.tolerances[i:], self.hopeless = OBJECTIVE_GAP, True
            seconds += spent
            if seconds > limit:
                return Timed(np.inf)
        self.finished = True
        self.finishes.append(seconds)
        return Timed(seconds, coefs)

    def _options(self, tolerance: float, limit: float) -> dict[str, Any]:
        limit = min(limit, 1e6)
        if self.solver == "CLARABEL":
            return solver_options("clarabel", tolerance)
        if self.solver == "SCS":
            return {"eps_abs": tolerance, "eps_rel": tolerance, "time_limit_secs": limit}
        return {"eps_abs": tolerance, "eps_rel": tolerance, "time_limit": limit, "max_iter": 10**6}


def _reference_case(data: Data) -> Case:
    judge = _judge(data)

    def hand_written() -> list[np.ndarray]:
        program, coef, lam = gram_program(_judge(data, judge))
        coefs = []
        for lam.value in judge.lams:
            program.solve("CLARABEL", **solver_options("clarabel", TOLERANCES["clarabel"][0]))
            coefs.append(coef.value.reshape(judge.loss.shape))
        return coefs

    ours = partial(_our_path, data, judge, "clarabel")
    return Case("reference path", data.size, ours, {"hand-written cvxpy": hand_written}, judge)


def _judge(data: Data, like: Judge | None = None, kind: type = PairwiseFusion) -> Judge:
    loss, penalty = LeastSquares(*data), like.penalty if like else adaptive_fusion(data, kind)
    return Judge(loss, penalty, like.lams if like else lambda_grid(loss, penalty))


def _our_path(data: Data, judge: Judge, solver: str) -> np.ndarray:
    return solve_path(LeastSquares(*data), judge.penalty, judge.lams, solver).coefs

"""The oracle against plain cvxpy, the simulator against a Python loop, and the planner."""

import math
import random
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from fusionitr.allocation import next_recruits, oracle_allocation, simulate_trial
from fusionitr.datasets.recruitment import make_recruitment_problem
from validation.benchmarks.cases import Case


def cases(quick: bool) -> Iterator[Case]:
    for shape in [(4, 2)] if quick else [(4, 2), (200, 10)]:
        yield from _oracle_cases(*shape)
    for name, runs, budget in [("DS1", 100, 200)] + [("DS3", 1000, 1000)] * (not quick):
        yield _simulator_case(name, runs, budget)
    for size in [(200, 4, 2)] if quick else [(200, 4, 2), (1_000_000, 100, 20)]:
        yield _planner_case(*size)


def _oracle_cases(subpopulations: int, arms: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    variances, budget = 10 ** rng.uniform(0, 2, (subpopulations, arms)), 50 * subpopulations * arms
    recruited, size = rng.integers(0, 50, variances.shape), f"{subpopulations} x {arms} cells"

    def plain_cvxpy(lower: Any) -> np.ndarray:
        counts = cp.Variable(variances.shape)
        loss = cp.max(cp.sum(cp.multiply(variances, cp.inv_pos(counts)), axis=1))
        limits = [cp.sum(counts) == budget, counts >= lower]
        cp.Problem(cp.Minimize(loss), limits).solve(solver="CLARABEL")
        return counts.value

    def accurate(plans: dict[str, np.ndarray]) -> set[str]:
        losses = {name: (variances / plan).sum(axis=1).max() for name, plan in plans.items()}
        return {name for name, loss in losses.items() if loss <= min(losses.values()) * (1 + 1e-4)}

    for job, lower in (("oracle", 0), ("oracle, some recruited", recruited)):
        yield Case(
            job,
            size,
            lambda lower=lower: oracle_allocation(variances, budget, recruited=lower).counts,
            {"plain cvxpy": lambda lower=lower: plain_cvxpy(lower)},
            accurate,
        )
    yield Case("oracle, whole numbers", size, lambda: oracle_allocation(variances, budget, True))


def _simulator_case(name: str, runs: int, budget: int) -> Case:
    problem = make_recruitment_problem(name)
    means, variances = problem.means, problem.variances

    def accurate(counts: dict[str, np.ndarray]) -> set[str]:
        """Those whose mean counts are within five standard errors of the loop's."""
        loop = counts["Python loop"]
        error = 5 * np.sqrt(2 * loop.var(axis=0) / runs) + 0.5
        return {k for k, n in counts.items() if (abs((n - loop).mean(axis=0)) <= error).all()}

    return Case(
        "simulate trials",
        f"{name}, {runs:,} runs of {budget:,}",
        lambda: simulate_trial(means, variances, budget, runs=runs).counts,
        {"Python loop": lambda: python_loop(means.tolist(), variances.tolist(), budget, runs)},
        accurate,
    )


def python_loop(means: list, variances: list, budget: int, runs: int) -> np.ndarray:
    """The default policy over runs and patients, on lists: NumPy is slower at this size."""
    rng, subpopulations, arms = random.Random(0), range(len(means)), range(len(means[0]))
    cells, results = len(subpopulations) * len(arms), []
    for _ in range(runs):
        n, mean, squares = ([[0.0 for _ in arms] for _ in subpopulations] for _ in range(3))
        all_squares, started = 0.0, False
        for t in range(budget):
            started = started or min(map(min, n)) >= 5
            if started:
                prior, worst = all_squares / (t - cells) * math.sqrt(t / cells) / 20, 0.0
                for candidate in subpopulations:
                    loss = 0.0
                    for count, own in zip(n[candidate], squares[candidate]):  # noqa: B905
                        loss += (own + prior) * (count + 1) / ((count - 1) * (count - 1) * count)
                    if loss > worst:
                        worst, i = loss, candidate
                need = [(squares[i][j] + prior) / ((n[i][j] - 1) ** 2 * n[i][j]) for j in arms]
            else:
                lacking = [sum(max(5 - count, 0) for count in row) for row in n]
                i = rng.choice([i for i in subpopulations if lacking[i] == max(lacking)])
                need = [rng.random() / 2 - count for count in n[i]]
            j = rng.choice(arms) if rng.random() < 0.4 else need.index(max(need))
            outcome = rng.gauss(means[i][j], math.sqrt(variances[i][j]))
            surprise = outcome - mean[i][j]
            n[i][j] += 1
            mean[i][j] += surprise / n[i][j]
            squares[i][j] += surprise * (outcome - mean[i][j])
            all_squares += surprise * (outcome - mean[i][j])
        results.append(n)
    return np.array(results)


def _planner_case(rows: int, subpopulations: int, arms: int) -> Case:
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "subpopulation": rng.choice([f"site {i}" for i in range(subpopulations)], rows),
            "treatment": rng.choice([f"arm {j}" for j in range(arms)], rows),
            "outcome": rng.normal(size=rows),
        }
    )
    size = f"{rows:,} rows, {subpopulations} x {arms} cells"
    return Case("next 10 recruits", size, lambda: next_recruits(log, 10))

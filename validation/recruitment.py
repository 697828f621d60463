"""Minimax recruitment: the experiments of Deng, Pineau and Murphy (2011), and ours.

Writes the loss curves of the five published problems; each policy's excess loss over the oracle,
as a share of AREOA's, on those and on held-out problems; how the policies do on the two criteria
about errors; the planner's errors under repeated looks; and the program's error.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fusionitr.allocation import SimulatedTrials, oracle_allocation, simulate_trial
from fusionitr.datasets.recruitment import (
    RECRUITMENT_PROBLEMS,
    RecruitmentProblem,
    make_recruitment_problem,
)
from fusionitr.plots import plot_loss_curves
from validation.harness import Study, options
from validation.recruitment_coverage import NOISES, error_rates, patients_needed, tied_worlds
from validation.recruitment_problems import HELD_OUT

PUBLISHED = [make_recruitment_problem(name) for name in RECRUITMENT_PROBLEMS]
POLICIES = ("optimistic", "areoa", "gafs-max", "random")
CONDITIONS: dict[str, dict[str, Any]] = {
    "published": {},
    "held out": {},
    "published, exponential outcomes": {"outcomes": "exponential"},
    "published, batches of 10, delay of 20": {"batch": 10, "delay": 20},
}
SOURCES = ("fusionitr/allocation", "validation/recruitment_coverage.py")
SEED = 2011


def simulate(
    problem: RecruitmentProblem, budget: int, policy: str, runs: int, given: dict[str, Any]
) -> SimulatedTrials:
    truth = problem.means, problem.variances
    return simulate_trial(*truth, budget, policy, problem.prevalence, runs, SEED, **given)


def excess_losses(study: Study, runs: int, quick: bool) -> None:
    held_out = HELD_OUT[::7] if quick else HELD_OUT
    keys = [
        (condition, problem, budget, policy)
        for condition in CONDITIONS
        for problem in (held_out if condition == "held out" else PUBLISHED)
        for budget in (200, 1000)
        for policy in POLICIES
    ]
    results = study.run(simulate, [(*key[1:], runs, CONDITIONS[key[0]]) for key in keys], SOURCES)
    table = pd.DataFrame(
        {
            "problems": condition,
            "problem": problem.name,
            "arms": problem.means.shape[1],
            "budget": budget,
            "policy": policy,
            "loss": result.loss / result.oracle_loss - 1,
            "run_loss": result.run_loss / result.oracle_loss - 1,
        }
        for (condition, problem, budget, policy), result in zip(keys, results, strict=True)
    ).set_index(["problems", "problem", "arms", "budget", "policy"])
    table.to_csv(study.folder / "excess over the oracle.csv")

    shares = (table / table.xs("areoa", level="policy")).drop("areoa", level="policy").reset_index()
    many_arms = shares[shares["arms"] > 2].assign(problems="held out, 3 arms or more")
    by_policy = pd.concat([shares, many_arms]).groupby(["problems", "policy"])[["loss", "run_loss"]]
    summary = by_policy.agg([("geometric mean", lambda x: np.exp(np.log(x).mean())), "max"])
    study.table("excess as a share of AREOA's", summary)

    curves = {
        (problem.name, policy): result
        for (condition, problem, budget, policy), result in zip(keys, results, strict=True)
        if condition == "published" and budget == 1000
    }
    for measure in ("loss", "run_loss"):
        figure = Figure(figsize=(18, 8), layout="constrained")
        for name, column in zip(RECRUITMENT_PROBLEMS, figure.subplots(2, 5).T, strict=True):
            for relative, ax in enumerate(column):
                plot_loss_curves([curves[name, p] for p in POLICIES], measure, bool(relative), ax)
            column[0].set_title(name)
        study.figure(measure, figure)


def error_criteria(study: Study, runs: int) -> None:
    """The published problems in which arms differ, with a margin of 2."""
    keys = [
        (problem, policy)
        for problem in PUBLISHED
        if np.ptp(problem.means, axis=1).any()
        for policy in ("random", "optimistic", "worst-error", "most-found")
    ]
    tasks = [
        (problem, 200 if problem.name == "DS-CBASP" else 1000, policy, runs, {"margin": 2})
        for problem, policy in keys
    ]
    rows = {
        (problem.name, result.budget, policy): result.curve.iloc[-1].filter(regex="error|found")
        for (problem, policy), result in zip(keys, study.run(simulate, tasks, SOURCES), strict=True)
    }
    study.table("errors", pd.DataFrame(rows).T.rename_axis(["problem", "budget", "policy"]))


def repeated_looks(study: Study, runs: int, quick: bool) -> None:
    """The worst rate of errors over the worlds in which arms tie, and the patients needed."""
    tasks = [
        (outcomes, *world, 200 if quick else 1000, runs, SEED + 1)
        for outcomes in (*NOISES, "binary")
        for world in tied_worlds(outcomes)[:: 7 if quick else 1]
    ]
    rates = pd.DataFrame(study.run(error_rates, tasks, SOURCES), [task[0] for task in tasks])
    study.table("errors in the worst world", rates.groupby(level=0, sort=False).max())
    cases = [((1, 2), 0.5)] + [((1, 2), 0.25), ((4, 2), 0.5), ((1, 10), 0.5)] * (not quick)
    needed = study.run(patients_needed, [(*case, runs, SEED) for case in cases], SOURCES)
    study.table("patients needed", pd.DataFrame(needed, list(map(str, cases))))


def program_error(study: Study, instances: int) -> None:
    rng, errors = np.random.default_rng(SEED), []
    for _ in range(instances):
        variances = 10 ** rng.uniform(-6, 6, (rng.integers(1, 13), rng.integers(2, 7)))
        budget = 10 ** rng.uniform(1, 7)
        exact = (np.sqrt(variances).sum(axis=1) ** 2).sum() / budget
        errors.append(abs(oracle_allocation(variances, budget, method="program").loss / exact - 1))
    summary = pd.Series(errors).agg(["count", "median", "max"])
    study.table("program against closed form", summary.to_frame("relative error in loss"))


def main() -> None:
    args = options(__doc__).parse_args()
    study, runs = Study.from_options("recruitment", args), 100 if args.quick else 2000
    program_error(study, 20 if args.quick else 200)
    excess_losses(study, runs, args.quick)
    error_criteria(study, runs)
    repeated_looks(study, runs // 2, args.quick)


if __name__ == "__main__":
    main()

"""The paper's Algorithm 1, which resets the weights in every FISTA step, beside our outer loop.

Both start from one group-lasso fit, on the true modifiers and the residual of a linear main effect.
Both are judged by the concave objective whose slopes the weights are.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from fusionitr import LeastSquares, solve
from fusionitr.datasets import Sample, make_scenario
from fusionitr.inputs.arrays import Floats
from fusionitr.penalties import GroupLasso, Log, PairwiseFusion
from fusionitr.plots.style import axes, colour
from fusionitr.solvers import lambda_max
from validation.harness import Study, options
from validation.rivals import recovers

CAP, TOLERANCE, MOST_STEPS = 100.0, 1e-6, 5_000
LAMS = (0.001, 0.003, 0.01)


def algorithm_1(X: Floats, y: Floats, arm: np.ndarray, lam: float, start: Floats) -> list[Floats]:
    """The iterates of step 4, as printed but for the 1/n that its Lipschitz constant lacks."""
    member = (arm == np.arange(len(start))[:, None]) / len(y)
    gram, moment = np.einsum("ai,ij,ik->ajk", member, X, X), (member * y) @ X
    step = 1 / np.linalg.eigvalsh(gram).max()
    iterates, point, t = [start], start, 1.0
    for _ in range(MOST_STEPS):
        weights = 1 / np.maximum(cdist(point, point, "cityblock"), 1 / CAP)
        gradient = np.einsum("ajk,ak->aj", gram, point) - moment
        iterates.append(PairwiseFusion(weights).prox(point - step * gradient, step * lam))
        t, last_t, last_point = (1 + np.sqrt(1 + 4 * t * t)) / 2, t, point
        point = iterates[-1] + (last_t - 1) / t * (iterates[-1] - iterates[-2])
        if np.linalg.norm(point - last_point) <= TOLERANCE:
            break
    return iterates


def groups_of(coef: Floats, treatments: list[int]) -> list[list[int]]:
    count, label = connected_components(cdist(coef, coef, "chebyshev") < 1e-9)
    return [np.array(treatments)[label == k].tolist() for k in range(count)]


def solve_both(data: Sample, lam: float) -> tuple[Any, list[Floats], Floats]:
    """Our solution, the literal iterates, and their concave objectives."""
    Z = np.column_stack([np.ones(len(data.y)), data.X])
    root = data.propensity**-0.5
    y = data.y - Z @ np.linalg.lstsq(Z * root[:, None], data.y * root)[0]
    X = Z[:, : 1 + len(data.modifiers)]
    loss, penalty = LeastSquares(X, y, data.treatment), Log(PairwiseFusion(), CAP)
    start = solve(loss, GroupLasso(), 0.02 * lambda_max(loss, GroupLasso())).coef
    iterates = algorithm_1(X, y, np.unique(data.treatment, return_inverse=True)[1], lam, start)
    objectives = np.array([loss.value(coef) + lam * penalty.total(coef, lam) for coef in iterates])
    return solve(loss, penalty, lam, start=start), iterates, objectives


def run(scenario: int, lam: float, seed: int) -> dict[str, Any]:
    data = make_scenario(scenario, 400, seed)
    ours, iterates, objectives = solve_both(data, lam)
    groups = groups_of(iterates[-1], ours.treatments)
    excess = objectives[-1] / ours.history[-1] - 1
    return {
        **{"scenario": scenario, "lambda": lam},
        "same groups": sorted(groups) == sorted(ours.groups),
        "literal lower": excess < -1e-6,
        "outer lower": excess > 1e-6,
        "literal true": recovers(groups, data),
        "outer true": recovers(ours.groups, data),
        "literal rose": np.diff(objectives).max() > 1e-9 * objectives[-1],
        "outer rose": np.diff(ours.history).max() > 1e-9 * ours.history[-1],
        "literal unfinished": len(iterates) > MOST_STEPS,
        "literal steps": len(iterates) - 1,
        "outer solves": len(ours.history) - 1,
    }


def descent() -> Figure:
    figure, panels = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    for number, ax in enumerate(panels, start=1):
        ours, _, objectives = solve_both(make_scenario(number, 400, 10_000), LAMS[1])
        axes(ax).plot(np.arange(len(objectives)) + 1, objectives, color=colour(1))
        ax.plot(np.arange(len(ours.history)) + 1, ours.history, "o-", color=colour(0), ms=3)
        ax.set(title=f"Scenario {number}", xscale="log", xlabel="weights computed")
    panels[0].set_ylabel("concave objective")
    names = ["new weights in every FISTA step", "new weights after every convex solve"]
    figure.legend(names, loc="outside lower center", ncols=2, frameon=False)
    return figure


def main() -> None:
    args = options(__doc__).parse_args()
    study = Study.from_options("reweighting", args)
    seeds = range(10_000, 10_002 if args.quick else 10_050)
    tasks = [(number, lam, seed) for number in (1, 2, 3) for lam in LAMS for seed in seeds]
    runs = pd.DataFrame(study.run(run, tasks))
    study.table("by-cell", runs.groupby(["scenario", "lambda"]).mean())
    study.table("overall", runs.drop(columns=["scenario", "lambda"]).mean().to_frame("mean"))
    study.figure("descent", descent())


if __name__ == "__main__":
    main()

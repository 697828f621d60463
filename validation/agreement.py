"""Does the default solver agree with the conic solvers, for every built-in penalty?

    python -m validation.agreement [--problems 500] [--penalties fusion "group lasso"]

Each standard problem is solved at the default settings and judged as ``check_solver`` judges
anyone's solver. For a concave penalty, the convex problems of the reweighting loop are judged.
The exit status is 1 if any problem fails, or if 2% of a penalty's have no accurate reference.
"""

import sys
import warnings
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib import pyplot

from fusionitr import ConvergenceWarning, solve
from fusionitr.checking import StandardProblem, standard_problem
from fusionitr.checking.solvers import judge
from fusionitr.penalties import (
    MCP,
    SCAD,
    Concave,
    GraphFusion,
    GroupLasso,
    L2Fusion,
    LinfFusion,
    Log,
    PairwiseFusion,
    Penalty,
    RidgeFusion,
    SparseGroupLasso,
    class_graph,
    combination_graph,
    dose_ladder,
    neighbour_graph,
)
from fusionitr.plots import style
from fusionitr.solvers import reweighting
from fusionitr.solvers.verification import OBJECTIVE_GAP
from validation.harness import Study, options


def known_graph(arms: list[str], rng: np.random.Generator) -> Penalty:
    """Fusion along one of the four kinds of graph, on made-up knowledge of the arms."""
    graphs = [
        class_graph(dict(zip(arms, rng.integers(3, size=len(arms)), strict=True))),
        dose_ladder(*np.array_split(rng.permutation(arms), rng.integers(1, 3))),
        combination_graph({arm: rng.integers(6, size=2) for arm in arms}),
        neighbour_graph(pd.DataFrame(rng.normal(size=(len(arms), 2)), arms), min(2, len(arms) - 1)),
    ]
    return GraphFusion(graphs[rng.integers(len(graphs))])


PENALTIES: dict[str, Any] = {
    "fusion": PairwiseFusion(),
    "group lasso": GroupLasso(),
    "group lasso, l-inf": GroupLasso("inf"),
    "l2 fusion": L2Fusion(),
    "l-inf fusion": LinfFusion(),
    "graph fusion": known_graph,
    "ridge fusion": RidgeFusion(),
    "sparse group lasso": SparseGroupLasso(),
    "fusion + group lasso": PairwiseFusion() + 2 * GroupLasso(),
    **{
        f"{form.__name__} {name}": form(base)
        for name, base in (("fusion", PairwiseFusion()), ("group lasso", GroupLasso()))
        for form in (Log, SCAD, MCP)
    },
}
SOURCES = [f"fusionitr/{part}" for part in ("kernels", "losses", "penalties", "solvers")]


def default_solver(problem: StandardProblem) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solve(problem.loss, problem.penalty, problem.lam)


def agreement(name: str, seed: int, every_step: bool) -> list[dict[str, Any]]:
    """One row for a convex problem; for a concave one, a row for its last or for every step."""
    problem = standard_problem(seed, PENALTIES[name])
    if not (every_step and isinstance(problem.penalty, Concave)):
        return [{"penalty": name, **judge(default_solver, problem)}]
    steps = []

    class Recording(reweighting.ConvexSolver):
        def __call__(self, *arguments: Any) -> Any:
            steps.extend(found := super().__call__(*arguments))
            return found

    with mock.patch.object(reweighting, "ConvexSolver", Recording):
        steps[-1] = default_solver(problem)  # the same answer, and whether the loop settled
    return [
        {
            "penalty": name,
            **judge(lambda _, step=step: step, replace(problem, penalty=step.penalty)),
        }
        for step in steps
    ]


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    by_penalty = runs.assign(
        failed=runs["fault"] != "",
        unreferenced=~runs["reference"],
        same=runs["same groups"].astype(float),
        partly=(runs["groups"] > 1) & (runs["groups"] < runs["arms"]),
        fully=runs["groups"] == 1,
    ).groupby("penalty", sort=False)
    columns = {
        "problems": ("seed", "nunique"),
        "judged": ("seed", "size"),
        "failed": ("failed", "sum"),
        "no reference": ("unreferenced", "sum"),
        "worst gap": ("objective gap", "max"),
        "worst coef distance": ("coef distance", "max"),
        "worst residual": ("residual", "max"),
        "same groups": ("same", "mean"),
        "partly fused": ("partly", "sum"),
        "fully fused": ("fully", "sum"),
    }
    return by_penalty.agg(**columns)


def gaps_figure(runs: pd.DataFrame) -> Any:
    ax = style.axes(size=(7, 1.2 + 0.3 * runs["penalty"].nunique()))
    row, names = pd.factorize(runs["penalty"])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(row))
    ax.scatter(runs["objective gap"].clip(lower=1e-16), row + jitter, s=3, color=style.colour(0))
    ax.axvline(OBJECTIVE_GAP, color=style.CHOSEN)
    ax.set(xscale="log", xlabel="objective above the best conic solver's (1e-16: not above)")
    ax.set_yticks(range(len(names)), names)
    ax.invert_yaxis()
    return pyplot.gcf()


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--penalties", nargs="+", choices=PENALTIES, default=list(PENALTIES))
    parser.add_argument(
        "--every-step",
        type=int,
        default=500,
        help="judge every reweighting step on this many problems, and the last step on the rest",
    )
    args = parser.parse_args()
    study = Study.from_options("agreement", args)
    tasks = [
        (name, args.first_seed + i, i < args.every_step and isinstance(PENALTIES[name], Concave))
        for name in args.penalties
        for i in range(3 if args.quick else args.problems)
    ]
    results = study.run(agreement, tasks, [*SOURCES, "fusionitr/checking"])
    runs = pd.DataFrame([row for rows in results for row in rows])
    runs.to_csv(study.folder / "problems.csv", index=False)
    study.table("summary", summary := summarise(runs))
    study.figure("gaps", gaps_figure(runs))
    if (failed := runs["fault"] != "").any():
        shown = ["penalty", "seed", "arms", "columns", "traits", "fault"]
        study.table("failures", runs.loc[failed, shown])
    return int(failed.any() or (summary["no reference"] >= 0.02 * summary["judged"]).any())


if __name__ == "__main__":
    sys.exit(main())

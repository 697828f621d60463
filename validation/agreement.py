"""Does the default solver agree with the conic solvers, for every built-in penalty and loss?

    python -m validation.agreement [--problems 500] [--penalties fusion] [--losses cox huber]

Each standard problem is solved at the default settings and judged as ``check_solver`` judges
anyone's solver. For a concave penalty, the convex problems of the reweighting loop are judged.
The duality gaps of that solution and of a rough one are set beside their errors. The exit status is
1 if any problem fails, if a gap is below an error, or if 2% have neither a reference nor a proof.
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
from fusionitr.losses import LOSSES
from fusionitr.penalties import (
    MCP,
    SCAD,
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
from fusionitr.solvers import Solution, reweighting
from fusionitr.solvers.verification import CONIC, OBJECTIVE_GAP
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


def default_solver(problem: StandardProblem, **settings: Any) -> Solution:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solve(problem.loss, problem.penalty, problem.lam, **settings)


def judged(problem: StandardProblem, solution: Solution, solvers: Any) -> dict[str, Any]:
    """``check_solver``'s row, and how the duality gap compares with the error."""
    row = judge(lambda _: solution, problem, solvers=solvers)
    rough = default_solver(problem, max_iter=2)
    scale = solution.strict.scale(solution.objective)
    best = min(solution.objective - np.fmax(row["objective gap"], 0) * scale, rough.objective)
    return row | {
        "tight": solution.duality_gap < 1e-6 * abs(solution.objective),
        "rough error": (rough.objective - best) / scale,
        "below": any(found.duality_gap < found.objective - best for found in (solution, rough)),
    }


def agreement(
    name: str, seed: int, every_step: bool, loss: str = "squared", solvers: Any = None
) -> list[dict[str, Any]]:
    """One row for a convex problem; for a concave one, a row for its last or for every step."""
    problem = standard_problem(seed, PENALTIES[name], loss=loss)
    steps = []

    class Recording(reweighting.ConvexSolver):
        def __call__(self, *arguments: Any) -> Any:
            steps.extend(found := super().__call__(*arguments))
            return found

    with mock.patch.object(reweighting, "ConvexSolver", Recording):
        steps[-1:] = [default_solver(problem)]  # the same answer, and whether the loop settled
    return [
        {"loss": loss, "penalty": name}
        | judged(replace(problem, penalty=step.penalty), step, solvers)
        for step in (steps if every_step else steps[-1:])
    ]


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    by_penalty = runs.assign(
        failed=runs["fault"] != "",
        unreferenced=~runs["reference"],
        unproved=~runs["reference"] & ~(runs["duality gap"] <= OBJECTIVE_GAP),
        rough=runs["rough error"] > 1e-6,
        same=runs["same groups"].astype(float),
        partly=(runs["groups"] > 1) & (runs["groups"] < runs["arms"]),
        fully=runs["groups"] == 1,
    ).groupby(["loss", "penalty"], sort=False)
    columns = {
        "problems": ("seed", "nunique"),
        "judged": ("seed", "size"),
        "failed": ("failed", "sum"),
        "no reference": ("unreferenced", "sum"),
        "nor proof": ("unproved", "sum"),
        "worst gap": ("objective gap", "max"),
        "median duality gap": ("duality gap", "median"),
        "under 1e-6": ("tight", "mean"),
        "rough": ("rough", "sum"),
        "below the error": ("below", "sum"),
        "worst coef distance": ("coef distance", "max"),
        "worst residual": ("residual", "max"),
        "same groups": ("same", "mean"),
        "partly fused": ("partly", "sum"),
        "fully fused": ("fully", "sum"),
    }
    return by_penalty.agg(**columns)


def gaps_figure(runs: pd.DataFrame) -> Any:
    row, names = pd.factorize(runs["loss"] + ", " + runs["penalty"])
    ax = style.axes(size=(7, 1.2 + 0.3 * len(names)))
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(row))
    ax.scatter(runs["objective gap"].clip(lower=1e-16), row + jitter, s=3, color=style.colour(0))
    ax.axvline(OBJECTIVE_GAP, color=style.CHOSEN)
    ax.set(xscale="log", xlabel="objective above the best reference's (1e-16: not above)")
    ax.set_yticks(range(len(names)), names)
    ax.invert_yaxis()
    return pyplot.gcf()


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--penalties", nargs="+", choices=PENALTIES, default=list(PENALTIES))
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=["squared"])
    parser.add_argument("--solvers", nargs="*", choices=CONIC, default=CONIC)
    parser.add_argument(
        "--every-step",
        type=int,
        default=500,
        help="judge every reweighting step on this many problems, and the last step on the rest",
    )
    args = parser.parse_args()
    study = Study.from_options("agreement", args)
    tasks = [
        (name, args.first_seed + i, i < args.every_step, loss, tuple(args.solvers))
        for loss in args.losses
        for name in args.penalties
        for i in range(3 if args.quick else args.problems)
    ]
    results = study.run(agreement, tasks)
    runs = pd.DataFrame([row for rows in results for row in rows])
    runs.to_csv(study.folder / "problems.csv", index=False)
    study.table("summary", summary := summarise(runs))
    study.figure("gaps", gaps_figure(runs))
    if (failed := runs["fault"] != "").any():
        shown = ["loss", "penalty", "seed", "arms", "columns", "traits", "fault"]
        study.table("failures", runs.loc[failed, shown])
    unproved = (summary["nor proof"] >= 0.02 * summary["judged"]).any()
    return int(failed.any() or runs["below"].any() or unproved)


if __name__ == "__main__":
    sys.exit(main())

"""Put penalties that have only an expression through ``check_solver``'s standard problems.

python -m validation.expressions [--problems 300] [--penalties L1Trend Tree]
"""

import sys
from typing import Any

import pandas as pd

from fusionitr import solve
from fusionitr.checking import standard_problem
from fusionitr.checking.solvers import judge
from validation.benchmarks.formulas import HELD_OUT, TUNED
from validation.harness import Study, options

PENALTIES = {kind.__name__: kind for kind in TUNED + HELD_OUT}
SOURCES = [
    f"fusionitr/{part}" for part in ("kernels", "losses", "penalties", "solvers", "checking")
]


def judged(name: str, seed: int) -> dict[str, Any]:
    problem = standard_problem(seed, PENALTIES[name]())
    return {"penalty": name} | judge(
        lambda p: solve(p.loss, p.penalty, p.lam, "lagrangian"), problem
    )


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("--problems", type=int, default=300)
    parser.add_argument("--penalties", nargs="+", choices=PENALTIES, default=list(PENALTIES))
    args = parser.parse_args()
    study, seeds = (
        Study.from_options("expressions", args),
        range(3 if args.quick else args.problems),
    )
    tasks = [(name, seed) for seed in seeds for name in args.penalties]
    runs = pd.DataFrame(study.run(judged, tasks, [*SOURCES, "validation/benchmarks/formulas.py"]))
    failed = runs["fault"] != ""
    counts = runs.assign(problems=1, failed=failed, unreferenced=~runs["reference"])
    summary = dict.fromkeys(["problems", "failed", "unreferenced"], "sum") | {
        "objective gap": "max"
    }
    study.table("summary", counts.groupby("penalty", sort=False).agg(summary))
    if failed.any():
        study.table("failures", runs.loc[failed, ["penalty", "seed", "traits", "fault"]])
    return int(failed.any())


if __name__ == "__main__":
    sys.exit(main())

"""The statements that rest on the averaging model: patients' intervals, and planned sizes."""

from typing import Any

import numpy as np
import pandas as pd

from fusionitr import SCAF
from fusionitr.datasets import Binary, Sample, World
from fusionitr.inference import patient_effects, pilot_world, plan_trial
from validation import worlds
from validation.harness import Study, options
from validation.inference import FIRST_SEED, HORIZON

PATIENTS, MARGIN = 50, 0.1
TWO_PAIRS = np.repeat([[0.0, 0.0], [0.4, 0.6]], 2, axis=0)
FAMILIES = ("WORLDS", "OUTCOMES", "CURVED", "MISSING", "CLUSTERED", "DENSE", "TRAPS")


def fitted(data: Sample) -> SCAF:
    horizon = None if data.event is None else HORIZON
    missing = "impute" if data.world.missing else "raise"
    return SCAF(horizon=horizon, missing=missing, random_state=0).fit(**data.arguments)


def patients(family: str, name: str, seed: int) -> dict[str, Any]:
    """How often new patients' intervals cover, and their advice is within 0.1 SD of the best."""
    data = getattr(worlds, family)[name].draw(seed)
    X, margin = data.world.patients(PATIENTS, 2**40 + seed), MARGIN * data.y.std()
    found = patient_effects(fitted(data), X, margin=margin, extrapolate=True)
    means = pd.DataFrame(data.world.means(X), columns=data.world.treatments)[found.effect.columns]
    true = means.sub(means.mean(axis=1), axis=0)
    given = true.to_numpy()[np.arange(PATIENTS), true.columns.get_indexer(found.recommended)]
    return {
        "world": name,
        "coverage": np.mean((found.lower <= true + 1e-9) & (true - 1e-9 <= found.upper)),
        "near best, stated": found.near_best.mean(),
        "near best, true": np.mean(true.max(axis=1) - given <= margin),
    }


def planned(source: str, measure: str, target: float, runs: int, study: Study) -> dict[str, Any]:
    """Plan a trial, and then run it on fresh seeds."""
    world: Any = World(TWO_PAIRS)
    if source == "binary pilot":
        pilot = World(2 * TWO_PAIRS, outcome=Binary()).sample(1000, FIRST_SEED)
        world = pilot_world(SCAF(random_state=0), **pilot.arguments)
    goal = {"chance" if measure == "recovery" else "regret": target}
    settings = {"folder": study.folder / "runs", "n_jobs": study.n_jobs}
    plan = plan_trial(world, **goal, runs=runs, random_state=FIRST_SEED, **settings)
    fresh = study.simulate(
        {"SCAF": SCAF()},
        {source: world},
        plan.size,
        runs,
        random_state=2 * FIRST_SEED,
        new_patients=2000,
    )
    mean, error = fresh.summary(measure).iloc[0]
    return {"world": source, **goal, "size": plan.size, "reached": mean, "se": error}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, default=40, help="for patients, in each world")
    parser.add_argument("--plan-runs", type=int, default=600, help="to plan, and to check a plan")
    args = parser.parse_args()
    study = Study.from_options("inference-model", args)
    seeds = range(FIRST_SEED, FIRST_SEED + (2 if args.quick else args.runs))
    names = [(family, name) for family in FAMILIES for name in getattr(worlds, family)]
    tasks = [(*name, seed) for seed in seeds for name in names[: 2 if args.quick else None]]
    runs = pd.DataFrame(study.run(patients, tasks)).groupby("world", sort=False)
    study.table("patients", runs.mean().assign(se=runs["coverage"].sem()))
    if count := 16 if args.quick else args.plan_runs:
        goals = [("normal", "recovery", 0.8), ("binary pilot", "regret", 0.005)]
        study.table("plans", pd.DataFrame([planned(*goal, count, study) for goal in goals]))


if __name__ == "__main__":
    main()

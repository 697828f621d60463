"""Regimes over two stages: regret against other forms of Q-learning, and the value's coverage.

Each baseline is run in two ways, and the better in each world is the one compared: the textbook
way, in which the first stage is fitted to ``max_a Q``, and inside ``Regime``.
"""

from typing import Any

import numpy as np
import pandas as pd

from fusionitr import SCAF
from fusionitr.datasets.two_stage import TwoStageSample, make_two_stage
from fusionitr.evaluation import LassoRule, RandomForestRule
from fusionitr.regimes import Regime, regime_value
from validation.harness import Study, options

WORLDS = (("immediate", (20, 20)), ("delayed", (8, 12)), ("responders", (12, 8)))
BASELINES = {"lasso": LassoRule, "forest": RandomForestRule}
PATIENTS = 1000


def textbook(learner: Any, data: TwoStageSample) -> Any:
    """Q-learning with the first outcome plus the best predicted second one as the first target."""
    again = ~pd.isna(data.treatment[1])
    history, later = data.X[1][again], data.rewards[1].copy()
    second = learner(random_state=0).fit(history, later[again], data.treatment[1][again])
    later[again] = second.predict_outcome(history).max(axis=1)
    first = learner(random_state=0).fit(data.X[0], data.rewards[0] + later, data.treatment[0])
    return lambda X, stage: (first, second)[stage].predict(X)


def regrets(kind: str, arms: tuple[int, int], seed: int) -> dict[str, float]:
    data = make_two_stage(kind, PATIENTS, arms, seed)
    found = {
        name: Regime([learner(random_state=0)] * 2).fit(data.X, data.rewards, data.treatment)
        for name, learner in ({"SCAF": SCAF} | BASELINES).items()
    }
    found |= {f"{name}, textbook": textbook(learner, data) for name, learner in BASELINES.items()}
    return {name: data.world.score(regime, 2000).regret for name, regime in found.items()}


def fixed_regime(X: pd.DataFrame, stage: int) -> np.ndarray:
    """A regime that depends on the patient at both stages, and is not the best."""
    return np.where(X["state" if stage else "Z1"] > 0, 1, 2)


def coverage(kind: str, arms: tuple[int, int], n: int, runs: int) -> dict[str, float]:
    world, rng = make_two_stage(kind, 10, arms).world, np.random.default_rng(16)
    truth = np.mean([world.score(fixed_regime, 50_000, rng).value for _ in range(4)])
    rules, found = [lambda X: fixed_regime(X, 0), lambda X: fixed_regime(X, 1)], []
    for _ in range(runs):
        data = world.sample(n, rng)
        value = regime_value(rules, data.X, data.rewards, data.treatment, data.propensity).value
        found.append([value.lower <= truth <= value.upper, value.estimate - truth])
    covered, error = np.transpose(found)
    return {"coverage": covered.mean(), "bias": error.mean(), "sd": error.std()}


def main() -> None:
    args = options(__doc__).parse_args()
    study = Study.from_options("regimes", args)
    tasks = [(*world, seed) for world in WORLDS for seed in range(100, 101 if args.quick else 110)]
    table = pd.DataFrame(study.run(regrets, tasks), [task[0] for task in tasks])
    study.table("regret", means := table.groupby(level=0, sort=False).mean())
    ratios = {name: means["SCAF"] / means.filter(like=name).min(axis=1) for name in BASELINES}
    study.table("ratio, geometric mean", np.exp(np.log(pd.DataFrame(ratios)).agg(["mean"])))

    cases = [("delayed", (8, 12), 2000), ("responders", (8, 8), 1000), ("immediate", (2, 3), 300)]
    rows = study.run(coverage, [(*case, 10 if args.quick else 1000) for case in cases])
    study.table("coverage", pd.DataFrame(rows, list(map(str, cases))))


if __name__ == "__main__":
    main()

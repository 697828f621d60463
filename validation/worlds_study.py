"""The default estimator away from the paper's scenarios, and where no treatment has an effect.

In each world of ``validation.worlds`` it is paired, seed by seed, with the lasso and the published
method. Its settings were chosen on seeds below 1,000; this study uses those from 20,000.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

from validation.harness import Study, options
from validation.simulation_runs import learner
from validation.worlds import NO_EFFECT, WORLDS

FIRST_SEED = 20_000
RIVALS = ("lasso", "published")
ALLOWANCE = 1.1


def run(method: str, world: str, effect: bool, seed: int) -> dict[str, Any]:
    """Fit one method to one sample."""
    data = (WORLDS if effect else NO_EFFECT)[world].sample(seed)
    model = learner(method, random_state=seed)
    model.fit(data.X, data.y, data.treatment, propensity=data.propensity)
    groups = getattr(model, "groups_", None)
    return {
        **{"world": world, "method": method, "seed": seed},
        "regret": data.regret(model.predict(data.new_X)),
        "groups": np.nan if groups is None else len(groups),
        "recovery": np.nan if groups is None else float(sorted(groups) == data.groups),
    }


def compare(runs: pd.DataFrame) -> pd.DataFrame:
    """For each world, the mean regrets and the default's beside the better rival's.

    The default is ``within`` if its regret exceeds 1.1 times that rival's by at most two standard
    errors of the paired difference.
    """
    rows = {}
    for world, part in runs.groupby("world", sort=False):
        regret = part.pivot(index="seed", columns="method", values="regret")
        rival = regret[list(RIVALS)].mean().idxmin()
        excess = regret["default"] - ALLOWANCE * regret[rival]
        rows[world] = {
            **regret[["default", *RIVALS]].mean(),
            "se": regret["default"].sem(),
            "ratio": regret["default"].mean() / regret[rival].mean(),
            "within": excess.mean() <= 2 * excess.sem(),
            **part.loc[part["method"] == "default", ["groups", "recovery"]].mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = pyplot.subplots(figsize=(8, 5), layout="constrained")
    for method, marker in zip(("default", *RIVALS), "os^", strict=True):
        axes.semilogx(table[method], table.index, marker, label=method)
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    axes.set_xlabel("Mean regret")
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, default=60, help="seeds for each world")
    parser.add_argument("--null-runs", type=int, default=500, help="for each world with no effect")
    args = parser.parse_args()
    study = Study.from_options("worlds", args)
    worlds = list(WORLDS)[:2] if args.quick else list(WORLDS)
    seeds = FIRST_SEED + np.arange(2 if args.quick else args.runs)
    methods = ("default", *RIVALS)
    tasks = [(m, world, True, int(seed)) for seed in seeds for world in worlds for m in methods]
    table = compare(pd.DataFrame(study.run(run, tasks, label="worlds")))
    study.table("regret", table)
    study.figure("regret", draw(table))
    print(f"Geometric mean of the ratios: {np.exp(np.log(table['ratio']).mean()):.3f}")

    seeds = FIRST_SEED + np.arange(2 if args.quick else args.null_runs)
    tasks = [("default", world, False, int(seed)) for seed in seeds for world in NO_EFFECT]
    runs = pd.DataFrame(study.run(run, tasks, label="no effect"))
    one_group = (runs["groups"] == 1).groupby(runs["world"], sort=False).mean()
    study.table("no-effect", one_group.to_frame("share with one group"))


if __name__ == "__main__":
    main()

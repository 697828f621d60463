"""How often the 95% interval for a fixed rule's value covers the rule's value in the population.

Ten arms in the two groups of scenario 1. The rule uses three of the arms and is not the best one.
The command fails if a doubly robust coverage lies outside 93% to 97% in a full run.
"""

import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fusionitr.datasets import World, scenario
from fusionitr.evaluation import rule_value
from fusionitr.inputs.arrays import Floats
from fusionitr.plots.style import GREY, axes, colour
from validation.harness import Study, options

METHODS = ("dr", "normalised", "ipw")
SOURCES = ["fusionitr/evaluation", "fusionitr/inputs", "fusionitr/propensity"]


def rule(X: pd.DataFrame) -> np.ndarray:
    return np.where(X["Z1"] + 0.5 * X["Z3"] > 0, np.where(X["Z4"] > 0, 5, 3), 9)


def confounded_odds(Z: Floats) -> Floats:
    """Patients with a better prognosis tend to receive the lower arms."""
    slopes = np.linspace(1, -1, 10)
    return scenario(1).odds * np.exp(np.outer(Z[:, 0] + 0.5 * Z[:, 1] - 0.3 * Z[:, 2], slopes))


def curved(Z: Floats) -> Floats:
    return 2 * np.sin(2 * Z[:, 0]) + np.exp(Z[:, 1]) + 2 * Z[:, 0] * Z[:, 2]


@dataclass(frozen=True)
class Design:
    world: World
    known: bool = True
    rows_a_subject: int = 1
    methods: tuple[str, ...] = METHODS
    runs: int = 1000

    def draw(self, n: int, seed: int) -> dict[str, Any]:
        """The rows of a subject share its covariates, a level, and a response to each group."""
        rng = np.random.default_rng(seed)
        data = self.world.sample(n, rng)
        X, y, subject = data.X, data.y, None
        if self.rows_a_subject > 1:
            subject, received = np.arange(n) // self.rows_a_subject, data.treatment - 1
            X, own = X.iloc[subject].reset_index(drop=True), rng.normal(size=(n, 3))
            y = y + (self.world.means(X) - data.means)[np.arange(n), received]
            y += own[subject, 2] + own[subject, received // 5]
        propensity = data.propensity if self.known else None
        return {
            "X": X,
            "y": y,
            "treatment": data.treatment,
            "propensity": propensity,
            "subject": subject,
        }


_CONFOUNDED = replace(scenario(1), odds=confounded_odds)
DESIGNS = {
    "randomised": Design(scenario(1), runs=4000),
    "randomised, propensity estimated": Design(scenario(1), known=False, runs=4000),
    "confounded": Design(_CONFOUNDED),
    "confounded, propensity estimated": Design(_CONFOUNDED, known=False),
    "confounded and curved, propensity estimated": Design(
        replace(_CONFOUNDED, main_effect=curved), known=False, methods=("dr",)
    ),
    "clustered in 100 subjects": Design(scenario(1), rows_a_subject=10),
}


@cache
def truth(name: str) -> tuple[float, Floats]:
    """The values of the rule and of each arm."""
    data = DESIGNS[name].world.sample(2_000_000, 2**40)
    means = data.means
    return float(means[np.arange(len(means)), rule(data.X) - 1].mean()), means.mean(axis=0)


def run(name: str, n: int, seed: int) -> list[dict[str, Any]]:
    data, (value, arm_values), rows = DESIGNS[name].draw(n, seed), truth(name), []
    for method in DESIGNS[name].methods:
        found = rule_value(rule, **data, method=method, random_state=seed)
        gain = value - arm_values[np.array(found.best_arms)[found.folds] - 1].mean()
        rows.append(
            {
                **{"design": name, "method": method},
                "coverage": found.value.lower <= value <= found.value.upper,
                "bias": found.value.estimate - value,
                "standard error": found.value.standard_error,
                "coverage of the gain": found.gain.lower <= gain <= found.gain.upper,
            }
        )
    return rows


def figure(coverage: pd.Series) -> Figure:
    ax, table = axes(size=(8, 3.6)), coverage.unstack().loc[list(DESIGNS)]
    ax.axvspan(0.93, 0.97, color=GREY, alpha=0.15)
    ax.axvline(0.95, color=GREY, linewidth=0.8)
    for k, method in enumerate(METHODS):
        ax.plot(
            table[method], np.arange(len(table)) + 0.2 * (k - 1), "o", c=colour(k), label=method
        )
    ax.set_yticks(range(len(table)), table.index)
    ax.set_xlabel("coverage of the 95% interval")
    ax.invert_yaxis()
    ax.figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return ax.figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, help="for each design (default 1,000 or 4,000)")
    parser.add_argument("--n", type=int, default=1000, help="rows in a run")
    parser.add_argument("--first-seed", type=int, default=10_000)
    args = parser.parse_args()
    study, count = Study.from_options("coverage", args), args.runs or (5 if args.quick else None)
    tasks = [
        (name, args.n, args.first_seed + k)
        for name, design in DESIGNS.items()
        for k in range(count or design.runs)
    ]
    runs = pd.DataFrame([row for rows in study.run(run, tasks, SOURCES) for row in rows])
    grouped = runs.groupby(["design", "method"], sort=False)
    table = grouped.mean()
    table.insert(3, "spread of the estimates", grouped["bias"].std())
    table["runs"] = grouped.size()
    study.table("coverage", table)
    study.figure("coverage", figure(table["coverage"]))
    robust = table.xs("dr", level="method").query("runs >= 1000")
    if not robust["coverage"].between(0.93, 0.97).all():
        sys.exit("A doubly robust coverage lies outside 93% to 97%.")


if __name__ == "__main__":
    main()

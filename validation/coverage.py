"""How often the 95% interval for a fixed rule's value covers the rule's value in the population.

Most designs have the ten arms of scenario 1. The rule uses three arms and is not the best one.
The command fails if a doubly robust coverage lies outside 93% to 97% in a full run. An undefined
value counts as a miss.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fusionitr.datasets import World, scenario
from fusionitr.datasets.outcomes import Binary, Counts, Survival
from fusionitr.evaluation import rule_value
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.plots.style import GREY, axes, colour
from validation.harness import Study, options

METHODS = ("dr", "normalised", "ipw")
SOURCES = ["fusionitr/evaluation", "fusionitr/inputs", "fusionitr/propensity"]


def rule(X: pd.DataFrame, arms: int) -> np.ndarray:
    return np.where(X["Z1"] + 0.5 * X["Z3"] > 0, np.where(X["Z4"] > 0, 5, 3), arms - 1)


def confounded_odds(Z: Floats) -> Floats:
    """Patients with a better prognosis tend to receive the lower arms."""
    slopes = np.linspace(1, -1, 10)
    return scenario(1).odds * np.exp(np.outer(Z[:, 0] + 0.5 * Z[:, 1] - 0.3 * Z[:, 2], slopes))


def curved(Z: Floats) -> Floats:
    return 2 * np.sin(2 * Z[:, 0]) + np.exp(Z[:, 1]) + 2 * Z[:, 0] * Z[:, 2]


def lognormal(rng: np.random.Generator, n: int, p: int) -> Floats:
    """Z2 is lognormal, like a laboratory value; the others are standard normal."""
    Z = rng.standard_normal((n, p))
    Z[:, 1] = np.exp(Z[:, 1])
    return Z


def confounded_by(term: Callable[[Floats], Floats]) -> World:
    """Five arms. A unit of the term moves the outcome by 2, and the arms' log odds by up to 1."""
    return World(
        np.outer([1, 1, 1, -1, -1], [-0.1, 0.5, 0, 0, 0]),
        odds=lambda Z: np.exp(np.outer(term(Z), [-1, -0.5, 1, 0, 0.5])),
        main_effect=lambda Z: 2 * term(Z) + 0.5 * Z[:, 2],
        covariates=lognormal,
    )


def with_outcome(outcome: Any, level: float = 0.0) -> World:
    """Scenario 1 with half its effects, around this level of the linear predictor."""
    return replace(
        scenario(1),
        coef=scenario(1).coef / 2,
        main_effect=lambda Z: level + Z[:, 0] + 0.5 * Z[:, 1],
        outcome=outcome,
    )


class FrailLeave(Survival):
    """The worse a patient's prognosis, the sooner the loss to follow-up."""

    def draw(self, rng: np.random.Generator, eta: Floats, arm: Ints) -> dict[str, Any]:
        seen = super().draw(rng, eta, arm)
        end = rng.exponential(1.5 * np.exp(0.7 * eta))
        return {"y": np.minimum(seen["y"], end), "event": seen["event"] & (seen["y"] <= end)}


@dataclass(frozen=True)
class Design:
    world: World
    known: bool = True
    rows_a_subject: int = 1
    methods: tuple[str, ...] = ("dr",)
    n: int = 1000
    runs: int = 1000

    def draw(self, seed: int) -> dict[str, Any]:
        """The rows of a subject share its covariates, a level, and a response to each group."""
        rng, n = np.random.default_rng(seed), self.n
        data = self.world.sample(n, rng)
        columns = data.arguments | {"horizon": getattr(self.world.outcome, "horizon", None)}
        if self.rows_a_subject > 1:
            subject, received = np.arange(n) // self.rows_a_subject, data.treatment - 1
            X, own = data.X.iloc[subject].reset_index(drop=True), rng.normal(size=(n, 3))
            y = data.y + (self.world.means(X) - data.means)[np.arange(n), received]
            y += own[subject, 2] + own[subject, received // 5]
            columns |= {"X": X, "y": y, "subject": subject}
        return columns if self.known else columns | {"propensity": None}


_CONFOUNDED = replace(scenario(1), odds=confounded_odds)
_BY_ARM = np.linspace(0.1, 1, 10)
_SHAPES = {
    "a threshold": lambda Z: (Z[:, 0] < -0.7) - 0.25,
    "a logarithm": lambda Z: 0.7 * np.log(Z[:, 1]),
    "a product": lambda Z: 0.5 * Z[:, 0] * Z[:, 2],
    "a wave": lambda Z: 0.7 * np.sin(3 * Z[:, 0]),
}
DESIGNS = {
    "randomised": Design(scenario(1), methods=METHODS, runs=4000),
    "randomised, propensity estimated": Design(scenario(1), False, methods=METHODS, runs=4000),
    "confounded": Design(_CONFOUNDED, methods=METHODS),
    "confounded, propensity estimated": Design(_CONFOUNDED, known=False, methods=METHODS),
    "confounded and curved": Design(replace(_CONFOUNDED, main_effect=curved), known=False),
    "clustered in 100 subjects": Design(scenario(1), rows_a_subject=10, methods=METHODS),
    "binary": Design(with_outcome(Binary())),
    "binary and rare": Design(with_outcome(Binary(), level=-4)),
    "overdispersed counts": Design(with_outcome(Counts(dispersion=1, exposure=(0.02, 2)), -1)),
    "censored by arm, hazards crossing": Design(
        with_outcome(Survival(1.5, shape=np.tile([0.7, 1.5], 5), dropout=_BY_ARM, follow_up=2))
    ),
    "censored by prognosis": Design(with_outcome(FrailLeave(1.5, dropout=_BY_ARM / 4))),
    **{
        f"confounded by {name}": Design(confounded_by(term), known=False, n=5000)
        for name, term in _SHAPES.items()
    },
}


@cache
def truth(name: str) -> tuple[float, Floats]:
    """The values of the rule and of each arm."""
    X = DESIGNS[name].world.patients(1_000_000, 2**40)
    means = DESIGNS[name].world.means(X)
    return float(means[np.arange(len(means)), rule(X, means.shape[1]) - 1].mean()), means.mean(
        axis=0
    )


def run(name: str, seed: int) -> list[dict[str, Any]]:
    data, (value, arm_values), rows = DESIGNS[name].draw(seed), truth(name), []
    for method in DESIGNS[name].methods:
        found = rule_value(
            rule(data["X"], len(arm_values)), **data, method=method, random_state=seed
        )
        gain = value - arm_values[np.array(found.best_arms)[found.folds] - 1].mean()
        rows.append(
            {
                **{"design": name, "method": method},
                "coverage": found.value.lower <= value <= found.value.upper,
                "undefined": not found.value.defined,
                "bias": found.value.estimate - value,
                "standard error": found.value.standard_error,
                "coverage of the gain": found.gain.lower <= gain <= found.gain.upper,
            }
        )
    return rows


def figure(coverage: pd.Series) -> Figure:
    ax, table = axes(size=(8, 5.5)), coverage.unstack(sort=False).reindex(columns=METHODS)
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
    parser.add_argument("--design", action="append", choices=DESIGNS, help="(default all)")
    parser.add_argument("--first-seed", type=int, default=10_000)
    args = parser.parse_args()
    study, count = Study.from_options("coverage", args), args.runs or (5 if args.quick else None)
    tasks = [
        (name, args.first_seed + k)
        for name in args.design or DESIGNS
        for k in range(count or DESIGNS[name].runs)
    ]
    runs = pd.DataFrame([row for rows in study.run(run, tasks, SOURCES) for row in rows])
    grouped = runs.groupby(["design", "method"], sort=False)
    table = grouped.mean()
    table.insert(4, "spread of the estimates", grouped["bias"].std())
    table["runs"] = grouped.size()
    study.table("coverage", table)
    study.figure("coverage", figure(table["coverage"]))
    robust = table.xs("dr", level="method").query("runs >= 1000")
    if not robust["coverage"].between(0.93, 0.97).all():
        sys.exit("A doubly robust coverage lies outside 93% to 97%.")


if __name__ == "__main__":
    main()

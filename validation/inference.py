"""Error rates, coverage and power of the statements in ``fusionitr.inference``.

Ten arms and 500 rows, under each kind of noise and outcome. The arms are equal, or are two groups
of five whose means lie 0.4 or 0.8 standard deviations of the noise apart, in root mean square.
One fit serves every statement. Besides the fit's own groups, each run tests the cut of its tree
into two, and splits that are chosen to deceive.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtrit

from fusionitr import SCAF
from fusionitr.datasets import Binary, Sample, Subjects, Survival, World
from fusionitr.inference.adjustment import Adjusted
from fusionitr.inference.arms import compare_means
from fusionitr.inference.groups import compare_partition
from fusionitr.inference.multiplicity import hotelling_tail
from fusionitr.inference.terms import Terms
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.trial import as_trial
from validation.harness import Study, options

FIRST_SEED, ROWS, HORIZON, ALPHA = 30_000, 500, 2.0, 0.05
SIDE = np.repeat([-0.5, 0.5], 5)


def main_effect(Z: Floats) -> Floats:
    return Z[:, 0] + 0.5 * Z[:, 1]


def heavy_noise(rng: np.random.Generator, Z: Floats, arm: Ints) -> Floats:
    """Student's t on 3 degrees of freedom, three times as wide in some arms as in others."""
    return (0.5 + arm % 3 / 2) * np.exp(0.3 * Z[:, 0]) * rng.standard_t(3, len(Z))


_NORMAL = World(np.zeros((10, 6)), np.tile([1.0, 1, 1, 1.5, 2], 2), main_effect)
_DROPOUT = np.tile([0.1, 0.5, 0.2, 0.4, 0.3], 2)
KINDS = {
    "normal": _NORMAL,
    "heavy-tailed": replace(_NORMAL, noise=heavy_noise),
    "clustered": replace(_NORMAL, subjects=Subjects(5, sd=0.5, same_arm=True)),
    "binary": replace(_NORMAL, outcome=Binary()),
    "censored": replace(_NORMAL, outcome=Survival(HORIZON, 1.3, _DROPOUT, follow_up=2.5)),
}
# The gap, and its direction in the intercept and in the slope of Z3, on the same scale.
GAPS = {"none": (0.0, 1, 0), "0.4": (0.4, 1, 1), "0.8": (0.8, 1, 0), "0.8 in a slope": (0.8, 0, 1)}


@cache
def population(kind: str, gap: str) -> tuple[World, Floats, Floats]:
    """The world with this gap, and many of its patients with their true means."""
    size, level, slope = GAPS[gap]

    def world(stretch: float) -> World:
        coef = stretch * np.outer(SIDE, [level, 0, 0, np.sqrt(3) * slope, 0, 0])
        return replace(KINDS[kind], coef=coef)

    def excess(stretch: float) -> float:
        found = world(stretch)
        if isinstance(found.outcome, Survival):  # the noise is that of the uncensored times
            found = replace(found, outcome=replace(found.outcome, dropout=0.0, follow_up=HORIZON))
        data = found.sample(20_000, 0)
        noise = np.std(data.y - (means := data.means)[np.arange(20_000), data.treatment - 1])
        return np.sqrt(np.mean((means[:, -1] - means[:, 0]) ** 2)) - size * noise

    chosen = world(brentq(excess, 0.1, 5, rtol=1e-3) if size else 0.0)
    patients = chosen.patients(200_000, 2**40)
    return chosen, patients.to_numpy()[:10_000], chosen.means(patients)


def fitted(columns: dict[str, Any], seed: int) -> SCAF:
    return SCAF(horizon=HORIZON if "event" in columns else None, random_state=seed).fit(**columns)


def prepared(model: SCAF, columns: dict[str, Any], seed: int) -> tuple[Adjusted, Terms]:
    trial = as_trial(**columns)
    return Adjusted.of(trial, model.horizon_, None, seed), Terms.of(model, columns["X"], trial)


def run(kind: str, gap: str, seed: int) -> dict[str, Any]:
    """All statements about one trial, each as true or false."""
    world, Z, means = population(kind, gap)
    data = world.sample(ROWS, seed)
    model = fitted(data.arguments, seed)
    adjusted, terms = prepared(model, data.arguments, seed)
    truth, ranked = means.mean(axis=0), 1 + np.argsort(adjusted.means.estimate[:, 0])
    partitions = {
        "forced": model.groups_ if len(model.groups_) > 1 else last_split(model),
        "deceiving": [ranked[:5].tolist(), ranked[5:].tolist()],
    }
    row: dict[str, Any] = {"kind": kind, "gap": gap, "groups": len(model.groups_)}
    slopes = true_slopes(terms, data, Z, means[: len(Z)])
    for name, groups in partitions.items():
        statements = judge(adjusted, terms, groups, truth, slopes, world.coef.sum(axis=1))
        row |= {f"{name}: {statement}": value for statement, value in statements.items()}
    row["power"] = row["forced: true claim"] and len(model.groups_) > 1
    if gap == "0.8":
        row["false equivalence"] = false_equivalence(adjusted, terms, ranked, np.ptp(truth))
    return row | dict(judge_arms(adjusted, truth))


def last_split(model: SCAF) -> list[list[int]]:
    """The coarsest cut of the tree that has several groups: what ``n_groups`` would force."""
    counts = model.tree_.levels.max(axis=1) + 1
    return model.tree_.cut(n_groups=int(counts[counts > 1].min()))


def true_slopes(terms: Terms, data: Sample, Z: Floats, means: Floats) -> Floats:
    """The (M, terms) slopes of the population's projection on the terms."""
    centred = Z - data.X.to_numpy().mean(axis=0)
    columns = [centred[:, list(factors)].prod(axis=1) for factors in terms.factors]
    return np.linalg.lstsq(np.column_stack([np.ones(len(Z)), *columns]), means)[0][1:].T


def judge(
    adjusted: Adjusted,
    terms: Terms,
    groups: list[list[int]],
    truth: Floats,
    slopes: Floats,
    side: Floats,
) -> dict[str, Any]:
    found = compare_partition(adjusted, terms, groups, None, 1 - ALPHA)

    def between(values: Floats) -> Floats:
        def mean(group: tuple[int, ...]) -> Floats:
            arms = np.array(group) - 1
            return np.average(values[arms], axis=0, weights=adjusted.sizes[arms])

        return np.ravel([mean(a) - mean(b) for a, b in found.pairs[["first", "second"]].to_numpy()])

    def covered(table: pd.DataFrame, true: Floats) -> bool:
        return not ((table["lower"] > true) | (table["upper"] < true)).any()

    pairs, true = found.pairs, between(truth)
    real = np.abs(between(side)) > 1e-9
    plain = 1.96 * pairs["standard_error"]
    return {
        "false claim": (pairs["differ"] & ~real).any()
        or (found.p_value < ALPHA and not side.any()),
        "true claim": (pairs["differ"] & real).any(),
        "coverage": covered(pairs, true) and covered(found.slopes, between(slopes)),
        "plain coverage": ((pairs["difference"] - true).abs() <= plain).all(),
        "width": (pairs["upper"] - pairs["lower"]).median(),
    }


def false_equivalence(adjusted: Adjusted, terms: Terms, ranked: Ints, margin: float) -> bool:
    """Pair each arm with the likest of the other group, which is just the margin away."""
    pairs = np.column_stack([ranked[ranked <= 5][::-1], ranked[ranked > 5]]).tolist()
    found = compare_partition(adjusted, terms, pairs, margin, 1 - ALPHA)
    return bool((found.within["average_bound"] < margin).any())


def judge_arms(adjusted: Adjusted, truth: Floats) -> Iterator[tuple[str, Any]]:
    for name, control, origin in (("control", 0, truth[0]), ("best", None, truth.max())):
        found = compare_means(adjusted, control, False, False, 1 - ALPHA)
        true = (truth - origin).round(12)
        yield (
            f"against the {name}",
            not ((found.arms["lower"] > true) | (found.arms["upper"] < true)).any(),
        )
    winner, true = found.best_mean, truth[found.best - 1]
    yield "winner covered", winner.lower <= true <= winner.upper
    yield "winner overstated", winner.estimate > true
    yield "plain winner overstated", found.arms["mean"].max() > true


def split(kind: str, gap: str, seed: int) -> dict[str, Any]:
    """Plain sample splitting: groups from half the rows, and unadjusted tests on the rest."""
    data = population(kind, gap)[0].sample(ROWS, seed).arguments
    halves = (slice(ROWS // 2), slice(ROWS // 2, None))
    one, other = ({name: values[rows] for name, values in data.items()} for rows in halves)
    model, row = fitted(one, seed), {"kind": kind, "gap": gap, "power": False, "width": np.nan}
    if (
        len(model.groups_) == 1
        or len(model.treatments_) != 10
        or len(set(other["treatment"])) != 10
    ):
        return row
    adjusted, terms = prepared(model, other, seed)
    member = np.array([np.isin(model.treatments_, group) for group in model.groups_])
    first, second = np.triu_indices(len(member), 1)
    averages = adjusted.means.averages(member * adjusted.sizes).differences(first, second)
    lines = adjusted.lines(member.argmax(axis=0), terms.values).differences(first, second)
    k, alpha = lines.df.shape[1], ALPHA / len(first)
    power = (hotelling_tail(lines.wald(), k, lines.df.min(axis=1), k) < alpha).any()
    width = -2 * stdtrit(averages.df, alpha / 2) * averages.error * adjusted.unit
    return row | {"power": power, "width": np.median(width)}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--split-runs", type=int, default=200, help="for sample splitting")
    args = parser.parse_args()
    study = Study.from_options("inference", args)
    seeds = range(FIRST_SEED, FIRST_SEED + (2 if args.quick else args.runs))
    cells = [(kind, gap) for gap in ("none", "0.4", "0.8") for kind in KINDS]
    cells.append(("normal", "0.8 in a slope"))
    for function, count, chosen in ((run, None, cells), (split, args.split_runs, cells[10:])):
        tasks = [(*cell, seed) for seed in seeds[:count] for cell in chosen]
        runs = pd.DataFrame(study.run(function, tasks)).set_index(["gap", "kind"]).astype(float)
        study.table(function.__name__, runs.groupby(["gap", "kind"], sort=False).mean().T)


if __name__ == "__main__":
    main()

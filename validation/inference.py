"""Error rates, coverage and power of the statements in ``fusionitr.inference``.

Ten arms and 500 rows, under each kind of noise and outcome. The arms are equal, or are two groups
of five whose means lie 0.4 or 0.8 standard deviations of the noise apart, in root mean square.
One fit serves every statement about a trial. Where it finds one group, its tree is cut to force a
split. The arms are also split by the rank of their means, which deceives a plain test the most.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import count, islice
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
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.trial import as_trial
from validation.harness import Study, options

FIRST_SEED, ROWS, HORIZON, ALPHA = 50_000, 500, 2.0, 0.05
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
    return chosen, patients.to_numpy()[:10_000], np.asfortranarray(chosen.means(patients))


def fitted(columns: dict[str, Any], seed: int) -> SCAF:
    return SCAF(horizon=HORIZON if "event" in columns else None, random_state=seed).fit(**columns)


def prepared(model: SCAF, columns: dict[str, Any], seed: int) -> tuple[Adjusted, Terms]:
    trial = as_trial(**columns)
    return Adjusted.of(trial, model.horizon_, None, seed), Terms.of(model, columns["X"], trial)


def errors(kind: str, gap: str, seed: int) -> dict[str, Any]:
    """All statements about one trial, each as true or false."""
    world, Z, means = population(kind, gap)
    data = world.sample(ROWS, seed)
    model = fitted(data.arguments, seed)
    adjusted, terms = prepared(model, data.arguments, seed)
    truth = np.column_stack([means.mean(axis=0), true_slopes(terms, data, Z, means[: len(Z)])])
    ranked = 1 + np.argsort(adjusted.means.estimate[:, 0])
    partitions = {
        "fit": model.groups_ if len(model.groups_) > 1 else last_split(model),
        "ranked": [ranked[:5].tolist(), ranked[5:].tolist()],
    }
    row = {}
    for name, groups in partitions.items():
        statements = judge(adjusted, terms, groups, truth, world.coef.sum(axis=1))
        row |= {f"{name}: {statement}": value for statement, value in statements.items()}
    return row | (dict(judge_arms(adjusted, truth[:, 0])) if gap == "none" else {})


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
    adjusted: Adjusted, terms: Terms, groups: list[list[int]], truth: Floats, side: Floats
) -> dict[str, Any]:
    """``truth`` holds each arm's mean and slopes, and ``side`` tells its true group."""
    found = compare_partition(adjusted, terms, groups, None, 1 - ALPHA)
    weights = membership(groups) * adjusted.sizes
    shares, (first, second) = weights / weights.sum(1)[:, None], np.triu_indices(len(groups), 1)
    contrasts, pairs = shares[first] - shares[second], found.pairs
    true, alike = contrasts @ truth, np.abs(contrasts @ side) < 1e-9
    claimed = (pairs["differ"] & alike).any() or (found.p_value < ALPHA and not side.any())
    return {
        "false claim": claimed,
        "coverage": covered(pairs, true[:, 0]) and covered(found.slopes, true[:, 1:].ravel()),
        "plain coverage": (
            abs(pairs["difference"] - true[:, 0]) <= 1.96 * pairs["standard_error"]
        ).all(),
    }


def membership(groups: list[list[int]]) -> Bools:
    return np.array([np.isin(_NORMAL.treatments, group) for group in groups])


def covered(table: pd.DataFrame, true: Floats) -> bool:
    return not ((table["lower"] > true) | (table["upper"] < true)).any()


def judge_arms(adjusted: Adjusted, truth: Floats) -> Iterator[tuple[str, Any]]:
    for name, control, origin in (("control", 0, truth[0]), ("best", None, truth.max())):
        found = compare_means(adjusted, control, False, False, 1 - ALPHA)
        yield f"against the {name}", covered(found.arms, (truth - origin).round(12))
    winner, true = found.best_mean, truth[found.best - 1]
    yield "winner covered", winner.lower <= true <= winner.upper
    yield "winner's bias", (winner.estimate - true) / winner.standard_error
    yield "plain winner's bias", (found.arms["mean"].max() - true) / winner.standard_error


def equivalence(kind: str, gap: str, seed: int) -> dict[str, Any]:
    """Group each arm with the likest one of the other group, which is just the margin away."""
    world, _, means = population(kind, gap)
    trial = as_trial(**world.sample(ROWS, seed).arguments)
    adjusted = Adjusted.of(trial, None if trial.event is None else HORIZON, None, seed)
    ranked = 1 + np.argsort(adjusted.means.estimate[:, 0])
    pairs = np.column_stack([ranked[ranked <= 5][::-1], ranked[ranked > 5]]).tolist()
    none, margin = Terms(trial.X[:, :0], [], [], np.empty(0)), np.ptp(means.mean(axis=0))
    found = compare_partition(adjusted, none, pairs, margin, 1 - ALPHA)
    return {"false equivalence": found.within["equivalent"].any()}


def power(kind: str, gap: str, seed: int) -> dict[str, Any]:
    """Whether two of the fit's groups are shown to differ.

    Widths are those of the difference in means, in runs that found two groups.
    """
    data = population(kind, gap)[0].sample(ROWS, seed).arguments
    model = fitted(data, seed)
    pairs = compare_partition(*prepared(model, data, seed), model.groups_, None, 1 - ALPHA).pairs
    width = (pairs["upper"] - pairs["lower"]).item() if len(pairs) == 1 else np.nan
    return {"power": pairs["differ"].any(), "width": width}


def splitting(kind: str, gap: str, seed: int) -> dict[str, Any]:
    """Groups and terms from half the rows, and ordinary tests of each pair on the others."""
    data = population(kind, gap)[0].sample(ROWS, seed).arguments
    halves = (slice(ROWS // 2), slice(ROWS // 2, None))
    one, other = ({name: values[rows] for name, values in data.items()} for rows in halves)
    every_arm = all(len(set(half["treatment"])) == len(SIDE) for half in (one, other))
    if not every_arm or len((model := fitted(one, seed)).groups_) == 1:
        return {"power": False if every_arm else np.nan}
    adjusted, terms = prepared(model, other, seed)
    member = membership(model.groups_)
    first, second = np.triu_indices(len(member), 1)
    averages = adjusted.means.averages(member * adjusted.sizes).differences(first, second)
    lines = adjusted.lines(member.argmax(axis=0), terms.values).differences(first, second)
    k = lines.df.shape[1]
    p_value = hotelling_tail(lines.wald(), k, lines.df.min(axis=1), k).min() * len(first)
    width = -2 * stdtrit(averages.df, ALPHA / 2) * averages.error * adjusted.unit
    return {"power": p_value < ALPHA, "width": width.item() if len(first) == 1 else np.nan}


@cache
def seeds(kind: str, runs: int) -> list[int]:
    """The first whose trials have every arm. A few clustered ones do not."""
    drawn = ((seed, KINDS[kind].sample(ROWS, seed).treatment) for seed in count(FIRST_SEED))
    return list(islice((seed for seed, arm in drawn if len(set(arm)) == len(SIDE)), runs))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for error rates and coverage")
    parser.add_argument("--power-runs", type=int, default=1000)
    parser.add_argument("--other-runs", type=int, default=200, help="for splitting, and slopes")
    args = parser.parse_args()
    study = Study.from_options("inference", args)
    for function, size, gap in (
        (errors, args.runs, "none"),
        (errors, args.runs, "0.4"),
        (equivalence, args.runs, "0.8"),
        (power, args.power_runs, "0.8"),
        (splitting, args.other_runs, "0.8"),
        (power, args.other_runs, "0.8 in a slope"),
    ):
        size = min(size, 2) if args.quick else size
        if tasks := [(kind, gap, seeds(kind, size)[k]) for k in range(size) for kind in KINDS]:
            index = pd.MultiIndex.from_tuples(tasks, names=["kind", "gap", "seed"])
            runs = pd.DataFrame(study.run(function, tasks), index).astype(float)
            means = runs.groupby(["gap", "kind"], sort=False).mean()
            study.table(f"{function.__name__}, gap {gap}", means.T)


if __name__ == "__main__":
    main()

"""The averaging model's sampler, against exact enumeration and against draws from its own prior.

Both checks state the model a second time, as one normal distribution of the outcomes.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import gammaln, softmax

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.table import Table
from fusionitr.inputs.trial import as_trial
from fusionitr.kernels.gibbs_model import FLAT, LogNormal, Prior
from fusionitr.scaf.averaging.chain import Chain, Posterior
from fusionitr.scaf.averaging.prior import FEWNESS, make_prior, one_cluster
from fusionitr.scaf.averaging.readings import LOOSE, groups_by_sweep
from fusionitr.scaf.averaging.rows import Layout
from validation.harness import Study, options

ARMS = 6
BINS = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]


def partitions(size: int) -> Iterator[list[int]]:
    if size == 0:
        yield []
        return
    for rest in partitions(size - 1):
        yield from ([*rest, g] for g in range(max(rest, default=-1) + 2))


def design(rng: np.random.Generator, n: int, category: bool = False) -> tuple[Table, Ints]:
    """Unequal arms with three correlated covariates, of which one may be a category."""
    arm = np.append(np.arange(ARMS), rng.choice(ARMS, n - ARMS, p=np.arange(1, 7) / 21))
    X = pd.DataFrame(rng.normal(size=(n, 3)) + 0.7 * rng.normal(size=(n, 1)))
    if category:
        X[2] = np.array(list("uvw"))[rng.permutation(n) % 3]
    return Table.of(as_trial(X, np.arange(n), arm), rng.normal(size=n)), arm


def sample(
    layout: Layout, y: Floats, prior: Prior, sweeps: int, rng: np.random.Generator
) -> Posterior:
    chain, data = Chain.start(layout, 1.0), layout.data(y, np.ones(len(y)), len(y))
    chain.state.main_variance[1:] = np.exp(prior.main_level.mean)
    chain.run(data, prior, sweeps // 5, rng)
    return chain.run(data, prior, sweeps, rng)


def enumeration(seed: int, sweeps: int, n: int = 36) -> dict[str, float]:
    """The largest errors, with no strays and each variance 0 or one known number."""
    rng = np.random.default_rng(seed)
    table, arm = design(rng, n)
    X, own = table.matrix, arm[:, None] == arm
    y = np.where(arm % 2, 0.5, -0.5) * (X[:, 0] + X[:, 1]) + X[:, 2] + rng.normal(size=n)
    intercept, levels, fraction, slope, main = 0.3, 0.2, 0.25, 0.4, 0.5
    liking = np.triu(rng.normal(0, 0.3, (ARMS, ARMS)), 1)
    prior = make_prior(table, np.zeros(4), 1.0, dispersion=False, by_slopes=False)._replace(
        affinity=liking + liking.T,
        intercept=LogNormal(0.7, np.log(intercept / slope), 1e-4),
        levels=LogNormal(0.3, np.log(levels), 1e-4),
        fraction=LogNormal(0.4, np.log(fraction), 1e-4),
        modifier_level=LogNormal(1.0, np.log(slope), 1e-4),
        modifier_sd=1e-4,
        strays=(1e-3, 1e6),
        main_level=LogNormal(1.0, np.log(main), 1e-4),
        main_sd=1e-4,
    )
    groups = np.array(list(partitions(ARMS)))
    same = groups[:, :, None] == groups[:, None]
    seating = [
        prior.partitions[g.max() + 1] + gammaln(np.bincount(g) + prior.evenness).sum()
        for g in groups
    ]
    seating = seating + (same * prior.affinity).sum(axis=(1, 2)) / 2
    fixed = np.eye(n) + X * [FLAT, main, main, main] @ X.T
    weights, found = [], []
    for on in product([0, 1], repeat=6):
        count = sum(on[3:])
        chance = np.log(np.where(on[:3], [0.7, 0.3, 0.4], [0.3, 0.7, 0.6])).sum()
        chance += gammaln(prior.share[0] + count) + gammaln(prior.share[1] + 3 - count)
        centre = np.array([intercept * on[0], *np.multiply(slope, on[3:])])
        deviation = fraction * on[2] * centre + [levels * on[1], 0, 0, 0]
        covariance = fixed + X * deviation @ X.T * own + X * centre @ X.T * same[:, arm][:, :, arm]
        solved = np.linalg.solve(covariance, y)
        weights.append(chance + seating - (solved @ y + np.linalg.slogdet(covariance)[1]) / 2)
        by_arm = np.einsum("pi,ij,ia->pja", solved, X, np.eye(ARMS)[arm])
        effect = centre[:, None] * (by_arm @ same) + deviation[:, None] * by_arm
        differ = np.outer((groups.max(axis=1) > 0) | on[2], on[3:])
        found.append(
            np.hstack([same.reshape(len(same), -1), differ, effect.reshape(len(same), -1)])
        )
    exact = np.einsum("op,opk->k", softmax(weights), found)

    prior = prior._replace(affinity=prior.affinity[np.ix_(table.arms, table.arms)])
    posterior = sample(Layout(table, None), y, prior, sweeps, rng)
    together = (posterior.groups[:, :, None] == posterior.groups[:, None]).mean(axis=0)
    errors = abs(np.r_[together.ravel(), posterior.modifies[1:], posterior.effect.ravel()] - exact)
    parts = np.split(errors, [ARMS**2, ARMS**2 + 3])
    return dict(zip(("together", "modifier", "effect"), map(max, parts), strict=True))


def from_the_prior(seed: int, sweeps: int, n: int = 90) -> pd.DataFrame:
    """Draw every parameter and a trial with subjects. Returns probabilities beside the truth."""
    rng = np.random.default_rng(seed)
    table, _ = design(rng, n, category=True)
    layout = Layout(table, rng.permutation(n) // 5)
    prior = make_prior(table, np.zeros(4), 1.0, dispersion=True, by_slopes=False)

    def variance(given: LogNormal) -> float:
        return rng.lognormal(given.mean, given.sd) * (rng.random() < given.chance)

    group, several = np.zeros(ARMS, int), rng.random() > one_cluster(ARMS)
    while several and not np.ptp(group):
        centres = rng.choice(k := np.arange(2, 20 * ARMS), p=softmax(-FEWNESS * np.log(k)))
        group = rng.choice(centres, ARMS, p=rng.dirichlet(np.full(centres, prior.evenness)))
    group, level = np.unique(group, return_inverse=True)[1], variance(prior.modifier_level)
    modifies = rng.random(3) < rng.beta(*prior.share)
    slopes = modifies * level * rng.lognormal(0, prior.modifier_sd, 3)
    centre, fraction = (
        np.append(level * variance(prior.intercept), slopes)[table.block],
        variance(prior.fraction),
    )
    deviation = fraction * centre + variance(prior.levels) * (table.block == 0)
    main = variance(prior.main_level) * rng.lognormal(0, prior.main_sd, 5)
    shape = (ARMS, len(centre))
    own = rng.normal(0, np.sqrt(deviation + centre * (rng.random(shape) < rng.beta(*prior.strays))))
    coef = rng.normal(0, np.sqrt(centre), shape)[group] + own
    squares = (table.matrix**2).sum(axis=0)
    within, total = (own**2).mean(axis=0) @ squares, (coef - coef[0]).var(axis=0) @ squares
    coef += rng.normal(0, np.sqrt(main[table.block]))
    noise = prior.noise[0] * prior.noise[1] / rng.chisquare(prior.noise[0])
    y = table.predictor(coef.T) + rng.normal(0, np.sqrt(noise), n)
    y += layout.subjects @ rng.normal(0, np.sqrt(main[-1]), layout.subjects.shape[1])

    posterior = sample(layout, y, prior, sweeps, rng)
    a, b = rng.choice(ARMS, 2, replace=False)
    read, gaps = (
        groups_by_sweep(posterior, False),
        posterior.draws[:, 1, a] - posterior.draws[:, 1, b],
    )
    claims = {
        "together": (
            np.mean(read[:, a] == read[:, b]),
            total == 0 or (group[a] == group[b] and within <= LOOSE * total),
        ),
        "modifier": (posterior.modifies[1], modifies[0] and (group.max() > 0 or own[:, 1].any())),
        "larger slope": (np.mean(gaps > 0), coef[a, 1] > coef[b, 1]),
        "main effect": (
            np.mean(posterior.draws[:, 2].mean(axis=1) > 0),
            coef[:, 2].mean() > 0,
        ),
    }
    return pd.DataFrame(claims, ["probability", "true"]).T.astype(float)


def calibration(claims: pd.DataFrame) -> pd.DataFrame:
    """By band of probability: its mean, how often the claim was true, and their gap as a z."""
    bands = claims.assign(variance=claims["probability"] * (1 - claims["probability"]) + 1e-3)
    bands = bands.groupby(pd.cut(claims["probability"], BINS, include_lowest=True), observed=True)
    table = bands.mean().assign(claims=bands.size())
    error = np.sqrt(table.pop("variance") / table["claims"])
    return table.assign(z=(table["true"] - table["probability"]) / error)


def main() -> None:
    args = options(__doc__).parse_args()
    study, runs = Study.from_options("sampler", args), 20 if args.quick else 1000
    errors = study.run(enumeration, [(seed, 200 * runs) for seed in range(1 if args.quick else 3)])
    study.table("enumeration", pd.DataFrame(errors))
    claims = pd.concat(study.run(from_the_prior, [(seed, 1000) for seed in range(runs)]))
    study.table("calibration", claims.groupby(level=0).apply(calibration))


if __name__ == "__main__":
    main()

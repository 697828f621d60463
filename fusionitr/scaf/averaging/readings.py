"""The averaging model's answer: a rule, a tree and groups, each read from one posterior."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.table import Table
from fusionitr.losses import LeastSquares
from fusionitr.penalties import PairwiseFusion
from fusionitr.scaf.averaging.chain import Posterior
from fusionitr.scaf.averaging.pilot import Pilot
from fusionitr.scaf.averaging.prior import one_cluster
from fusionitr.scaf.fit import Belief, Fit, Hierarchy, together
from fusionitr.scaf.settings import Settings
from fusionitr.solvers import lambda_grid, solve_path

LOOSE = 1 / 3
"""Arms that share a centre are no group if deviations make up more than this of all differences."""
FALSE_MERGE = 0.2
"""The cost of putting two unlike arms in one group. Parting two like ones costs 1 less this."""
NEGLIGIBLE = 0.05
"""Tied arms differ by less than this share of the typical difference, and one standard error."""
CAUTION = 0.1
"""Of tied arms, the best is given once each is marked down by this many of its standard errors."""
UNUSED, SURE = 0.002, 0.9
"""The share of the effects' variance that the rule gives up, so as to need fewer covariates, and
the probability above which a modifier is kept however small it is."""
SWEEPS = 2_000
_TREE_COLUMNS = 12


def average(pilot: Pilot, settings: Settings, rng: np.random.Generator) -> Fit:
    """Sample the posterior and read it. The chain doubles until its quarters agree on the cut."""
    table, chain, (data, prior) = pilot.table, pilot.chain, pilot.problem()
    sweeps = min(SWEEPS, chain.affordable)
    chain.run(data, prior, sweeps // 10, rng)
    posterior = chain.run(data, prior, sweeps, rng)
    while True:
        partitions, fitted = groups_by_sweep(posterior, pilot.by_slopes), pilot.fitted(posterior)
        hierarchy = _hierarchy(pilot, posterior, fitted, settings)
        cuts = {_least(_expected_losses(hierarchy, part)) for part in np.array_split(partitions, 4)}
        if len(cuts) == 1 or 2 * len(partitions) > chain.affordable:
            break
        posterior = posterior.joined(chain.run(data, prior, len(partitions), rng))

    modifies = (posterior.modifying @ table.membership.T > 0).mean(axis=0)
    belief = Belief(partitions, modifies, posterior.draws)
    scores = _expected_losses(hierarchy, partitions)
    tuning = pd.DataFrame(
        {"lam": hierarchy.tree.heights, "n_groups": hierarchy.counts, "score": scores}
    )
    count = settings.n_groups or hierarchy.counts[_least(scores)]
    hierarchy = hierarchy.with_cut(count)
    labels = hierarchy.cut(count)

    effect = _without_negligible_blocks(table, posterior)
    error = np.sqrt(posterior.noise * table.trial.n_arms / pilot.weight.sum())
    ties = labels if settings.n_groups else _ties(table, effect, labels, error)
    sizes = np.maximum(table.trial.arm_sizes, 1e-9)
    effect = _pooled(effect, ties, sizes, first=int(pilot.by_slopes))
    main = posterior.main + (posterior.effect - effect).mean(axis=1)
    sign = pilot.outcome.direction * (-1 if settings.smaller_is_better else 1)
    behind = _shortfalls(table, sign * posterior.effect, sign * effect, ties)
    doubt = error * np.sqrt(sizes.mean() / sizes)
    return Fit(
        table,
        main,
        effect,
        fitted,
        hierarchy,
        labels,
        hierarchy.solution_with(labels),
        tuning.assign(chosen=tuning["n_groups"] == count),
        "fixed number of groups" if settings.n_groups else "expected loss under the posterior",
        belief=belief,
        handicap=behind + CAUTION * doubt,
    )


def groups_by_sweep(posterior: Posterior, by_slopes: bool) -> Ints:
    """Each sweep's groups: one if no arms differ, and single arms if its clusters are loose."""
    within, total = posterior.spreads[:, :, int(by_slopes) :].sum(axis=2).T
    partitions = posterior.groups.copy()
    partitions[within > LOOSE * total] = np.arange(partitions.shape[1])
    partitions[total == 0] = 0
    return partitions


def _hierarchy(pilot: Pilot, posterior: Posterior, fitted: Floats, settings: Settings) -> Hierarchy:
    """The fusion path on the likeliest modifiers, with all else held at its posterior mean."""
    table, trial, first = pilot.table, pilot.table.trial, int(pilot.by_slopes)
    size = posterior.effect.var(axis=1) * table.moments[1].diagonal()
    ranked = 1 + np.argsort(-size[1:], kind="stable")
    likely = ranked[posterior.modifies[table.block[ranked]] > 0.5][:_TREE_COLUMNS]
    columns = np.union1d(likely, ranked[:1] if first and len(ranked) else [0]).astype(np.intp)
    X, effect = table.dense(columns=columns), posterior.effect[columns].T
    y = pilot.response - fitted + np.einsum("ik,ik->i", X, effect[trial.arm])
    labels = np.fromiter(trial.treatments, dtype=object)[trial.arm]
    X = pd.DataFrame(X, columns=[table.names[j] for j in columns], copy=False)
    loss = LeastSquares(X, y, labels, sample_weight=pilot.weight, treatments=trial.treatments)

    grouped = posterior.effect * (np.arange(len(table.block)) >= first)[:, None]
    distance = table.distances(grouped)
    distance /= distance.max() or 1.0
    penalty = PairwiseFusion(1 / np.maximum(distance, 1 / settings.cap) ** 2)
    lams = lambda_grid(loss, penalty, settings.n_lams, solver=settings.solver)
    return Hierarchy(solve_path(loss, penalty, lams, settings.solver))


def _expected_losses(hierarchy: Hierarchy, partitions: Ints) -> Floats:
    """For each cut of the tree, the expected cost of a pair of arms (Binder's loss).

    A split costs more if all arms are alike, by the prior odds against that. It then takes evidence
    to part any arms, and not just the prior's doubt.
    """
    chances, arms = together(partitions), partitions.shape[1]
    alike = np.mean((partitions == partitions[:, :1]).all(axis=1))
    further = alike * (1 / one_cluster(arms) - 2)
    merging, parting = FALSE_MERGE * (1 - chances), (1 - FALSE_MERGE) * (chances + further)
    costs = [np.where(cut[:, None] == cut, merging, parting).sum() for cut in hierarchy.tree.levels]
    return np.array(costs) / (arms * (arms - 1))


def _least(losses: Floats) -> int:
    """The coarsest cut with the least loss."""
    return len(losses) - 1 - int(losses.round(9)[::-1].argmin())


def _without_negligible_blocks(table: Table, posterior: Posterior) -> Floats:
    """The posterior mean, with the least of the doubtful modifiers held at their means."""
    effect = posterior.effect
    spread, whole = table.spread(effect, table.by_block), np.mean(table.distances(effect) ** 2) / 2
    doubtful = np.flatnonzero(posterior.modifies <= SURE)
    order = doubtful[np.argsort(spread[doubtful], kind="stable")]
    unused = order[np.cumsum(spread[order]) <= UNUSED * whole]
    dropped = np.isin(table.block, unused) & (table.block > 0)
    kept = np.where(dropped[:, None], 0.0, effect)
    kept[0] += table.moments[0][dropped] @ (effect - effect.mean(axis=1, keepdims=True))[dropped]
    return kept


def _ties(table: Table, effect: Floats, labels: Ints, error: float) -> Ints:
    """Sets of arms within a group whose effects all differ negligibly."""
    distance = table.distances(effect)
    tolerance = min(NEGLIGIBLE * np.sqrt(np.mean(distance**2)), error)
    distance[labels[:, None] != labels] += tolerance + 1
    merges = linkage(squareform(distance, checks=False), "complete")
    return np.asarray(fcluster(merges, tolerance, "distance") - 1)


def _shortfalls(table: Table, own: Floats, pooled: Floats, ties: Ints) -> Floats:
    """How far each arm is behind the best that it is tied with, over the patients who get them.

    An arm that may belong to another group is a little behind for them all. It would be given for
    its size alone, and cost each of them much if it does belong there.
    """
    rows = table.sample(2_000)
    X, tied = table.matrix[rows], ties[:, None] == ties
    given = tied[(X @ pooled).argmax(axis=1)] * table.trial.weight[rows, None]
    value = (given * (X @ own)).sum(axis=0) / np.maximum(given.sum(axis=0), 1e-300)
    return np.asarray(np.where(tied, value, -np.inf).max(axis=1) - value)


def _pooled(effect: Floats, ties: Ints, sizes: Floats, first: int) -> Floats:
    """Tied arms get the mean of their coefficients, from the column ``first`` on."""
    member = (ties[:, None] == np.arange(ties.max() + 1)) * sizes[:, None]
    pooled = (effect @ (member / member.sum(axis=0)))[:, ties]
    pooled[:first] = effect[:first]
    return pooled

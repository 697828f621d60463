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
from fusionitr.scaf.fit import Belief, Fit, Hierarchy
from fusionitr.scaf.settings import Settings
from fusionitr.solvers import lambda_grid, solve_path

LOOSE = 1 / 3
"""Arms that share a centre are no group if deviations make up more than this of all differences."""
FALSE_MERGE = 0.3
"""The cost of putting two unlike arms in one group. Parting two like ones costs 1 less this."""
NEGLIGIBLE = 0.1
"""Tied arms differ by less than this share of the typical difference, and one standard error."""
UNUSED = 0.002
"""The share of the effects' variance that the rule gives up, so as to need fewer covariates."""
SWEEPS = 1_000
_DOUBT = 2.5  # over the root of the sweeps, some three Monte Carlo errors of a probability
_TREE_COLUMNS = 12


def average(pilot: Pilot, settings: Settings, rng: np.random.Generator) -> Fit:
    """Sample the posterior, and read it."""
    table, (posterior, belief) = pilot.table, _sample(pilot, rng)
    fitted = pilot.fitted(posterior)

    hierarchy = _hierarchy(pilot, posterior, fitted, settings)
    tuning = _expected_losses(hierarchy, belief.together)
    count = settings.n_groups or tuning["n_groups"][tuning["score"].round(9)[::-1].idxmin()]
    hierarchy = hierarchy.with_cut(count)
    labels = hierarchy.cut(count)

    effect = _without_negligible_blocks(table, posterior)
    error = np.sqrt(posterior.noise * table.trial.n_arms / pilot.weight.sum())
    ties = labels if settings.n_groups else _ties(table, effect, labels, error)
    effect = _pooled(effect, ties, table.trial.arm_sizes, first=int(pilot.by_slopes))
    main = posterior.main + (posterior.effect - effect).mean(axis=1)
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
    )


def _sample(pilot: Pilot, rng: np.random.Generator) -> tuple[Posterior, Belief]:
    """Run the chain, and then for longer if Monte Carlo error could change the groups."""
    chain, (data, prior) = pilot.chain, pilot.problem()

    def run(sweeps: float) -> tuple[Posterior, Belief]:
        posterior = chain.run(data, prior, int(min(sweeps, chain.affordable)), rng)
        modifies = (posterior.modifying @ pilot.table.membership.T > 0).mean(axis=0)
        partitions = groups_by_sweep(posterior, pilot.by_slopes)
        return posterior, Belief(partitions, modifies, posterior.draws)

    chain.run(data, prior, min(SWEEPS, chain.affordable) // 10, rng)
    posterior, belief = run(SWEEPS)
    # How near the closest call is, among the merges of the arms by their mean probabilities.
    merges = 1 - linkage(squareform(1 - belief.together, checks=False), "average")[:, 2]
    needed = (_DOUBT / max(abs(merges - FALSE_MERGE).min(), 1e-3)) ** 2
    return run(needed) if min(needed, chain.affordable) > 2 * SWEEPS else (posterior, belief)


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


def _expected_losses(hierarchy: Hierarchy, together: Floats) -> pd.DataFrame:
    """For each cut of the tree, the expected cost of a pair of arms (Binder's loss)."""
    tree, pairs = hierarchy.tree, len(together) * (len(together) - 1)
    merging, parting = FALSE_MERGE * (1 - together), (1 - FALSE_MERGE) * together
    costs = [np.where(cut[:, None] == cut, merging, parting).sum() / pairs for cut in tree.levels]
    return pd.DataFrame({"lam": tree.heights, "n_groups": hierarchy.counts, "score": costs})


def _without_negligible_blocks(table: Table, posterior: Posterior) -> Floats:
    """The posterior mean, with the least of the unlikely modifiers held at their means."""
    effect = posterior.effect
    spread, whole = table.spread(effect, table.by_block), np.mean(table.distances(effect) ** 2) / 2
    unlikely = np.flatnonzero(posterior.modifies <= 0.5)
    order = unlikely[np.argsort(spread[unlikely], kind="stable")]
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


def _pooled(effect: Floats, ties: Ints, sizes: Floats, first: int) -> Floats:
    """Tied arms get the mean of their coefficients, from the column ``first`` on."""
    member = (ties[:, None] == np.arange(ties.max() + 1)) * np.maximum(sizes, 1e-9)[:, None]
    pooled = (effect @ (member / member.sum(axis=0)))[:, ties]
    pooled[:first] = effect[:first]
    return pooled

"""What either method finds, and the rule that follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.regions import Region
from fusionitr.inputs.table import Table
from fusionitr.rule import Rule
from fusionitr.scaf.outcome import Outcome
from fusionitr.solvers import Path, Solution
from fusionitr.tree import ClusterTree, cluster_tree, refine_path

_MOST_DRAWN, _LEAST_DRAWS = 400_000, 40  # numbers, and draws, that a rule keeps


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A path on a grid of lambdas, the same refined between its merges, and the tree of that."""

    grid: Path
    resolution: float | None = 0.02

    @cached_property
    def path(self) -> Path:
        return self.grid if self.resolution is None else refine_path(self.grid, self.resolution)

    @cached_property
    def tree(self) -> ClusterTree:
        return cluster_tree(self.path)

    @property
    def counts(self) -> list[int]:
        return list(self.tree.levels.max(axis=1) + 1)

    def with_cut(self, n_groups: int) -> "Hierarchy":
        """This hierarchy, refined further if its merges skip this number of groups."""
        finer = self if n_groups in self.counts else Hierarchy(self.path, 1e-6)
        if n_groups not in finer.counts:
            counts = sorted(map(int, finer.counts))
            raise InputError(f"No cut of the tree has {n_groups} groups; they have {counts}.")
        return finer

    def cut(self, n_groups: int) -> Ints:
        return self.tree.levels[self.counts.index(n_groups)]

    def cut_at(self, lam: float) -> Ints:
        return self.tree.levels[np.searchsorted(self.tree.heights, lam, side="right") - 1]

    def solution_with(self, labels: Ints) -> Solution:
        """A solution from the middle of the stretch of lambdas that has this cut."""
        stretch = [s for s in self.path if np.array_equal(self.cut_at(s.lam), labels)]
        found = [s for s in stretch if np.array_equal(s.labels, labels)] or stretch
        return found[len(found) // 2] if found else min(self.path, key=lambda s: s.lam)


def together(partitions: Ints) -> Floats:
    """For each pair of arms, the share of these partitions that put them in one group."""
    by_arm = np.ascontiguousarray(partitions.T, dtype=np.int16)
    return np.array([(by_arm == own).mean(axis=1) for own in by_arm])


@dataclass(frozen=True, eq=False)
class Belief:
    """What the averaging model adds to a fit: its posterior's spread."""

    partitions: Ints  # (sweeps, M)
    modifies: Floats  # for each covariate, the probability that it does
    draws: Floats  # (draws, q, M) of the main effect plus each arm's

    @cached_property
    def together(self) -> Floats:
        """(M, M): the probability that two arms share a group."""
        return together(self.partitions)

    def support(self, tree: ClusterTree) -> list[float]:
        """For each merge of the tree, the probability that all its arms share a group."""
        group = list(self.partitions.T)  # each node's in each sweep; -1 if its arms are apart
        for node in range(len(group), len(tree.graph)):
            first, *others = (group[part] for part in tree.graph[node])
            group.append(np.where((first == np.array(others)).all(axis=0), first, -1))
        return [float(np.mean(own >= 0)) for own in group[len(tree.treatments) :]]


@dataclass(frozen=True, eq=False)
class Fit:
    """A row of arm ``a`` has the predictor ``table.matrix[i] @ (main + effect[:, a])``.

    ``fitted`` also has the subjects' effects, and ``learned`` times a regressor's prediction.
    Of tied arms, that with the least ``handicap`` is given, and then the largest.
    """

    table: Table
    main: Floats
    effect: Floats
    fitted: Floats
    hierarchy: Hierarchy
    labels: Ints
    solution: Solution
    tuning: pd.DataFrame
    criterion: str
    learned: float = 1.0
    belief: Belief | None = None
    handicap: Floats | float = 0.0

    @property
    def importance(self) -> Floats:
        """For each covariate, the standard deviation of the effects along it."""
        table = self.table
        return np.sqrt(table.spread(self.effect, table.membership @ table.by_block))

    def rule(self, outcome: Outcome, smaller_is_better: bool, regions: tuple[Region, ...]) -> Rule:
        """The fit in the data's units, with effects that sum to 0 over the arms."""
        table, trial = self.table, self.table.trial
        link, level = outcome.link(self.fitted), self.effect.mean(axis=1)
        varies = np.ptp(self.effect, axis=1) > 1e-9
        change = table.change * (outcome.scale if link.kind == "identity" else 1.0)
        main = change @ (self.main + level)
        main[0] += outcome.centre if link.kind == "identity" else 0.0
        coef = (change @ ((self.effect - level[:, None]) * varies[:, None])).T + 0.0
        shares = trial.arm_sizes / trial.weight.sum()
        handicap = np.broadcast_to(self.handicap, trial.n_arms).round(9)
        priority = np.lexsort((np.argsort(table.arms), handicap)).argsort()
        parts = (trial.treatments, coef, self.labels, shares, priority, smaller_is_better)
        rule = Rule(trial.encoder, *parts, table.terms, link, main, regions=regions)

        columns = trial.encoder.columns
        for name in set(rule.modifiers) - set(trial.encoder.levels):
            values = trial.X[:, columns.index(name)]
            rule.ranges[name] = (float(values.min()), float(values.max()))
        if self.belief is None:
            return rule
        varies[0], every = True, self.belief.draws
        count = max(_MOST_DRAWN // (rule.varying.sum() * trial.n_arms), _LEAST_DRAWS)
        draws = every[:: -(-len(every) // count)] - (self.main[:, None] + self.effect)
        draws[:, 0] += (
            table.moments[0][~varies] @ draws[:, ~varies]
        )  # these are held at their means
        taken = change[:, varies].toarray()[rule.varying]
        return replace(rule, draws=(taken @ draws[:, varies]).transpose(0, 2, 1).copy())

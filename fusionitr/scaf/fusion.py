"""Step 4 of Algorithm 1: the fusion path on a pilot's modifiers, and its tree."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.trial import Trial
from fusionitr.penalties import Concave, Log, PairwiseFusion
from fusionitr.scaf.pilot import Pilot
from fusionitr.scaf.ridge import Fit, Moments
from fusionitr.scaf.settings import Settings
from fusionitr.solvers import Path, Solution, lambda_grid, solve_path
from fusionitr.tree import ClusterTree, cluster_tree, refine_path

_MOST_WEIGHT = 5.0  # for the rows of a thin arm, where arms are given equal weight


@dataclass(frozen=True, eq=False)
class Fusion:
    """A path on a grid of lambdas. It is refined between merges only if its tree is needed."""

    pilot: Pilot
    grid: Path

    @cached_property
    def path(self) -> Path:
        return refine_path(self.grid)

    @cached_property
    def tree(self) -> ClusterTree:
        return cluster_tree(self.path)

    def fit_of(self, solution: Solution) -> Fit:
        offset = self.pilot.moments.offset
        main = solution.shared_coef if offset is None else offset
        return Fit(solution.labels, self.pilot.x, solution.fused_coef, main)

    def cut_at(self, lam: float) -> Ints:
        return self.tree.levels[np.searchsorted(self.tree.heights, lam, side="right") - 1]

    def lasts(self, solution: Solution) -> bool:
        """Whether none of this solution's groups splits further along the path."""
        return np.array_equal(solution.labels, self.cut_at(solution.lam))

    def partitions(self) -> list[Ints]:
        """The cuts of the tree that are the groups of some solution, and the singletons."""
        return [self.tree.levels[0], *(s.labels for s in self._lasting)]

    def holds(self, labels: Ints) -> bool:
        return any(np.array_equal(labels, other) for other in self.partitions())

    def solution_with(self, labels: Ints) -> Solution:
        """A solution from the middle of the stretch with one of :meth:`partitions`."""
        found = [s for s in self._lasting if np.array_equal(s.labels, labels)]
        return found[len(found) // 2] if found else self.path.task(np.zeros(1))[0]

    @cached_property
    def _lasting(self) -> list[Solution]:
        return [solution for solution in self.path if self.lasts(solution)]


def fuse(
    pilot: Pilot,
    trial: Trial,
    settings: Settings,
    lams: Floats | None = None,
    first: Floats | None = None,
) -> Fusion:
    """Solve the path, with adaptive weights from ``first``, by default the pilot's estimate."""
    first = pilot.coef if first is None else first
    moments, columns = pilot.moments, pilot.design.names(trial, pilot.x)
    penalty = (settings.penalty or PairwiseFusion()).bind(trial.treatments, columns)
    if settings.adaptive == "iterated" and penalty.defines("sizes"):
        penalty = Log(penalty, settings.cap)
    elif settings.adaptive:
        penalty = penalty.adapted(first, settings.cap)
        if not (penalty.defines("sizes") or isinstance(penalty, Concave)):
            moments = _with_equal_arms(moments)
    loss = moments.loss(pilot.x, trial.treatments, columns)
    if lams is None:
        lams = lambda_grid(loss, penalty, settings.n_lams, solver=settings.solver, start=first)
        lams = lams if settings.lam is None else np.union1d(lams, [settings.lam])[::-1]
    return Fusion(pilot, solve_path(loss, penalty, lams, settings.solver, start=first))


def _with_equal_arms(moments: Moments) -> Moments:
    """Every arm with the same total weight, for a penalty that cannot take adaptive weights.

    It pulls all arms alike, so small arms would reach the middle first and meet there, whatever
    their groups.
    """
    sizes = moments.sums[:, 0, 0]
    weights = 1 / np.maximum(sizes / sizes.mean(), 1 / _MOST_WEIGHT)
    return replace(moments, sums=moments.sums * weights[:, None, None])

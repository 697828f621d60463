"""The fusion graph at one lambda, and the tree across lambdas."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.solvers.solution import Solution, name_groups, number_groups


def fusion_graph(solution: Solution) -> nx.Graph:
    """The graph that joins arms whose rows are fused. Its connected components are the groups."""
    graph = nx.from_numpy_array(np.triu(solution.fused, 1), edge_attr=None)
    graph.graph["lam"] = solution.lam
    return nx.relabel_nodes(graph, dict(enumerate(solution.treatments)))


class Split(NamedTuple):
    """Arms that are one group at ``together_at`` and these ``parts`` at the larger ``apart_at``."""

    together_at: float
    apart_at: float
    parts: list[list[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class ClusterTree:
    """The arms' merges as lambda grows. Build it with :func:`cluster_tree`.

    Attributes
    ----------
    treatments : list
    heights : (levels,) array
        0, for the level of singletons, and then each lambda at which arms merge.
    levels : (levels, M) array
        Each arm's group number at each height.
    splits : list of Split
        Where the path parted arms that it had fused. The tree leaves such early fusions out.
    """

    treatments: list[Any]
    heights: Floats
    levels: Ints
    splits: list[Split]

    @property
    def is_forest(self) -> bool:
        """Whether some arms never merge on this path."""
        return bool(self.levels[-1].any())

    def cuts(self) -> list[tuple[float, Ints]]:
        """Each level's height and group numbers, from the singletons up."""
        return list(zip(self.heights.tolist(), self.levels, strict=True))

    def cut(self, lam: float | None = None, n_groups: int | None = None) -> list[list[Any]]:
        """The groups at a lambda, or at the level that has ``n_groups`` groups."""
        if lam is not None and n_groups is None:
            if not lam >= 0:
                raise InputError(f"lam must not be negative, but is {lam}.")
            level = int(np.searchsorted(self.heights, lam, side="right")) - 1
        elif n_groups is not None and lam is None:
            counts = (self.levels.max(axis=1) + 1).tolist()
            if n_groups not in counts:
                raise InputError(
                    f"No cut of this tree has {n_groups} groups; the possible numbers are {counts}."
                )
            level = counts.index(n_groups)
        else:
            raise InputError("Give either lam or n_groups.")
        return name_groups(self.levels[level], self.treatments)

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The tree, with edges from each group to its parts, of which there may be several.

        Node ``a < M`` is the ``a``-th arm, and merges follow in order. Each node has the
        attributes ``lam``, its height, and ``members``, its arms' labels.
        """
        graph = nx.DiGraph()
        graph.add_nodes_from(
            (a, {"lam": 0.0, "members": [t]}) for a, t in enumerate(self.treatments)
        )
        top = np.arange(len(self.treatments))
        for (_, below), (lam, labels) in pairwise(self.cuts()):
            for group in _merged(below, labels):
                arms, node = np.flatnonzero(labels == group), len(graph)
                graph.add_node(node, lam=lam, members=[self.treatments[a] for a in arms])
                graph.add_edges_from((node, part) for part in dict.fromkeys(top[arms].tolist()))
                top[arms] = node
        return graph

    @cached_property
    def linkage(self) -> Floats:
        """The tree in the format of :mod:`scipy.cluster.hierarchy`, which joins two at a time.

        A simultaneous merge becomes several at one height. SciPy has no forests, so the trees of
        a forest are joined at twice the highest merge, or at 1 if there is none.
        """
        graph, arms = self.graph, len(self.treatments)
        merges = [(node, graph.nodes[node]["lam"], list(graph[node])) for node in graph][arms:]
        roots = [node for node, parents in graph.in_degree if not parents]
        cluster = {a: (a, 1) for a in range(arms)}
        rows: list[tuple[float, ...]] = []
        for node, lam, parts in [*merges, (-1, 2 * self.heights[-1] or 1.0, roots)]:
            joined, size = cluster[parts[0]]
            for other, other_size in (cluster[part] for part in parts[1:]):
                size += other_size
                rows.append((min(joined, other), max(joined, other), lam, size))
                joined = arms + len(rows) - 1
            cluster[node] = (joined, size)
        return np.array(rows, dtype=float)

    @property
    def merges(self) -> pd.DataFrame:
        """One row for each merge: its lambda, and the groups that it joins."""
        nodes = self.graph.nodes
        rows = [
            (nodes[node]["lam"], [nodes[part]["members"] for part in parts])
            for node, parts in self.graph.adjacency()
            if parts
        ]
        return pd.DataFrame(rows, columns=["lam", "joins"])

    def __repr__(self) -> str:
        roots = f", {self.levels[-1].max() + 1} roots" if self.is_forest else ""
        counts = f"{len(self.treatments)} arms, {len(self.heights)} levels{roots}"
        return f"ClusterTree({counts}, {len(self.splits)} splits)"

    def _repr_html_(self) -> str:
        return f"<p>{self!r}</p>{self.merges.to_html(index=False, float_format='{:.4g}'.format)}"


def cluster_tree(path: Iterable[Solution]) -> ClusterTree:
    """The tree of a path. Two arms merge at the smallest lambda from which they stay fused.

    Heights are lambdas of the path; :func:`refine_path` adds those that tell merges apart.

    Examples
    --------
    >>> from fusionitr import LeastSquares, solve_path
    >>> from fusionitr.penalties import PairwiseFusion
    >>> loss = LeastSquares(np.ones((3, 1)), [0.0, 1.0, 9.0], treatment=["a", "b", "c"])
    >>> cluster_tree(solve_path(loss, PairwiseFusion())).cut(n_groups=2)
    [['a', 'b'], ['c']]
    """
    if isinstance(path, Solution) or not (solutions := sorted(path, key=lambda s: s.lam)):
        raise InputError("A tree needs a path of solutions, as solve_path returns.")
    treatments = solutions[0].treatments
    if any(solution.treatments != treatments for solution in solutions):
        raise InputError("The solutions of one tree must have the same arms.")
    heights, levels = [0.0], [np.arange(len(treatments))]
    for solution, labels in zip(solutions, lasting_groups(solutions), strict=True):
        if labels.max() < levels[-1].max():
            heights.append(solution.lam)
            levels.append(labels)
    splits = [split for pair in pairwise(solutions) for split in _splits(*pair)]
    return ClusterTree(treatments, np.array(heights), np.array(levels), splits)


def lasting_groups(solutions: Sequence[Solution]) -> list[Ints]:
    """For solutions of rising lambda, the groups that hold from each one to the last."""
    levels = [solutions[-1].labels]
    for solution in solutions[-2::-1]:
        levels.append(number_groups((levels[-1] * len(levels[-1]) + solution.labels).tolist()))
    return levels[::-1]


def _merged(parts: Ints, groups: Ints) -> list[int]:
    """The groups that meet more than one part."""
    pairs = set(zip(groups.tolist(), parts.tolist(), strict=True))
    return np.flatnonzero(np.bincount([group for group, _ in pairs]) > 1).tolist()


def _splits(low: Solution, high: Solution) -> Iterable[Split]:
    for group in _merged(high.labels, low.labels):
        arms = np.flatnonzero(low.labels == group)
        parts = name_groups(high.labels[arms], [low.treatments[a] for a in arms])
        yield Split(low.lam, high.lam, parts)

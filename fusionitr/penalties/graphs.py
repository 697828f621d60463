"""Fusion along a graph of prior knowledge, and some common graphs."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from itertools import combinations, pairwise
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from fusionitr.errors import InputError
from fusionitr.inputs.limits import check_size
from fusionitr.inputs.matrix import as_matrix
from fusionitr.penalties.fusion import PairwiseFusion


class GraphFusion(PairwiseFusion):
    """``P(B) = sum over edges (l, t) of weight * |B[l] - B[t]|_1``.

    Only arms that the graph connects can fuse. For another norm, give :func:`graph_weights` to
    ``L2Fusion``, ``LinfFusion`` or ``RidgeFusion``.

    Parameters
    ----------
    graph : networkx graph
        Its nodes are the arms' labels, and every arm must be one. Nodes that are not arms are left
        out with their edges. An edge's ``weight`` is 1 unless it says otherwise.

    Examples
    --------
    >>> penalty = GraphFusion(dose_ladder(["low", "medium", "high"]))
    >>> penalty.bind(["high", "low", "medium"], ["x"]).value(np.array([[5.0], [1.0], [2.0]]))
    4.0
    """

    def __init__(self, graph: nx.Graph) -> None:
        super().__init__(graph_weights(graph))
        self.graph = graph

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        nodes = set(self.labels or ())
        if missing := [arm for arm in treatments if arm not in nodes]:
            raise InputError(
                f"The graph has no nodes for the arms {missing}; its nodes are {self.labels}. "
                "Give an arm that has no neighbours a node with graph.add_node(arm)."
            )
        return super().bind(treatments, columns)


def graph_weights(graph: nx.Graph) -> pd.DataFrame:
    """A graph's edge weights as the labelled table that every pairwise penalty takes.

    Directions are ignored, and several edges between two arms add up.
    """
    if not isinstance(graph, nx.Graph):
        raise InputError(f"graph must be a networkx graph, not {type(graph).__name__}.")
    check_size(arms=len(graph))
    try:
        weights = nx.to_numpy_array(graph)
    except (TypeError, ValueError) as error:
        raise InputError(f"The graph's edge weights must be numbers: {error}") from None
    labels = pd.Index(list(graph), dtype=object, tupleize_cols=False)
    return pd.DataFrame(weights + weights.T if graph.is_directed() else weights, labels, labels)


def class_graph(classes: Mapping[Any, Any] | pd.Series, between: float = 0.0) -> nx.Graph:
    """Join the arms of each drug class with weight 1, and all others with weight ``between``.

    ``classes`` maps each arm to its class; an arm whose class is missing is in a class of its own.

    >>> list(class_graph({"a": "statin", "b": "fibrate", "c": "statin"}).edges)
    [('a', 'c')]
    """
    if not 0 <= between < np.inf:
        raise InputError(f"between must be finite and not negative, not {between!r}.")
    graph = _nodes(classes.keys())
    for (first, own), (second, other) in combinations(classes.items(), 2):
        if not (pd.isna(own) or pd.isna(other)) and own == other:
            graph.add_edge(first, second, weight=1.0)
        elif between:
            graph.add_edge(first, second, weight=between)
    return graph


def dose_ladder(*ladders: Iterable[Any]) -> nx.Graph:
    """Join each dose to the next. Give each drug's arms in order; they may share a placebo.

    >>> list(dose_ladder(["placebo", "a 10", "a 20"], ["placebo", "b 5"]).edges)
    [('placebo', 'a 10'), ('placebo', 'b 5'), ('a 10', 'a 20')]
    """
    graph = nx.Graph()
    for ladder in ladders:
        if isinstance(ladder, str | Set | Mapping) or not np.iterable(ladder):
            raise InputError(f"A ladder is a list of arms in order of dose, not {ladder!r}.")
        graph.update(arms := _nodes(ladder))
        graph.add_edges_from(pairwise(arms))
    return graph


def combination_graph(
    arms: Iterable[str] | Mapping[Any, Collection[Any]], separator: str = "+"
) -> nx.Graph:
    """Join arms that share a component, weighted by the share of their components that is common.

    ``arms`` maps each arm to its components, or lists labels that are split at ``separator``.

    >>> list(combination_graph(["a", "a + b", "c"]).edges(data="weight"))
    [('a', 'a + b', 0.5)]
    """
    if not isinstance(arms, Mapping):
        arms = {arm: str(arm) for arm in arms}
    parts = {
        arm: {name.strip() for name in given.split(separator)} - {""}
        if isinstance(given, str)
        else set(given)
        for arm, given in arms.items()
    }
    graph = _nodes(parts)
    for (first, own), (second, other) in combinations(parts.items(), 2):
        if own & other:
            graph.add_edge(first, second, weight=len(own & other) / len(own | other))
    return graph


def neighbour_graph(features: pd.DataFrame, k: int = 3) -> nx.Graph:
    """Join each arm to its ``k`` nearest, and to any that tie with the last of them.

    ``features`` has one row for each arm, with its label as the index. Distances are Euclidean, so
    put the columns on one scale.

    >>> list(neighbour_graph(pd.DataFrame({"dose": [1, 2, 8, 9]}, list("abcd")), k=1).edges)
    [('a', 'b'), ('c', 'd')]
    """
    if not isinstance(features, pd.DataFrame):
        raise InputError("features must be a table whose index holds the arms' labels.")
    if not (isinstance(k, int | np.integer) and 1 <= k < len(features)):
        raise InputError(f"k must be a whole number from 1 to {len(features) - 1}, not {k!r}.")
    graph, (points, _) = _nodes(features.index), as_matrix(features, "features")
    if not np.isfinite(points).all():
        raise InputError("features has missing or infinite values.")
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    reach = np.sort(distances, axis=1)[:, k - 1 : k] * (1 + 1e-12)
    arms = list(graph)
    graph.add_edges_from((arms[a], arms[b]) for a, b in np.argwhere(distances <= reach))
    return graph


def _nodes(arms: Iterable[Any]) -> nx.Graph:
    arms = list(arms)
    graph = nx.empty_graph(arms)
    check_size(arms=len(graph))
    if len(graph) < len(arms):
        twice = [arm for arm, count in Counter(arms).items() if count > 1]
        raise InputError(f"The arms {twice} are listed more than once.")
    return graph

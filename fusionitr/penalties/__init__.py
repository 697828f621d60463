"""Penalties on the (arms, columns) coefficient matrix."""

from fusionitr.penalties.base import Penalty, Scaled, Sum
from fusionitr.penalties.concave import MCP, SCAD, AnyPenalty, Concave, Log
from fusionitr.penalties.doses import Monotone, Trend
from fusionitr.penalties.factorial import Factorial
from fusionitr.penalties.fusion import PairwiseFusion
from fusionitr.penalties.graphs import (
    GraphFusion,
    class_graph,
    combination_graph,
    dose_ladder,
    graph_weights,
    neighbour_graph,
)
from fusionitr.penalties.group_lasso import GroupLasso
from fusionitr.penalties.nuclear import NuclearNorm
from fusionitr.penalties.ridge_fusion import RidgeFusion
from fusionitr.penalties.row_fusion import L2Fusion, LinfFusion
from fusionitr.penalties.sorted_l1 import SortedL1
from fusionitr.penalties.sparse_group_lasso import SparseGroupLasso
from fusionitr.penalties.terms import Terms

__all__ = [
    "MCP",
    "SCAD",
    "AnyPenalty",
    "Concave",
    "Factorial",
    "GraphFusion",
    "GroupLasso",
    "L2Fusion",
    "LinfFusion",
    "Log",
    "Monotone",
    "NuclearNorm",
    "PairwiseFusion",
    "Penalty",
    "RidgeFusion",
    "Scaled",
    "SortedL1",
    "SparseGroupLasso",
    "Sum",
    "Terms",
    "Trend",
    "class_graph",
    "combination_graph",
    "dose_ladder",
    "graph_weights",
    "neighbour_graph",
]

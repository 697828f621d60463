"""Penalties on the (arms, columns) coefficient matrix."""

from fusionitr.penalties.base import Penalty, Scaled, Sum
from fusionitr.penalties.concave import MCP, SCAD, AnyPenalty, Concave, Log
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
from fusionitr.penalties.ridge_fusion import RidgeFusion
from fusionitr.penalties.row_fusion import L2Fusion, LinfFusion
from fusionitr.penalties.sparse_group_lasso import SparseGroupLasso
from fusionitr.penalties.terms import Terms

__all__ = [
    "MCP",
    "SCAD",
    "AnyPenalty",
    "Concave",
    "GraphFusion",
    "GroupLasso",
    "L2Fusion",
    "LinfFusion",
    "Log",
    "PairwiseFusion",
    "Penalty",
    "RidgeFusion",
    "Scaled",
    "SparseGroupLasso",
    "Sum",
    "Terms",
    "class_graph",
    "combination_graph",
    "dose_ladder",
    "graph_weights",
    "neighbour_graph",
]

"""Penalties on the (arms, columns) coefficient matrix."""

from fusionitr.penalties.base import Penalty
from fusionitr.penalties.concave import MCP, SCAD, Concave, Log
from fusionitr.penalties.fusion import PairwiseFusion
from fusionitr.penalties.group_lasso import GroupLasso

__all__ = ["MCP", "SCAD", "Concave", "GroupLasso", "Log", "PairwiseFusion", "Penalty"]

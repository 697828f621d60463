"""The estimator. Read ``pipeline`` first: it prepares the rows, then calls one of two methods."""

from fusionitr.scaf.estimator import SCAF
from fusionitr.scaf.stability import group_stability
from fusionitr.scaf.summary import Summary

__all__ = ["SCAF", "Summary", "group_stability"]

"""The estimator. Read ``pipeline`` first: it calls the other modules in the method's order."""

from fusionitr.scaf.estimator import SCAF
from fusionitr.scaf.stability import group_stability
from fusionitr.scaf.summary import Summary

__all__ = ["SCAF", "Summary", "group_stability"]

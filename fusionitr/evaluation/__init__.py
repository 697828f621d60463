"""How good a rule is, and the methods to compare it with."""

from fusionitr.evaluation.results import Estimate, Evaluation
from fusionitr.evaluation.value import cross_fitted_value, rule_value

__all__ = ["Estimate", "Evaluation", "cross_fitted_value", "rule_value"]

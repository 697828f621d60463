"""How good a rule is, and the methods to compare it with."""

from fusionitr.evaluation.baselines.angles import AngleBasedRule
from fusionitr.evaluation.baselines.forest import RandomForestRule
from fusionitr.evaluation.baselines.lasso import LassoRule
from fusionitr.evaluation.baselines.ridge import RidgeRule
from fusionitr.evaluation.results import Estimate, Evaluation
from fusionitr.evaluation.value import cross_fitted_value, rule_value

__all__ = [
    "AngleBasedRule",
    "Estimate",
    "Evaluation",
    "LassoRule",
    "RandomForestRule",
    "RidgeRule",
    "cross_fitted_value",
    "rule_value",
]

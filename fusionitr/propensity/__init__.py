"""Propensities, the weights that balance covariates across arms, and overlap."""

from fusionitr.propensity.balancing import balancing_weights
from fusionitr.propensity.estimation import (
    FLOOR,
    Propensities,
    estimate_propensity,
    fold_propensity,
)

__all__ = ["FLOOR", "Propensities", "balancing_weights", "estimate_propensity", "fold_propensity"]

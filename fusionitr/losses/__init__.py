"""Losses of the linear predictor, with one row of coefficients for each arm."""

from fusionitr.losses.least_squares import LeastSquares
from fusionitr.losses.moments import arm_moments

__all__ = ["LeastSquares", "arm_moments"]

"""Regimes: a rule for each of several decisions in a row."""

from fusionitr.regimes.regime import Regime
from fusionitr.regimes.rules import StagedRule
from fusionitr.regimes.value import RegimeEvaluation, regime_value

__all__ = ["Regime", "RegimeEvaluation", "StagedRule", "regime_value"]

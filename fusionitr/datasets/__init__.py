"""Simulated data whose truth is known."""

from fusionitr.datasets.scenarios import make_scenario, scenario
from fusionitr.datasets.worlds import Sample, Score, World

__all__ = ["Sample", "Score", "World", "make_scenario", "scenario"]

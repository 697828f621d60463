"""Simulated data whose truth is known."""

from fusionitr.datasets.recruitment import make_recruitment_problem
from fusionitr.datasets.scenarios import make_scenario, scenario
from fusionitr.datasets.worlds import Sample, Score, World

__all__ = ["Sample", "Score", "World", "make_recruitment_problem", "make_scenario", "scenario"]

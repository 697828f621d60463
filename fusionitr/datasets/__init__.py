"""Simulated data whose truth is known."""

from fusionitr.datasets.outcomes import Binary, Counts, Survival
from fusionitr.datasets.parts import Subjects, Term
from fusionitr.datasets.recruitment import make_recruitment_problem
from fusionitr.datasets.scenarios import make_scenario, scenario
from fusionitr.datasets.scores import Score
from fusionitr.datasets.two_stage import TwoStageSample, TwoStageWorld, make_two_stage
from fusionitr.datasets.worlds import Sample, World

__all__ = [
    "Binary",
    "Counts",
    "Sample",
    "Score",
    "Subjects",
    "Survival",
    "Term",
    "TwoStageSample",
    "TwoStageWorld",
    "World",
    "make_recruitment_problem",
    "make_scenario",
    "make_two_stage",
    "scenario",
]

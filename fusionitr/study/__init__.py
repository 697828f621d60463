"""Simulation studies: estimators by worlds by sizes, with Monte Carlo errors."""

from fusionitr.study.results import Study
from fusionitr.study.running import run_tasks
from fusionitr.study.simulation import simulation_study

__all__ = ["Study", "run_tasks", "simulation_study"]

"""Minimax recruitment: whom to recruit, so that every subpopulation gets a reliable answer."""

from fusionitr.allocation.assignment import Policy, favour_neediest
from fusionitr.allocation.oracle import Allocation, oracle_allocation, required_budget
from fusionitr.allocation.pilot import Pilot
from fusionitr.allocation.planner import Recruitment, next_recruits
from fusionitr.allocation.policies import (
    Areoa,
    MostFound,
    Optimistic,
    WorstError,
    gafs_max,
    random_arrival,
)
from fusionitr.allocation.simulated import SimulatedTrials
from fusionitr.allocation.simulation import simulate_trial
from fusionitr.allocation.state import TrialState

__all__ = [
    "Allocation",
    "Areoa",
    "MostFound",
    "Optimistic",
    "Pilot",
    "Policy",
    "Recruitment",
    "SimulatedTrials",
    "TrialState",
    "WorstError",
    "favour_neediest",
    "gafs_max",
    "next_recruits",
    "oracle_allocation",
    "random_arrival",
    "required_budget",
    "simulate_trial",
]

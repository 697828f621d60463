"""Check anyone's prox or solver against the reference."""

from fusionitr.checking.penalties import Failure, PenaltyCheck, check_penalty
from fusionitr.checking.problems import TRAITS, StandardProblem, standard_problem
from fusionitr.checking.solvers import SolverCheck, check_solver

__all__ = [
    "TRAITS",
    "Failure",
    "PenaltyCheck",
    "SolverCheck",
    "StandardProblem",
    "check_penalty",
    "check_solver",
    "standard_problem",
]

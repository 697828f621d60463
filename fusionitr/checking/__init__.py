"""Check anyone's prox or solver against the reference."""

from fusionitr.checking.problems import TRAITS, StandardProblem, standard_problem
from fusionitr.checking.solvers import SolverCheck, check_solver

__all__ = ["TRAITS", "SolverCheck", "StandardProblem", "check_solver", "standard_problem"]

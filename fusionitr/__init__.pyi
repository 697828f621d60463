from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import FusionitrError as FusionitrError
from .errors import InputError as InputError
from .errors import SolverError as SolverError

from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import FusionitrError as FusionitrError
from .errors import InputError as InputError
from .errors import SolverError as SolverError
from .files import load_rule as load_rule
from .files import read_table as read_table
from .files import save_rule as save_rule

"""The errors and the warning that the package raises."""


class FusionitrError(Exception):
    """Base of the package's errors. The message names the cause and is fit to show a user."""


class InputError(FusionitrError, ValueError):
    """The data, a file or an option cannot be used as given."""


class NoMinimumError(InputError):
    """The objective keeps falling as coefficients grow without bound, as under separation."""


class SolverError(FusionitrError, RuntimeError):
    """A solver returned no solution at all."""


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance; the result has ``converged=False``."""

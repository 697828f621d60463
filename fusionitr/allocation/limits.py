"""Size limits of the allocation tools, checked before memory is taken."""

from fusionitr.errors import InputError
from fusionitr.inputs.limits import check_size

MAX_SUBPOPULATIONS = 1_000
MAX_CELLS = 10_000
MAX_BUDGET = 10**12
MAX_BATCH = 10_000
MAX_BATCH_CELLS = 10_000_000
MAX_SIMULATED_PATIENTS = 1_000_000
MAX_RUN_CELLS = 20_000_000
MAX_SIMULATED_WORK = 10**12


def check_limit(size: float, limit: int, what: str) -> None:
    """Refuse a size above its limit."""
    if size > limit:
        raise InputError(f"That is {size:,.0f} {what}; the limit is {limit:,}.")


def check_cells(subpopulations: int, arms: int) -> None:
    """Refuse a trial with too many subpopulations, arms or cells."""
    check_limit(subpopulations, MAX_SUBPOPULATIONS, "subpopulations")
    check_size(arms=arms)
    check_limit(subpopulations * arms, MAX_CELLS, "cells (subpopulations times arms)")

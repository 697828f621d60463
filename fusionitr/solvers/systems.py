"""Sparse linear systems that may be singular."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from fusionitr.inputs.arrays import Floats

RIDGE = 1e-13


def semidefinite_solver(
    matrix: Any, low_rank: Floats, scales: Floats
) -> Callable[[Floats], Floats]:
    """A function that nearly solves ``(matrix - low_rank' low_rank) x = b``, for use in a loop.

    ``scales`` are the sizes of the diagonal, of which a tiny share is added to it. The low-rank
    part borders the matrix, which keeps it sparse.
    """
    unit = np.where(scales > 0, scales, np.inf) ** -0.5
    scaling, border = sparse.diags_array(unit), sparse.csr_array(low_rank * unit)
    inner = scaling @ matrix @ scaling + RIDGE * sparse.eye_array(len(unit))
    whole = sparse.block_array([[inner, border.T], [border, sparse.eye_array(len(low_rank))]])
    factor = splu(whole.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return lambda b: unit * factor.solve(np.append(unit * b, np.zeros(len(low_rank))))[: len(unit)]

"""Positive definite linear systems, inside compiled kernels."""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled


@compiled
def factorise(matrix: Floats) -> bool:
    """Overwrite the lower triangle with ``L``, where ``L L'`` is the matrix, which is read there.

    Returns whether it was positive definite. Past a few hundred rows LAPACK is the faster.
    """
    for i in range(len(matrix)):
        for j in range(i + 1):
            known = 0.0
            for k in range(j):
                known += matrix[i, k] * matrix[j, k]
            rest = matrix[i, j] - known
            matrix[i, j] = rest / matrix[j, j] if j < i else np.sqrt(rest)
        if not matrix[i, i] > 0:
            return False
    return True


@compiled
def solve_lower(factor: Floats, x: Floats) -> None:
    """Overwrite ``x`` with ``L^-1 x``. Leading zeros of ``x`` cost nothing."""
    first = 0
    while first < len(x) and x[first] == 0:
        first += 1
    for i in range(first, len(x)):
        known = 0.0
        for j in range(max(first, 0), i):  # an index known not to be negative lets this vectorise
            known += factor[i, j] * x[j]
        x[i] = (x[i] - known) / factor[i, i]


@compiled
def solve_upper(factor: Floats, x: Floats) -> None:
    """Overwrite ``x`` with ``L'^-1 x``."""
    for i in range(len(x) - 1, -1, -1):
        x[i] = solved = x[i] / factor[i, i]
        for j in range(i):
            x[j] -= solved * factor[i, j]


@compiled
def solve_factored(factor: Floats, x: Floats) -> None:
    """Overwrite ``x`` with ``(L L')^-1 x``.

    >>> matrix, x = np.array([[4.0, 2.0], [2.0, 2.0]]), np.array([8.0, 6.0])
    >>> factorise(matrix), solve_factored(matrix, x), x
    (True, None, array([1., 2.]))
    """
    solve_lower(factor, x)
    solve_upper(factor, x)

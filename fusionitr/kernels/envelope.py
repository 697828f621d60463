"""Sparse positive definite systems, stored from each row's first entry to its diagonal.

Cholesky's method fills nothing outside that envelope, so a good order of the unknowns makes a
ladder of doses a band, and unconnected unknowns separate blocks.
"""

from typing import Any, NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.projections import Index

PANEL = 4
"""Rows come in panels of this many, which begin in the same column."""


class Envelope(NamedTuple):
    """Entry ``(i, j)`` is ``entries[base[i] + j]``, for ``first[i] <= j <= i``."""

    first: Index
    base: Index
    entries: Floats


@compiled
def dense_envelope(n: int) -> Envelope:
    """A whole lower triangle of zeros, with ``n`` rows and any more that its last panel needs."""
    n += -n % PANEL
    base = np.empty(n, np.uint32)
    for i in range(n):
        base[i] = i * (i + 1) // 2
    return Envelope(np.zeros(n, np.uint32), base, np.zeros(n * (n + 1) // 2))


@compiled
def factorise_envelope(matrix: Envelope) -> None:
    """Overwrite the matrix with its Cholesky factor, whose diagonal is stored inverted.

    A pivot that rounding has swallowed is replaced, so the factor is that of a nearby matrix.
    """
    first, base, entries = matrix
    for top in range(0, len(first), PANEL):
        a, b, c, d = _rows(base, np.uint64(top))
        begin = np.uint64(first[top])
        for j in range(begin, np.uint64(top)):  # the four rows share each pass along row j
            row, for_a, for_b, for_c, for_d = base[j], 0.0, 0.0, 0.0, 0.0
            for k in range(max(begin, np.uint64(first[j])), j):
                for_a += entries[a + k] * entries[row + k]
                for_b += entries[b + k] * entries[row + k]
                for_c += entries[c + k] * entries[row + k]
                for_d += entries[d + k] * entries[row + k]
            inverse = entries[row + j]
            entries[a + j] = (entries[a + j] - for_a) * inverse
            entries[b + j] = (entries[b + j] - for_b) * inverse
            entries[c + j] = (entries[c + j] - for_c) * inverse
            entries[d + j] = (entries[d + j] - for_d) * inverse
        for j in range(np.uint64(top), np.uint64(top + PANEL)):
            row = base[j]
            for i in range(j, np.uint64(top + PANEL)):
                own, known = base[i], 0.0
                for k in range(begin, j):
                    known += entries[own + k] * entries[row + k]
                entry = entries[own + j]
                if i > j:
                    entries[own + j] = (entry - known) * entries[row + j]
                else:
                    entries[own + j] = 1 / np.sqrt(max(entry - known, 0.0) + 1e-14 * entry)


@compiled
def solve_forward(factor: Envelope, x: Floats) -> None:
    """Overwrite ``x`` with ``L^-1 x``, as far as the factor has rows."""
    first, base, entries = factor
    for panel in range(len(first) // PANEL):
        top = np.uint64(PANEL * panel)
        a, b, c, d = _rows(base, top)
        for_a = for_b = for_c = for_d = 0.0
        for j in range(np.uint64(first[top]), top):
            for_a += entries[a + j] * x[j]
            for_b += entries[b + j] * x[j]
            for_c += entries[c + j] * x[j]
            for_d += entries[d + j] * x[j]
        known = for_a, for_b, for_c, for_d
        for i in range(PANEL):
            row = top + np.uint64(i)
            rest = x[row] - known[i]
            for k in range(np.uint64(i)):
                rest -= entries[base[row] + top + k] * x[top + k]
            x[row] = rest * entries[base[row] + row]


@compiled
def solve_back(factor: Envelope, x: Floats) -> None:
    """Overwrite ``x`` with ``L'^-1 x``, as far as the factor has rows."""
    first, base, entries = factor
    for panel in range(len(first) // PANEL - 1, -1, -1):
        top = np.uint64(PANEL * panel)
        for i in range(PANEL - 1, -1, -1):
            row = top + np.uint64(i)
            x[row] = solved = x[row] * entries[base[row] + row]
            for k in range(np.uint64(i)):
                x[top + k] -= solved * entries[base[row] + top + k]
        a, b, c, d = _rows(base, top)
        of_a, of_b, of_c, of_d = _rows(x, top)
        for j in range(np.uint64(first[top]), top):
            upper = of_a * entries[a + j] + of_b * entries[b + j]
            x[j] -= upper + of_c * entries[c + j] + of_d * entries[d + j]


@compiled
def _rows(values: Any, top: Any) -> tuple[Any, Any, Any, Any]:
    """The values at a panel's four rows."""
    return (
        values[top],
        values[top + np.uint64(1)],
        values[top + np.uint64(2)],
        values[top + np.uint64(3)],
    )

"""Give unknowns that are equal to within the solver's error identical numbers."""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.newton_system import Sparse
from fusionitr.kernels.projections import Domain


@compiled
def snap(
    rows: Sparse, domain: Domain, tied: Ints, natural: Floats, mass: Floats, error: float, x: Floats
) -> None:
    """Make each of the ``tied`` rows exactly 0 if ``natural * row**2`` is within the ``error``.

    Each is a multiple of one unknown, or of a difference. The rows of a ball are made 0 together or
    not at all. Unknowns that are joined get their mean.
    """
    (start, column, value), n = rows, len(x)
    other = np.full(len(natural), -1)  # what each row's first unknown equals; n is the number 0
    for i in tied:
        e, is_pair = start[i], start[i + 1] - start[i] == 2
        difference = x[column[e]] - (x[column[e + 1]] if is_pair else 0.0)
        if natural[i] * (value[e] * difference) ** 2 <= error:
            other[i] = int(column[e + 1]) if is_pair else n
    for j in range(len(domain.first)):
        is_open = False
        for i in range(domain.first[j], domain.stop[j]):
            is_open |= other[i] < 0
        for i in range(domain.first[j], domain.stop[j] if is_open else domain.first[j]):
            other[i] = -1
    parent = np.arange(n + 1)
    for i in tied:
        if other[i] >= 0:
            p, q = _root(parent, int(column[start[i]])), _root(parent, other[i])
            parent[min(p, q)] = max(p, q)
    water, total = np.zeros(n + 1), np.zeros(n + 1)
    for p in range(n):
        parent[p] = root = _root(parent, p)
        water[root] += mass[p] * x[p]
        total[root] += mass[p]
    for p in range(n):
        x[p] = water[parent[p]] / total[parent[p]] if parent[p] < n else 0.0


@compiled
def _root(parent: Ints, p: int) -> int:
    while parent[p] != p:
        parent[p] = parent[parent[p]]
        p = parent[p]
    return p

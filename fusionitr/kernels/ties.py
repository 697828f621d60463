"""Give unknowns that are equal to within the solver's error identical numbers."""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.newton_system import Sparse


@compiled
def snap(rows: Sparse, tied: Ints, natural: Floats, mass: Floats, error: float, x: Floats) -> None:
    """Make each of the ``tied`` rows exactly 0 if ``natural * row**2`` is within the ``error``.

    Each is a multiple of one unknown, or of a difference. Unknowns that are joined get their mean.
    """
    start, column, value = rows
    n = len(x)
    parent = np.arange(n + 1)  # the last stands for the number 0
    for i in tied:
        e, is_pair = start[i], start[i + 1] - start[i] == 2
        p, q = int(column[e]), int(column[e + 1]) if is_pair else n
        if natural[i] * (value[e] * (x[p] - (x[q] if is_pair else 0.0))) ** 2 <= error:
            p, q = _root(parent, p), _root(parent, q)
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

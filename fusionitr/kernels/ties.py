"""Give unknowns that are equal to within the solver's error identical numbers."""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.projections import Domain, Kind


class Ties(NamedTuple):
    """Row ``i`` is ``factor[i] * (x[one[i]] - x[other[i]])``, where ``x[len(x)]`` stands for 0.

    The factor is NaN if the row has no such form, or no kink.
    """

    one: Ints
    other: Ints
    factor: Floats


@compiled
def snap(
    ties: Ties, domain: Domain, natural: Floats, mass: Floats, error: float, x: Floats
) -> None:
    """Put a row exactly at its kink if ``natural * distance**2`` is within the ``error``.

    The kink of a maximum is where a row equals the highest. Any other is at 0, which the rows of a
    ball reach together or not at all. Unknowns that are joined get their mean.
    """
    (one, other, factor), n = ties, len(x)
    values, parent = np.zeros(n + 1), np.arange(n + 1)
    for p in range(n):
        values[p] = x[p]
    v, is_zero = np.empty(len(one)), np.empty(len(one), np.bool_)
    for i in range(len(one)):
        v[i] = factor[i] * (values[one[i]] - values[other[i]])
        is_zero[i] = natural[i] * v[i] ** 2 <= error
    for j in range(len(domain.first)):
        first, stop = np.intp(domain.first[j]), np.intp(domain.stop[j])
        is_max, is_closed, top = domain.kind[j] == Kind.MAX.value, True, first
        for i in range(first, stop):
            is_closed &= is_zero[i]
            top = top if v[i] <= v[top] or np.isnan(v[i]) else np.intp(i)
        for i in range(first, stop):
            is_zero[i] = is_closed and not is_max
            is_alike = is_max and factor[i] == factor[top] and other[i] == other[top]
            if is_alike and natural[i] * (v[top] - v[i]) ** 2 <= error:
                parent[_root(parent, one[i])] = _root(parent, one[top])
    for i in range(len(one)):
        if is_zero[i]:
            parent[_root(parent, one[i])] = _root(parent, other[i])
    water, total, zero = np.zeros(n + 1), np.zeros(n + 1), _root(parent, n)
    for p in range(n):
        parent[p] = root = _root(parent, p)
        water[root] += mass[p] * x[p]
        total[root] += mass[p]
    for p in range(n):
        x[p] = water[parent[p]] / total[parent[p]] if parent[p] != zero else 0.0


@compiled
def _root(parent: Ints, p: int) -> int:
    while parent[p] != p:
        parent[p] = parent[parent[p]]
        p = parent[p]
    return p

"""Regions of the covariates in which an arm had no patients, as plain data for a rule to keep."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats

Bounds = tuple[tuple[int, float, float], ...]


@dataclass(frozen=True)
class Region:
    """A box that is closed to the arm at position ``arm``.

    Each bound is an encoded column with ``low < x <= high``. An open side is infinite.

    Examples
    --------
    >>> old = Region(arm=2, bounds=((0, 65.0, np.inf),))
    >>> closed_arms([old], np.array([[50.0], [70.0]]), n_arms=3)
    array([[False, False, False],
           [False, False,  True]])
    """

    arm: int
    bounds: Bounds

    def contains(self, X: Floats) -> Bools:
        """Which rows of an encoded matrix lie in the box."""
        inside = np.ones(len(X), dtype=bool)
        for column, low, high in self.bounds:
            inside &= (low < X[:, column]) & (X[:, column] <= high)
        return inside


def closed_arms(regions: Iterable[Region], X: Floats, n_arms: int) -> Bools:
    """Rows by arms: whether a row of the encoded matrix lies in one of that arm's regions."""
    closed = np.zeros((len(X), n_arms), dtype=bool)
    for region in regions:
        closed[:, region.arm] |= region.contains(X)
    return closed

"""Least shares: arm j must get at least ``shares[j]`` of the patients of every subpopulation.

Fixed ratios are least shares that sum to 1.
"""

from typing import Any

import numpy as np

from fusionitr.allocation.cells import Cells
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats

ROUNDING = 1e-9


def least_shares(cells: Cells, least_share: Any, ratios: Any) -> Floats:
    """Each arm's least share, from either option; 0 without them."""
    if ratios is not None:
        if least_share is not None:
            raise InputError("Fixed ratios leave no room for a least share. Give one of the two.")
        parts = cells.by_arm(ratios, "ratios")
        if not (np.isfinite(parts) & (parts > 0)).all():
            raise InputError("ratios must give every arm a finite number above 0.")
        return parts / parts.sum()
    shares = cells.by_arm(0 if least_share is None else least_share, "least_share")
    if shares.sum() > 1 + (ROUNDING if shares.all() else -ROUNDING):
        raise InputError(
            f"The least shares sum to {shares.sum():g}. They are fractions of the patients, such "
            "as 0.3, and must leave some for every arm."
        )
    return shares


def lift_weights(weights: Floats, shares: Floats) -> Floats:
    """Raise each arm to its share of its subpopulation's weight, from the arms above theirs.

    >>> lift_weights(np.array([0.1, 0.6, 0.3]), np.array([0.4, 0, 0])).round(2)
    array([0.4, 0.4, 0.2])
    """
    total = weights.sum(axis=-1, keepdims=True)
    surplus = np.maximum(weights - shares * total, 0)
    spare = surplus.sum(axis=-1, keepdims=True)
    return total * (shares + max(1 - shares.sum(), 0) * surplus / np.where(spare > 0, spare, 1))


def lift_counts(counts: Floats, shares: Floats) -> Floats:
    """The smallest counts that are at least these and keep the shares.

    If the arms in a set A keep their counts and the others get their shares, the total is
    ``sum(counts[A]) / (1 - sum(shares[~A]))``. The answer's total is the largest of these, and its
    A holds the arms that are furthest above their shares.

    >>> lift_counts(np.array([[1.0, 6, 3]]), np.array([0.4, 0, 0]))
    array([[6., 6., 3.]])
    """
    order = np.argsort(np.arctan2(shares, counts), axis=1)
    kept = np.take_along_axis(counts, order, axis=1).cumsum(axis=1)
    total = (kept / (1 - shares.sum() + shares[order].cumsum(axis=1))).max(axis=1, keepdims=True)
    return np.maximum(counts, shares * total)

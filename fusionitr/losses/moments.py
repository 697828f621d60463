"""Rows become per-arm sums of products."""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.limits import check_entries


def arm_moments(
    table: Floats, arm: Ints, n_arms: int, weight: Floats | None = None, means: Floats | None = None
) -> Floats:
    """Each arm's sum of ``weight[i] * outer(table[i], table[i])``, as an (M, q, q) array.

    Moments add over rows, so a training fold's are the total less the held-out fold's.
    ``means`` are taken from as many of the table's last columns beforehand.
    """
    width = table.shape[1]
    check_entries(n_arms * width**2, f"The Gram matrices of {n_arms} arms and {width} columns")
    moments = np.empty((n_arms, width, width))
    for a, own in enumerate(rows_by_arm(arm, n_arms)):
        rows = table.take(own, axis=0)
        if means is not None:
            rows[:, -len(means) :] -= means
        if weight is not None:
            rows *= np.sqrt(weight[own, None])
        np.dot(rows.T, rows, out=moments[a])
    return moments

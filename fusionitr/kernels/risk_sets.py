"""Cox's partial likelihood in two passes over the rows, for predictors of any size.

Row ``i`` is at risk at the first ``reach[i]`` event times, and ``order`` lists the rows by falling
``reach``. Each risk set's sums are kept relative to its largest predictor, so none overflows.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled


@compiled
def breslow(
    eta: Floats, share: Floats, reach: Ints, order: Ints, deaths: Floats
) -> tuple[float, Floats, Floats]:
    """``sum_k deaths[k] * log(risk[k])``, each row's expected events, and the hazard's carry.

    ``risk[k]`` is the sum of ``share * exp(eta)`` over a risk set, and the carry is the ratio of
    the cumulative hazard before an event time to that after it.
    """
    expected, largest, risk = np.zeros(len(eta)), np.empty(len(deaths)), np.empty(len(deaths))
    value, top, total, stop = 0.0, -np.inf, 0.0, 0
    for k in range(len(deaths) - 1, -1, -1):
        first, before = stop, top
        while stop < len(eta) and reach[order[stop]] > k:
            top, stop = max(top, eta[order[stop]]), stop + 1
        if top > before:
            total *= np.exp(before - top)
        for i in order[first:stop]:
            expected[i] = share[i] * np.exp(eta[i] - top)
            total += expected[i]
        largest[k], risk[k] = top, total
        value += deaths[k] * (top + np.log(total))

    hazard, carry = np.zeros(len(deaths) + 1), np.empty(len(deaths))
    for k in range(len(deaths)):
        earlier = hazard[k]
        if k and largest[k] < largest[k - 1]:
            earlier *= np.exp(largest[k] - largest[k - 1])
        hazard[k + 1] = earlier + deaths[k] / risk[k]
        carry[k] = earlier / hazard[k + 1]
    for i in range(len(eta)):
        expected[i] *= hazard[reach[i]]
    return value, expected, carry


@compiled
def by_period(expected: Floats, carry: Floats, reach: Ints, period: Ints, factor: Floats) -> Floats:
    """(periods, n): each row's expected events in each period, times the period's factor."""
    parts = np.zeros((len(carry) + 1, len(factor)))
    for k in range(len(carry)):
        for p in range(len(factor)):
            parts[k + 1, p] = parts[k, p] * carry[k]
        parts[k + 1, period[k]] += (1 - carry[k]) * factor[period[k]]
    out = np.empty((len(factor), len(expected)))
    for i in range(len(expected)):
        for p in range(len(factor)):
            out[p, i] = expected[i] * parts[reach[i], p]
    return out

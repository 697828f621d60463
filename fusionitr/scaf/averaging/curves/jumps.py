"""Where steps and windows jump, given the arms' coefficients.

The search places a jump roughly, on a sample of the rows and before the groups are known. Here all
rows place it. The posterior mean of a jump whose place is in doubt is a ramp, and the rule is that.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.table import Table
from fusionitr.inputs.terms import JUMPS, Term

_TAIL = 0.2  # a ramp passes through this quantile of the jump's place, and through its mirror


def place_jumps(table: Table, coef: Floats, residual: Floats, weight: Floats) -> tuple[Term, ...]:
    """The table's terms, with each jump in turn placed anew.

    ``coef`` is (q, M), and the weights are the precisions of the rows.
    """
    trial, terms = table.trial, list(table.terms)
    slopes = (table.change @ coef)[1 + trial.X.shape[1] :]
    for k, term in enumerate(table.terms):
        factors = list(term.factors)
        for position, factor in enumerate(factors):
            if factor.shape not in JUMPS:
                continue
            others = Term((*factors[:position], *factors[position + 1 :]))(trial.X)
            height = slopes[k, trial.arm] * others
            x = trial.X[:, factor.column].clip(factor.low, factor.high)
            without = residual + height * factor(trial.X)
            gain = JUMPS[factor.shape] * weight * height * (without - height / 2)
            felt = np.broadcast_to(others != 0, len(x))  # so a window's ends cannot cross
            if np.ptp(x[felt]):
                knot, width = ramp(x[felt], gain[felt], trial.weight[felt])
                factors[position] = replace(factor, knot=knot, width=width)
            residual = without - height * factors[position](trial.X)
        terms[k] = Term(tuple(factors))
    return tuple(terms)


def ramp(x: Floats, gain: Floats, frequency: Floats) -> tuple[float, float]:
    """The middle and width of a jump, if each row above it adds ``gain`` to the log likelihood.

    Beforehand it is as likely next to one patient as to another, and uniform between neighbours.

    >>> ages, gain = np.array([50.0, 58, 62, 70]), np.array([-40, -40, 40, 40])
    >>> np.round(ramp(ages, gain, np.ones(4)), 9)
    array([60.,  4.])
    """
    values, place = np.unique(x, return_inverse=True)
    rows = np.bincount(place, frequency)
    mass = softmax(np.log(rows[1:] + rows[:-1]) - np.bincount(place, gain).cumsum()[:-1])
    low, high = np.interp([_TAIL, 1 - _TAIL], np.append(0, mass.cumsum()), values).tolist()
    return (low + high) / 2, (high - low) / (1 - 2 * _TAIL)

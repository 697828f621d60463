"""The kinds of term that a penalty is made of, and the sets in which their multipliers lie."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled

Index = NDArray[np.uint32]
"""Positions without a sign, so that compiled loops over them need no checks and vectorise."""


class Kind(IntEnum):
    """A convex function of a vector ``v``. The first four are the ones that can be reweighted."""

    L1 = 0
    L2 = 1
    LINF = 2
    HINGE = 3  # the sum of the positive entries
    MAX = 4
    LINEAR = 5  # the sum of the entries
    SQUARE = 6  # |v|**2 / 2
    ZERO = 7  # the constraint v == 0
    NONPOSITIVE = 8  # the constraint v <= 0


class Domain(NamedTuple):
    """Where the multipliers lie: some runs of rows in a ball, and each other row's in an interval.

    The ball of an l2 term is round, that of an l-infinity term is an l1 ball, and that of a maximum
    is a simplex.
    """

    lower: Floats  # (rows,)
    upper: Floats  # (rows,)
    give: Floats  # (rows,) one over the weight of a square, and 0 in other rows
    first: Index  # (balls,) the rows of a ball are first:stop
    stop: Index
    kind: Ints
    radius: Floats


@compiled
def scaled(domain: Domain, lam: float) -> Domain:
    """The domain of ``lam`` times the terms. At 0 only the constraints are left."""
    lower, upper, give = domain.lower.copy(), domain.upper.copy(), domain.give.copy()
    for i in range(len(lower)):
        if lam:
            lower[i], upper[i], give[i] = lam * lower[i], lam * upper[i], give[i] / lam
        elif upper[i] < np.inf or give[i]:
            lower[i] = upper[i] = give[i] = 0.0
    radius = domain.radius.copy()
    for j in range(len(radius)):
        radius[j] *= lam
    balls = len(radius) if lam else 0
    first, stop, kind = domain.first[:balls], domain.stop[:balls], domain.kind[:balls]
    return Domain(lower, upper, give, first, stop, kind, radius[:balls])


@compiled
def project(
    domain: Domain, load: Floats, stiffness: Floats, force: Floats, spring: Floats, normal: Floats
) -> None:
    """Write the ``force`` in the domain that is nearest to ``load``, in the metric 1 / stiffness.

    Its derivative in ``load / stiffness`` is ``diag(spring)``, less ``normal normal'`` in a ball.
    """
    lower, upper, give = domain.lower, domain.upper, domain.give
    for j in range(len(domain.first) + 1):  # the rows between the balls
        begin = np.uint64(domain.stop[j - 1] if j else 0)
        for i in range(begin, np.uint64(domain.first[j] if j < len(domain.first) else len(load))):
            share = 1 / (1 + stiffness[i] * give[i])
            pull = share * load[i]
            force[i] = min(max(pull, lower[i]), upper[i])
            spring[i] = share * stiffness[i] if lower[i] < pull < upper[i] else 0.0
            normal[i] = 0.0
    _round_balls(domain, load, stiffness, force, spring, normal)
    _simplices(domain, load, stiffness, force, spring, normal)


@compiled
def _round_balls(
    domain: Domain, load: Floats, stiffness: Floats, force: Floats, spring: Floats, normal: Floats
) -> None:
    """Outside one, ``force = radius * load / (stiffness * t + radius)``, with ``t`` to fit.

    The reciprocal of the force's norm is concave in ``t``, so Newton's method finds ``t``.
    """
    for j in range(len(domain.first)):
        if domain.kind[j] != Kind.L2.value:
            continue
        first, stop = np.uint64(domain.first[j]), np.uint64(domain.stop[j])
        radius, firm, squares, uneven = domain.radius[j], stiffness[first], 0.0, 0.0
        for i in range(first, stop):
            squares += load[i] ** 2
            uneven += abs(stiffness[i] - firm)
        size = np.sqrt(squares)
        if size <= radius or not uneven:
            inverse = 1 / size if size > radius else 0.0
            share = radius * inverse if size > radius else 1.0
            unit = inverse * np.sqrt(share * firm)
            for i in range(first, stop):
                force[i], spring[i] = share * load[i], share * stiffness[i]
                normal[i] = unit * load[i]
            continue
        weighted = slope = 0.0
        for i in range(first, stop):
            weighted += load[i] ** 2 * stiffness[i]
        t = (size - radius) * squares / weighted
        for _ in range(100):
            squares = slope = 0.0
            for i in range(first, stop):
                share = radius / (stiffness[i] * t + radius)
                force[i], spring[i] = share * load[i], share * stiffness[i]
                squares += force[i] ** 2
                slope += force[i] ** 2 * spring[i]
            if abs(squares - radius**2) <= 1e-14 * squares:
                break
            t = max(t + squares * (np.sqrt(squares) - radius) / slope, 0.0)
        unit = 1 / np.sqrt(slope)
        for i in range(first, stop):
            normal[i] = force[i] * spring[i] * unit


@compiled
def _simplices(
    domain: Domain, load: Floats, stiffness: Floats, force: Floats, spring: Floats, normal: Floats
) -> None:
    """``force = max(load - stiffness * level, 0)`` sums to the radius; in an l1 ball, sizes do."""
    for j in range(len(domain.first)):
        if domain.kind[j] == Kind.L2.value:
            continue
        first, stop = np.uint64(domain.first[j]), np.uint64(domain.stop[j])
        radius, is_ball = domain.radius[j], domain.kind[j] == Kind.LINF.value
        level = 0.0 if is_ball else -np.inf
        for i in range(first, stop):  # the level is at least what any one row would make it
            force[i] = abs(load[i]) if is_ball else load[i]
            level = max(level, (force[i] - radius) / stiffness[i])
        while True:
            water = width = 0.0
            for i in range(first, stop):
                spring[i] = stiffness[i] if force[i] >= level * stiffness[i] else 0.0
                water, width = water + force[i] * (spring[i] > 0), width + spring[i]
            if not (width > 0 and (water - radius) / width > level):
                break
            level = (water - radius) / width
        unit = 0.0 if width == 0 or (is_ball and level == 0) else 1 / np.sqrt(width)
        for i in range(first, stop):
            sign = -1.0 if is_ball and load[i] < 0 else 1.0
            force[i] = sign * max(force[i] - level * stiffness[i], 0.0)
            normal[i] = sign * spring[i] * unit

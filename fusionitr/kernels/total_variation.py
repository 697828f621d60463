"""The exact prox of weighted total variation on a graph, by minimum cuts.

For each column, the problem is::

    minimise over x   sum_a mass[a] * (x[a] - v[a])**2 / 2 + lam * sum_{a<b} w[a, b] * |x[a] - x[b]|

Think of ``mass[a] * v[a]`` as water in a tank of width ``mass[a]``, and of each edge as a pipe that
carries at most ``lam * w[a, b]``. The flows are the dual variables, and ``x`` is where the water
settles: two tanks end at different levels only if the pipe from the higher to the lower is full.

To settle a set of tanks, take its mean level and route as much as possible from the tanks above it
to those below. If everything gets through, the set is fused at that level, in identical numbers.
If not, the full pipes form a minimum cut, and each side is settled in the same way.

The previous answer supplies the flows and a guess at the sets, so a call usually costs one pass
over the edges. A wrong guess shows as sets that settle out of order; they are pooled and redone.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.projections import Index

ROUNDING = 2e-14
"""Water below this share of a column's total is rounding error and is not routed."""


@compiled
def total_variation_prox(
    point: Floats, metric: Floats, lam: float, weights: Floats, flows: Floats, out: Floats
) -> None:
    """The kernel of :class:`PairwiseFusion`; ``flows`` is (d, M, M)."""
    arms, columns = point.shape
    mass, water, guess, level = np.empty(arms), np.empty(arms), np.empty(arms), np.empty(arms)
    excess = np.empty(arms)
    order, end = np.empty(arms, np.uint32), np.empty(arms, np.intp)
    for k in range(columns):
        flow, total = flows[k], 0.0
        for a in range(arms):
            mass[a], guess[a] = metric[a, k], out[a, k]
            total += abs(mass[a] * point[a, k])
        sort_positions(guess, order)
        while True:
            for a in range(arms):
                water[a] = mass[a] * point[a, k]
            _open_pipes(guess, lam, weights, 2 * total, flow, water)
            _mark_runs(guess, order, end)
            first = 0
            while first < arms:
                if _settle(
                    first, order, end, mass, water, excess, lam, weights, flow, total, level
                ):
                    first = end[first]
            if not _pool_disorder(order, level, guess, excess):
                break
        for a in range(arms):
            out[a, k] = level[a]


@compiled
def sort_positions(values: Floats, order: Index) -> None:
    """Sort positions by value: counting ranks beats branching at these sizes."""
    for a in range(len(values)):
        rank = 0
        for b in range(len(values)):
            rank += (values[b] < values[a]) | ((values[b] == values[a]) & (b < a))
        order[rank] = a


@compiled
def _open_pipes(
    guess: Floats, lam: float, weights: Floats, most: float, flow: Floats, water: Floats
) -> None:
    """Fill the pipes between guessed sets, keep the old flows inside them, and move the water.

    No pipe ever needs to carry more than ``most``; the bound keeps a huge lambda from swamping
    the water in rounding error.
    """
    for a in range(len(guess)):
        own, outflow = guess[a], 0.0
        for b in range(len(guess)):
            capacity = min(lam * weights[a, b], most)
            carried = min(max(flow[a, b], -capacity), capacity)
            carried = capacity if own > guess[b] else carried
            carried = -capacity if own < guess[b] else carried
            flow[a, b] = carried
            outflow += carried
        water[a] -= outflow


@compiled
def _mark_runs(guess: Floats, order: Index, end: Ints) -> None:
    """Make each run of equal guesses a set: the one that starts at ``i`` is ``order[i:end[i]]``."""
    stop = len(order)
    for i in range(len(order) - 1, -1, -1):
        end[i] = stop
        if i > 0 and guess[order[i - 1]] != guess[order[i]]:
            stop = i


@compiled
def _settle(
    first: int,
    order: Index,
    end: Ints,
    mass: Floats,
    water: Floats,
    excess: Floats,
    lam: float,
    weights: Floats,
    flow: Floats,
    total: float,
    level: Floats,
) -> bool:
    """Fuse the set that starts at ``first`` and return True, or cut it in two and return False."""
    first, stop = max(first, 0), end[first]
    set_water = set_mass = 0.0
    for i in range(first, stop):
        set_water += water[order[i]]
        set_mass += mass[order[i]]
    mean = set_water / set_mass
    if stop - first > 1:
        for i in range(first, stop):
            excess[order[i]] = water[order[i]] - mean * mass[order[i]]
        cut = _minimum_cut(first, stop, order, excess, lam, weights, flow, ROUNDING * total)
        for i in range(first, stop):
            water[order[i]] = excess[order[i]] + mean * mass[order[i]]
        if cut < stop:
            end[first], end[cut] = cut, stop
            return False
    for i in range(first, stop):
        level[order[i]] = mean
    return True


@compiled
def _minimum_cut(
    first: int,
    stop: int,
    order: Index,
    excess: Floats,
    lam: float,
    weights: Floats,
    flow: Floats,
    tiny: float,
) -> int:
    """Route the excess of ``order[first:stop]`` to the tanks that lack water.

    This is push-relabel with exact labels. Each round sorts the tanks by their distance, along
    pipes with room, from one that lacks water, and then pushes from the farthest to the nearest.
    Returns ``cut``, where ``order[cut:stop]`` are the tanks left with no way through, or ``stop``
    if the set is level.
    """
    first = max(first, 0)  # an index that is known not to be negative needs no check
    while True:
        lacking = first
        surplus = False
        for i in range(first, stop):
            surplus |= excess[order[i]] > tiny
            if excess[order[i]] < -tiny:
                order[i], order[lacking] = order[lacking], order[i]
                lacking += 1
        if lacking == first or not surplus:
            return stop

        reached, head = lacking, first
        while head < reached < stop:
            b = order[head]
            for i in range(reached, stop):
                if -flow[b, order[i]] < lam * weights[b, order[i]]:
                    order[i], order[reached] = order[reached], order[i]
                    reached += 1
            head += 1

        pushed = False
        for i in range(reached - 1, lacking - 1, -1):
            a = order[i]
            for j in range(first, i):
                if excess[a] <= tiny:
                    break
                b, capacity = order[j], lam * weights[a, order[j]]
                room = capacity - flow[a, b]
                amount = min(excess[a], room, -excess[b] if j < lacking else room)
                if amount > 0:
                    flow[a, b] = capacity if amount == room else flow[a, b] + amount
                    flow[b, a] = -flow[a, b]
                    excess[a] -= amount
                    excess[b] += amount
                    pushed = True
        if not pushed:
            return reached


@compiled
def _pool_disorder(order: Index, level: Floats, guess: Floats, lowest: Floats) -> bool:
    """Pool the guessed sets whose levels overlap, and say whether there were any."""
    low = np.inf
    for i in range(len(order) - 1, -1, -1):
        lowest[i] = low = min(low, level[order[i]])
    pooled, highest = False, -np.inf
    previous = current = guess[order[0]]
    for i in range(len(order)):
        own = guess[order[i]]
        if own != previous:
            if highest > lowest[i]:
                pooled = True
            else:
                current = own
        previous, guess[order[i]] = own, current
        highest = max(highest, level[order[i]])
    return pooled

"""Capacities on arms, and on groups that are disjoint or lie one inside another.

These make a network flow, whose optimum is in whole patients and is found exactly.
"""

from collections.abc import Sequence

import numpy as np

from fusionitr.capacity.limits import Limit, chosen, unmet
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.limits import check_entries
from fusionitr.kernels.transport import transport


class Nested:
    """As many of the limits as fit in a tree. Node k is ``limits[k - 1]``, and node 0 has no bound.

    Each arm belongs to the node of its smallest limit. ``others`` are the limits that do not fit:
    the budget, and a group that partly overlaps a larger one.
    """

    def __init__(self, limits: Sequence[Limit], arms: int) -> None:
        self.limits: list[Limit] = []
        self.others: list[Limit] = []
        self.node, parents = np.zeros(arms, dtype=np.intp), [0]
        for limit in sorted(limits, key=lambda limit: -len(limit.arms)):
            within = set(self.node[list(limit.arms)].tolist())
            if len(within) == 1:
                self.limits.append(limit)
                self.node[list(limit.arms)] = len(parents)
                parents.append(within.pop())
            else:
                self.others.append(limit)
        self.parent = np.array(parents, dtype=np.intp)

    def solve(self, gains: Floats) -> tuple[Ints, Floats]:
        """Each patient's arm, and the least shadow price of each of ``limits``."""
        patients, nodes = len(gains), len(self.parent)
        check_entries(patients * nodes, "The table of patients by limits")
        best, offer = np.zeros((patients, nodes), np.intp), np.full((patients, nodes), -np.inf)
        for node in np.unique(self.node):  # within a node, a patient takes the best arm
            arms = np.flatnonzero(self.node == node)
            best[:, node] = arms[gains[:, arms].argmax(axis=1)]
            offer[:, node] = chosen(gains, best[:, node])
        sizes = np.minimum([patients, *(limit.size for limit in self.limits)], patients)
        place, price, stuck = transport(offer, best, self.parent, sizes.astype(np.intp))
        if stuck.any():
            raise self._shortage(gains, stuck)
        return chosen(best, place), np.maximum(price - price[self.parent], 0)[1:]

    def _shortage(self, gains: Floats, stuck: Bools) -> InputError:
        """Hall's condition fails for the outermost of the nodes that a patient was stuck among."""
        outermost = np.flatnonzero(stuck & ~stuck[self.parent])
        full = [self.limits[node - 1] for node in outermost]
        elsewhere = ~np.any([limit.use[0] for limit in full], axis=0)
        confined = np.count_nonzero(np.isinf(gains[:, elsewhere]).all(axis=1))
        places = sum(limit.size for limit in full)
        return unmet(full, f": {confined:,} patients have no other arm, for {places:,.0f} places")

"""Many patients to a few nested limits, by successive shortest paths (the Hungarian method).

The limits form a tree whose root, node 0, has no bound. A patient placed at a node takes a place
there and at each of its ancestors. Each node has a price, and every patient placed so far is at
a node with the best gain less price. A new patient goes in by the cheapest chain of moves that
ends at a node with room, and the prices of the full nodes on the way rise just enough to allow
it. The graph has one vertex a node, not one a patient: a heap for each pair of nodes gives the
patient who loses least by that move.
"""

import heapq

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.compiling import compiled

Heaps = list[list[tuple[float, int]]]
NOBODY = -1


@compiled
def transport(gains: Floats, rank: Ints, parent: Ints, size: Ints) -> tuple[Ints, Floats, Bools]:
    """Maximise the sum of ``gains[patient, node]``; of tied nodes, prefer the lower ``rank``.

    Returns each patient's node, the least prices that support this, and the nodes that a patient
    who found no place could reach; none if all found one.
    """
    patients, nodes = gains.shape
    place, room, price = np.full(patients, NOBODY), size.copy(), np.zeros(nodes)
    heaps = [[(np.inf, NOBODY)] for _ in range(nodes * nodes)]
    loss, mover = np.full((nodes, nodes), np.inf), np.full((nodes, nodes), NOBODY)
    distance, before, moved = np.empty(nodes), np.empty_like(parent), np.empty_like(parent)
    done = np.empty(nodes, np.bool_)
    for new in range(patients):
        for v in range(nodes):
            distance[v], done[v] = price[v] - gains[new, v], False
            before[v], moved[v] = NOBODY, new
        while True:  # Dijkstra's algorithm
            u = _nearest(distance, done, rank[new])
            if u == NOBODY:
                return place, price, done
            if _is_free(u, parent, room):
                break
            done[u] = True
            for v in range(nodes):
                step, who = loss[u, v], mover[u, v]
                passes = (v == parent[u] and room[u] > 0) or (u == parent[v] and room[v] < size[v])
                if passes and step > 0:  # a place passes along the tree, and nobody moves
                    step, who = 0.0, NOBODY
                if not done[v] and distance[u] + step + price[v] - price[u] < distance[v]:
                    distance[v] = distance[u] + step + price[v] - price[u]
                    before[v], moved[v] = u, who
        for v in range(nodes):
            if done[v]:
                price[v] += max(distance[u] - distance[v], 0.0)
        while u != NOBODY:
            if moved[u] != NOBODY:
                _take(place[moved[u]], parent, room, -1)
                _take(u, parent, room, 1)
                _move(moved[u], u, gains, place, heaps, loss, mover)
            u = before[u]
    return place, price, np.zeros(nodes, np.bool_)


@compiled
def _nearest(distance: Floats, done: Bools, rank: Ints) -> int:
    best, least = NOBODY, np.inf
    for v in range(len(done)):
        tied = best != NOBODY and distance[v] == least and rank[v] < rank[best]
        if not done[v] and (distance[v] < least or tied):
            best, least = v, distance[v]
    return best


@compiled
def _is_free(node: int, parent: Ints, room: Ints) -> bool:
    while node > 0 and room[node] > 0:
        node = parent[node]
    return node == 0


@compiled
def _take(node: int, parent: Ints, room: Ints, places: int) -> None:
    while node > 0:
        room[node] -= places
        node = parent[node]


@compiled
def _move(
    who: int, new: int, gains: Floats, place: Ints, heaps: Heaps, loss: Floats, mover: Ints
) -> None:
    """Move a patient, and keep each pair's cheapest move in ``loss`` and ``mover``.

    Nobody need ever leave the root. Those who left a node stay in its heaps until they surface.
    """
    old, nodes = place[who], len(loss)
    place[who] = new
    for v in range(nodes):
        if old > 0 and mover[old, v] == who:
            heap = heaps[old * nodes + v]
            while heap[0][1] != NOBODY and place[heap[0][1]] != old:
                heapq.heappop(heap)
            loss[old, v], mover[old, v] = heap[0]
        if new > 0 and v != new and gains[who, v] > -np.inf:
            heap = heaps[new * nodes + v]
            heapq.heappush(heap, (gains[who, new] - gains[who, v], who))
            loss[new, v], mover[new, v] = heap[0]

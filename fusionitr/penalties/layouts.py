"""Plan the storage of the Newton systems that a penalty's terms give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.limits import MAX_ENTRIES, check_entries
from fusionitr.kernels.envelope import PANEL, Envelope
from fusionitr.kernels.ordering import narrow_order
from fusionitr.kernels.preconditioner import Layout
from fusionitr.kernels.projections import Index
from fusionitr.penalties.terms import Terms

FEW = 4
"""Conjugate gradients are tried only if a whole factorisation costs more iterations than this."""
_NONE = np.zeros(0, np.intp)


@dataclass(frozen=True, eq=False)
class Plan:
    """A :class:`Layout` whose memory is not yet taken."""

    first: Ints
    place: Index
    border: Ints
    normals: float  # how many products of two entries of a ball's normal are subtracted
    arms: Ints  # like ``first``, for the factor of the arms' blocks

    @cached_property
    def widths(self) -> Ints:
        return _widths(self.first)

    @cached_property
    def cost(self) -> float:
        """Multiplications in a factorisation, and their like for the upkeep of each entry."""
        n = len(self.place)
        inner, edge = self.widths[:n].astype(float), self.widths[n:].astype(float)
        bordering = edge.sum() * (inner.mean() + len(edge) / 2)
        rows = np.append(inner, _widths(self.arms))
        return rows @ rows / 2 + bordering + 40 * (rows.sum() + edge.sum()) + 15 * self.normals

    @cached_property
    def layout(self) -> Layout:
        matrix, arms = _envelope(self.first), _envelope(self.arms)
        return Layout(matrix, self.place, unsigned(self.border), arms, np.empty(len(self.place)))


def plans(terms: Terms, rank: int) -> list[tuple[Plan, int]]:
    """The preconditioners to try in turn, each with the iterations a step that it may take."""
    whole = _whole(terms, rank)
    iteration = terms.size * (4 * terms.shape[1] + 4 * rank + 400) + 20 * terms.matrix.nnz
    if whole.cost > FEW * iteration:
        by_rows = _by_rows(terms)
        patience = int((whole.cost - by_rows.cost) / (iteration + 4 * by_rows.widths.sum()))
        if whole.widths.sum() > MAX_ENTRIES / 4:
            return [(by_rows, 10**6)]
        if patience > FEW:
            return [(by_rows, 2 * patience), (whole, 1)]  # a hard lambda must not decide for all
    return [(whole, 1)]


def _by_rows(terms: Terms) -> Plan:
    """For the matrix in which only the unknowns that share a row are coupled."""
    matrix = terms.matrix
    place, first = narrow_order(unsigned(matrix.indptr), unsigned(matrix.indices), matrix.shape[1])
    arms = _in_panels(np.arange(terms.size) // terms.shape[1] * terms.shape[1])
    return Plan(_in_panels(first), place, _NONE, 0.0, arms)


def _whole(terms: Terms, rank: int) -> Plan:
    """For the whole matrix. A ball couples its unknowns, or if they are many, borders it."""
    matrix, (arms, d), balls = terms.matrix, terms.shape, np.flatnonzero(terms.has_ball)
    begin, end = matrix.indptr[terms.start[balls]], matrix.indptr[terms.start[balls + 1]]
    wide = end - begin > max(4 * d, len(balls) // 4)
    joined = np.zeros(len(terms.kind), bool)
    joined[balls[~wide]] = True
    opens = ~joined[terms.owner]
    opens[terms.start[:-1]] = True
    start = np.append(matrix.indptr[:-1][opens], matrix.nnz + d * np.arange(arms + 1))
    member, n = np.append(matrix.indices, np.arange(terms.size)), matrix.shape[1]
    place, first = narrow_order(unsigned(start), unsigned(member), n)
    edge = [place[matrix.indices[b:e]].min() for b, e in zip(begin[wide], end[wide], strict=True)]
    first = _in_panels(np.append(first, edge).astype(np.intp), rank)
    touched = np.minimum(end - begin, n)[~wide].astype(float)
    return Plan(first, place, wide * (n - 1 + np.cumsum(wide)), touched @ touched / 2, _NONE)


def _in_panels(first: Ints, full_rows: int = 0) -> Ints:
    """Add idle rows and then the full ones, so as to fill whole panels, and align each panel."""
    idle = len(first) + np.arange(-(len(first) + full_rows) % PANEL)
    first = np.concatenate([first, idle, np.zeros(full_rows, np.intp)])
    return first.reshape(-1, PANEL).min(axis=1).repeat(PANEL)


def _widths(first: Ints) -> Ints:
    return np.arange(1, len(first) + 1) - first


def _envelope(first: Ints) -> Envelope:
    ends = np.cumsum(widths := _widths(first))
    check_entries(size := widths.sum(), "The Newton system of this penalty")
    return Envelope(unsigned(first), unsigned(ends - 1 - np.arange(len(ends))), np.empty(size))


def unsigned(positions: Any) -> Index:
    return np.asarray(positions).astype(np.uint32)

"""Minimise a quadratic plus any penalty that has terms, by the augmented Lagrangian."""

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.continuation import Memory, empty_memory, follow
from fusionitr.kernels.lagrangian import Scales
from fusionitr.kernels.projections import Kind
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.strips import Sparse, add_transposed, in_strips, multiply
from fusionitr.kernels.ties import Ties
from fusionitr.penalties.layouts import Plan, plans, unsigned
from fusionitr.penalties.terms import Terms

MAX_STEPS = 2_000
EVEN = 30.0
"""A term whose rows' stiffnesses are within this factor gets one for all, which is cheaper."""
_FORGETFUL = empty_memory(0, 0)


class Minimiser:
    """Set up once for the terms. Each call starts from the ``state`` that the last one left.

    ``exact`` says that fused entries come out as identical numbers, and dropped ones as 0.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms, matrix, kind = terms, terms.matrix, terms.kind[terms.owner]
        self.state = np.zeros(sum(matrix.shape))  # the coefficients, auxiliaries and multipliers
        self._rows = in_strips(unsigned(matrix.indptr), unsigned(matrix.indices), matrix.data)
        self._domain = terms.domain()
        kinked = terms.binding[terms.owner] & (kind != Kind.LINEAR) & (kind != Kind.SQUARE)
        self._ties = _ties(terms, kinked)
        inexact = np.isnan(self._ties.factor) | (kind == Kind.MAX)
        self.exact = bool(kinked.any() and not (inexact[kinked].any() or terms.n_auxiliary))
        # The forces of a maximum are differences of loads, which lose the stiffness's digits.
        self._stiffest = np.where((kind == Kind.MAX) | (kind == Kind.LINF), 1e6, np.inf)
        self._price = terms.weight[terms.owner] * (kinked & (kind < Kind.ZERO))
        self._plans: dict[int, list[tuple[Plan, int]]] = {}
        self._curvature, self._scales = np.zeros(0), (np.zeros(0), np.zeros(0))

    @property
    def coef(self) -> Floats:
        """A view of the coefficients in the state."""
        return self.state[: self.terms.size].reshape(self.terms.shape)

    @property
    def auxiliary(self) -> Floats:
        return self.state[self.terms.size : self.terms.matrix.shape[1]]

    @property
    def multipliers(self) -> Floats:
        """At the optimum, the gradient plus ``terms.matrix.T @ multipliers`` is 0."""
        return self.state[self.terms.matrix.shape[1] :]

    def run(
        self,
        quadratic: Quadratic,
        curvature: Floats,
        floor: float,
        lams: Floats,
        tol: float,
        max_iter: int = MAX_STEPS,
        memory: Memory = _FORGETFUL,
    ) -> tuple[Floats, Ints, Floats]:
        """The coefficients, Newton steps and residuals along ``lams``, up to the first failure."""
        if curvature is not self._curvature:
            self._curvature, self._scales = curvature, self._stiffnesses(curvature)
        if (rank := len(quadratic.low_rank)) not in self._plans:
            self._plans[rank] = plans(self.terms, rank)
        scales = Scales(*self._scales, self._stiffest, self._price, self.exact, floor)
        problem = quadratic, self._rows, self.terms.offset, self._domain, self._ties, scales
        coefs, untried, last = np.empty((len(lams), *self.terms.shape)), self._plans[rank], 0
        n_iter, residuals = np.zeros(len(lams), np.intp), np.zeros(len(lams))
        path = memory, self.state, np.array(lams, float), (coefs, n_iter, residuals)
        while True:
            plan, patience = untried[0]
            limits = float(tol), int(max_iter), patience
            last, gave_up = follow(problem, plan.layout, limits, *path, last)
            if not (gave_up and len(untried) > 1):
                return coefs[: last + 1], n_iter[: last + 1], residuals[: last + 1]
            del untried[0]

    def prox(self, point: Floats, metric: Floats, lam: float, tol: float = 1e-12) -> Floats:
        """The minimiser of ``sum(metric * (B - point)**2) / 2 + lam * P(B)``."""
        size = float(np.vdot(metric, point**2)) / 2
        gram = metric[:, :, None] * np.eye(point.shape[1])
        quadratic = Quadratic(gram, np.zeros((0, point.size)), metric * point, size)
        return np.asarray(self.run(quadratic, metric, size or 1.0, np.array([lam]), tol)[0][0])

    def _stiffnesses(self, curvature: Floats) -> tuple[Floats, Floats]:
        """How firmly the loss holds each unknown and each row.

        It holds an auxiliary variable through the rows that tie that to the others. The rows that
        meet at an unknown share its hold.
        """
        terms, squares = self.terms, self._rows._replace(value=self._rows.value**2)
        compliance = np.append(1 / curvature, np.zeros(terms.n_auxiliary))
        while (unknown := compliance == 0).any():
            add_transposed(squares, _stiffness(squares, compliance), held := 0 * compliance)
            held = held[unknown]
            compliance[unknown] = _inverse(held) if held.any() else compliance.max()
        degree = np.bincount(terms.matrix.indices, minlength=len(compliance))
        natural = _stiffness(squares, degree * compliance)
        natural[natural == 0] = 1.0
        low, high = (f.reduceat(natural, terms.start[:-1]) for f in (np.minimum, np.maximum))
        even = (high < EVEN * low)[terms.owner]
        return 1 / compliance, np.where(even, np.sqrt(low * high)[terms.owner], natural)


def _ties(terms: Terms, kinked: Bools) -> Ties:
    matrix, (pairs, _, second) = terms.matrix, terms.ties()
    one, other = np.full((2, len(kinked)), matrix.shape[1])
    simple = (np.diff(matrix.indptr) == 1) & (terms.offset == 0)
    simple[pairs], other[pairs] = True, second
    rows, factor = np.flatnonzero(simple & kinked), np.full(len(kinked), np.nan)
    one[rows], factor[rows] = matrix.indices[matrix.indptr[rows]], matrix.data[matrix.indptr[rows]]
    return Ties(one, other, factor)


def _stiffness(squares: Sparse, compliance: Floats) -> Floats:
    """Of each row, whose unknowns give way like springs in series."""
    multiply(squares, compliance, total := np.empty(len(squares.start) - 1))
    return _inverse(total)


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)

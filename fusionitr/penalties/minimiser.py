"""Minimise a quadratic plus any penalty that has terms, by the augmented Lagrangian."""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.lagrangian import Scales, lagrangian
from fusionitr.kernels.newton_system import Sparse
from fusionitr.kernels.projections import Domain, Kind
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.kernels.ties import snap
from fusionitr.penalties.layouts import Plan, plans, unsigned
from fusionitr.penalties.terms import Terms

MAX_STEPS = 2_000
EVEN = 30.0
"""A term whose rows' stiffnesses are within this factor gets one for all, which is cheaper."""


class Minimiser:
    """Set up once for the terms. Each call starts from the ``state`` that the last one left.

    ``exact`` says that fused entries come out as identical numbers, and dropped ones as 0.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms, matrix, kind = terms, terms.matrix, terms.kind[terms.owner]
        self.state = np.zeros(sum(matrix.shape))  # the coefficients, auxiliaries and multipliers
        self._rows = Sparse(unsigned(matrix.indptr), unsigned(matrix.indices), matrix.data)
        self._domain, self._squares = terms.domain(1.0), matrix.power(2)
        kinked = terms.binding[terms.owner] & (kind != Kind.LINEAR) & (kind != Kind.SQUARE)
        simple = (np.diff(matrix.indptr) == 1) & (terms.offset == 0)
        simple[terms.ties()[0]] = True
        self._tied = np.flatnonzero(kinked & simple & (kind != Kind.MAX))
        self.exact = bool(0 < len(self._tied) == kinked.sum() and not terms.n_auxiliary)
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
        lam: float,
        tol: float,
        max_iter: int = MAX_STEPS,
    ) -> tuple[int, float]:
        """Move the state to the optimum. Returns the number of Newton steps and the residual."""
        if curvature is not self._curvature:
            self._curvature, self._scales = curvature, self._stiffnesses(curvature)
        if (rank := len(quadratic.low_rank)) not in self._plans:
            self._plans[rank] = plans(self.terms, rank)
        scales, untried = (
            Scales(*self._scales, self._stiffest, self._price, self.exact, floor),
            self._plans[rank],
        )
        x, n_iter = self.state[: len(scales.curvature)], 0
        domain = self._domain_at(lam)
        problem = quadratic, self._rows, self.terms.offset, domain
        while True:
            plan, patience = untried[0]
            limits = float(tol), max_iter - n_iter, patience
            steps, residual, scale, gave_up = lagrangian(
                *problem, plan.layout, scales, float(lam), x, self.multipliers, *limits
            )
            n_iter += steps
            if not (gave_up and len(untried) > 1):
                break
            del untried[0]
        error = (2 * min(max(tol, 1e-13), 1e-3)) ** 2 * scale
        snap(self._rows, domain, self._tied, scales.natural, scales.curvature, error, x)
        return n_iter, residual

    def prox(self, point: Floats, metric: Floats, lam: float, tol: float = 1e-12) -> Floats:
        """The minimiser of ``sum(metric * (B - point)**2) / 2 + lam * P(B)``."""
        size = float(np.vdot(metric, point**2)) / 2
        gram = metric[:, :, None] * np.eye(point.shape[1])
        quadratic = Quadratic(gram, np.zeros((0, point.size)), metric * point, size)
        self.run(quadratic, metric, size or 1.0, lam, tol)
        return self.coef.copy()

    def _domain_at(self, lam: float) -> Domain:
        if lam == 0:
            return self.terms.domain(0.0)
        lower, upper, give, first, stop, kind, radius = self._domain
        return Domain(lam * lower, lam * upper, give / lam, first, stop, kind, lam * radius)

    def _stiffnesses(self, curvature: Floats) -> tuple[Floats, Floats]:
        """How firmly the loss holds each unknown and each row.

        It holds an auxiliary variable through the rows that tie that to the others. The rows that
        meet at an unknown share its hold.
        """
        terms, squares = self.terms, self._squares
        compliance = np.append(1 / curvature, np.zeros(terms.n_auxiliary))
        while (unknown := compliance == 0).any():
            held = (_inverse(squares @ compliance) @ squares)[unknown]
            compliance[unknown] = _inverse(held) if held.any() else compliance.max()
        degree = np.bincount(squares.indices, minlength=len(compliance))
        natural = _inverse(squares @ (degree * compliance))
        natural[natural == 0] = 1.0
        low, high = (f.reduceat(natural, terms.start[:-1]) for f in (np.minimum, np.maximum))
        even = (high < EVEN * low)[terms.owner]
        return 1 / compliance, np.where(even, np.sqrt(low * high)[terms.owner], natural)


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)

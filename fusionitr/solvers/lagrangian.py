"""The solver for any penalty that has terms, set up for a problem."""

from bisect import bisect

import numpy as np

from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.projections import Kind
from fusionitr.losses.model import Model
from fusionitr.penalties.minimiser import MAX_STEPS, Minimiser
from fusionitr.penalties.terms import Terms

MEMORY = 10_000_000
"""The most numbers kept from the lambdas already solved, as starts for others."""
RUNAWAY = 1e22
"""A fit whose square is this many times the least loss is a billion times the outcome."""


class Lagrangian:
    """The augmented Lagrangian, as a :class:`QuadraticSolver`. Its iterations are Newton steps."""

    name = "lagrangian"

    def __init__(self, terms: Terms, max_iter: int | None = None) -> None:
        self.minimiser, self.max_iter = Minimiser(terms), int(max_iter or MAX_STEPS)
        self._solved: dict[float, Floats] = {}
        self.exact = self.minimiser.exact
        # A maximum or a linear term always pulls in full, which at a huge lambda swamps the loss.
        self.reaches_infinity = not np.isin(terms.kind, (Kind.MAX, Kind.LINEAR)).any()

    def minimise(
        self, model: Model, lams: Floats, start: Floats, tol: float, max_iter: int
    ) -> tuple[Floats, Ints, Floats]:
        """See :class:`QuadraticSolver`."""
        minimiser, coefs = self.minimiser, np.empty((len(lams), *start.shape))
        n_iter, residuals = np.zeros(len(lams), np.intp), np.zeros(len(lams))
        minimiser.coef[:] = start
        for i, lam in enumerate(lams.tolist()):
            minimiser.state = self._guess(lam)
            n_iter[i], residuals[i] = minimiser.run(
                model.quadratic, model.curvature, model.floor, lam, tol, max_iter
            )
            self._refuse_failure(model, lam, stalled=residuals[i] > tol and n_iter[i] < max_iter)
            coefs[i], self._solved[lam] = minimiser.coef, minimiser.state.copy()
            if len(self._solved) > max(2, MEMORY // len(minimiser.state)):
                del self._solved[next(iter(self._solved))]
        return coefs, n_iter, residuals

    def _refuse_failure(self, model: Model, lam: float, stalled: bool) -> None:
        coef, auxiliary = self.minimiser.coef, self.minimiser.auxiliary
        if not np.vdot(model.curvature, coef**2) < RUNAWAY * model.floor:
            raise SolverError(
                f"The coefficients run off to infinity at lambda {lam:.4g}. Does the penalty fall "
                "without end in a direction that the data do not hold?"
            )
        if stalled and self.minimiser.terms.value(coef, auxiliary) == np.inf:
            raise SolverError("No coefficients were found that meet the penalty's constraints.")

    def _guess(self, lam: float) -> Floats:
        """The state in line with those at the two nearest lambdas, or else the last state."""
        known = sorted(self._solved)
        first = min(max(bisect(known, lam) - 1, 0), len(known) - 2)
        if first >= 0 and lam not in self._solved:
            low, high = known[first : first + 2]
            if -3 < (share := (lam - low) / (high - low)) < 4 and high < 100 * lam:
                return self._solved[low] + share * (self._solved[high] - self._solved[low])
        return self.minimiser.state

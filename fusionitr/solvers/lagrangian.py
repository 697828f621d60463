"""The solver for any penalty that has terms, set up for a problem."""

import numpy as np

from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.continuation import empty_memory
from fusionitr.kernels.projections import Kind
from fusionitr.losses.model import Model
from fusionitr.penalties.minimiser import MAX_STEPS, Minimiser
from fusionitr.penalties.terms import Terms

PLACES, NUMBERS = 128, 10_000_000
"""The most solved lambdas, and the most numbers from them, that are kept as starts for others."""
RUNAWAY = 1e22
"""A fit whose square is this many times the least loss is a billion times the outcome."""


class Lagrangian:
    """The augmented Lagrangian, as a :class:`QuadraticSolver`. Its iterations are Newton steps."""

    name = "lagrangian"

    def __init__(self, terms: Terms, max_iter: int | None = None) -> None:
        self.minimiser, self.max_iter = Minimiser(terms), int(max_iter or MAX_STEPS)
        size = len(self.minimiser.state)
        self._memory = empty_memory(min(max(NUMBERS // size, 2), PLACES), size)
        self.exact = self.minimiser.exact
        # A maximum or a linear term always pulls in full, which at a huge lambda swamps the loss.
        self.reaches_infinity = not np.isin(terms.kind, (Kind.MAX, Kind.LINEAR)).any()

    def minimise(
        self, model: Model, lams: Floats, start: Floats, tol: float, max_iter: int
    ) -> tuple[Floats, Ints, Floats]:
        """See :class:`QuadraticSolver`."""
        self.minimiser.coef[:], parts = start, []
        problem = model.quadratic, model.curvature, model.floor
        while len(lams):
            parts.append(self.minimiser.run(*problem, lams, tol, max_iter, self._memory))
            coefs, n_iter, residuals = parts[-1]
            self._refuse_runaway(model, lams, coefs)
            if residuals[-1] > tol and n_iter[-1] < max_iter:
                self._refuse_infeasible()
            lams = lams[len(coefs) :]
        coefs, n_iter, residuals = map(np.concatenate, zip(*parts, strict=True))
        return coefs, n_iter, residuals

    def _refuse_runaway(self, model: Model, lams: Floats, coefs: Floats) -> None:
        sizes = coefs.reshape(len(coefs), -1) ** 2 @ model.curvature.ravel()
        if not (held := sizes < RUNAWAY * model.floor).all():
            raise SolverError(
                f"The coefficients run off to infinity at lambda {lams[held.argmin()]:.4g}. "
                "Does the penalty fall without end in a direction that the data do not hold?"
            )

    def _refuse_infeasible(self) -> None:
        if self.minimiser.terms.value(self.minimiser.coef, self.minimiser.auxiliary) == np.inf:
            raise SolverError("No coefficients were found that meet the penalty's constraints.")

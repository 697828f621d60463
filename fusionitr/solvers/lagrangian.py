"""The solver for any penalty that has terms, set up for a problem."""

import numpy as np

from fusionitr.errors import SolverError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.kernels.projections import Kind
from fusionitr.losses.model import Model
from fusionitr.penalties.minimiser import MAX_STEPS, Minimiser
from fusionitr.penalties.terms import Terms
from fusionitr.solvers.fista import path_step


class Lagrangian:
    """The augmented Lagrangian, as a :class:`QuadraticSolver`. Its iterations are Newton steps."""

    name = "lagrangian"

    def __init__(self, terms: Terms, max_iter: int | None = None) -> None:
        self.minimiser, self.max_iter = Minimiser(terms), int(max_iter or MAX_STEPS)
        self.exact = self.minimiser.exact
        # A maximum or a linear term always pulls in full, which at a huge lambda swamps the loss.
        self.reaches_infinity = not np.isin(terms.kind, (Kind.MAX, Kind.LINEAR)).any()

    def minimise(
        self, model: Model, lams: Floats, start: Floats, tol: float, max_iter: int
    ) -> tuple[Floats, Ints, Floats]:
        """See :class:`QuadraticSolver`. Each lambda starts in line with the last two answers."""
        minimiser, coefs = self.minimiser, np.empty((len(lams), *start.shape))
        n_iter, residuals = np.zeros(len(lams), np.intp), np.zeros(len(lams))
        minimiser.coef[:], previous = start, minimiser.state
        for i, lam in enumerate(lams.tolist()):
            last = minimiser.state
            minimiser.state, previous = last + path_step(lams, i) * (last - previous), last
            n_iter[i], residuals[i] = minimiser.run(
                model.quadratic, model.curvature, model.floor, lam, tol, max_iter
            )
            coefs[i] = minimiser.coef
        if not np.isfinite(coefs).all():
            raise SolverError("The augmented Lagrangian diverged. Try solver='clarabel'.")
        return coefs, n_iter, residuals

"""Algorithm 1 on some of the rows: the main effect, the modifiers, the weights and the path."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.table import Table
from fusionitr.losses import LeastSquares, Loss, arm_moments
from fusionitr.penalties import Log, PairwiseFusion
from fusionitr.scaf.averaging.pilot import Pilot
from fusionitr.scaf.outcome import Outcome
from fusionitr.scaf.path.moments import Moments
from fusionitr.scaf.path.screening import screen
from fusionitr.scaf.settings import Settings
from fusionitr.solvers import Path, Solution, lambda_grid, solve, solve_path

_RIDGE = 1.0  # in rows, of the unfused fit that gives the adaptive weights


@dataclass(frozen=True, eq=False)
class Design:
    """All rows, as the path method sees them.

    ``columns`` are those of the table, of which the first ``len(blocks)`` may be modifiers, and
    then any others of the main effect. The group lasso fits ``response`` with ``information``,
    which under least squares are the outcome and 1.
    """

    outcome: Outcome
    table: Table
    columns: Floats
    blocks: Ints
    response: Floats
    information: Floats
    weight: Floats
    propensity: Floats

    @classmethod
    def of(cls, pilot: Pilot, propensity: Floats, screening: bool) -> "Design":
        """With very many columns, those of the covariates that matter most to the pilot."""
        table, posterior, weight = pilot.table, pilot.posterior, pilot.frequency * pilot.discount
        n, sizes = weight.sum(), np.bincount(table.block)
        room = np.clip(n / 3, 10, np.clip(n / 50, 120, 400)) if screening else np.inf
        influence = table.by_block @ (posterior.influence**2 * table.moments[1].diagonal())
        order = np.lexsort((-influence, posterior.modifies <= 0.5))
        order = order[sizes[order] <= room]
        kept = np.union1d([0], order[np.cumsum(sizes[order]) <= room])
        # A term may be a modifier only if the pilot finds that likely; the rest go last.
        main_only = (kept >= len(sizes) - len(table.terms)) & (posterior.modifies[kept] <= 0.5)
        standard = table.standardised(np.append(kept[~main_only], kept[main_only]))
        others = [part for part in (pilot.offset, pilot.strata_effects) if part.any()]
        columns = np.column_stack([standard.matrix, *others]) if others else standard.matrix
        blocks = standard.block[: len(standard.block) - main_only.sum()]
        working = (pilot.response, pilot.information)
        return cls(pilot.outcome, standard, columns, blocks, *working, weight, propensity)


@dataclass(frozen=True, eq=False)
class Steps:
    """The method's steps on the training ``rows``."""

    design: Design
    rows: Any
    settings: Settings

    @cached_property
    def first_main(self) -> Floats | None:
        """The main effect if it is fitted first. Under weights 1 / propensity, effects cancel."""
        if self.settings.joint:
            return None
        design, rows = self.design, self.rows
        root = np.sqrt(design.outcome.trial.weight * design.information / design.propensity)[rows]
        return np.linalg.lstsq(design.columns[rows] * root[:, None], design.response[rows] * root)[
            0
        ]

    @cached_property
    def moments(self) -> Moments:
        design, rows, trial = self.design, self.rows, self.design.outcome.trial
        columns, y = design.columns[rows], design.response[rows]
        shared = np.arange(columns.shape[1])
        if self.first_main is not None:
            y, shared = y - columns @ self.first_main, shared[:0]
        weight = design.weight[rows] * design.information[rows]
        sums = arm_moments(np.column_stack([columns, y]), trial.arm[rows], trial.n_arms, weight)
        return Moments(sums, float(design.weight[rows].sum()), shared)

    @cached_property
    def screened(self) -> tuple[Ints, Floats]:
        """The modifiers' columns and a first estimate on them: the lasso's, or a ridge's."""
        settings, blocks = self.settings, self.design.blocks
        x, coef = np.arange(len(blocks)), None
        if settings.screening and len(x) > 1:
            x, coef = screen(self.moments, blocks, settings.group_norm, settings.solver)
        if coef is None or settings.adaptive != "iterated":
            coef = self.moments.refit(np.arange(len(self.moments.sums)), x, _RIDGE)[0]
        return x, coef

    def loss(self, rows: Any) -> Loss:
        """The outcome's loss on these rows, with a coefficient for each arm on the modifiers."""
        design, x, outcome = self.design, self.screened[0], self.design.outcome
        columns = design.columns[rows]
        X = pd.DataFrame(columns[:, x], columns=[design.table.names[j] for j in x], copy=False)
        if self.first_main is None:
            return outcome.on(X, columns, rows, design.weight)
        main = design.columns @ self.first_main
        if outcome.loss is LeastSquares:
            return outcome.on(X, None, rows, design.weight, outcome.y - main)
        return outcome.on(X, main[rows, None], rows, design.weight)

    def path(self, lams: Floats | None = None, **options: Any) -> Path:
        """Solve at these lambdas, or on a grid that holds the user's own."""
        settings, first, loss = self.settings, self.screened[1], self.loss(self.rows)
        penalty = (settings.penalty or PairwiseFusion()).bind(loss.treatments, loss.columns)
        cap = settings.cap / self.design.outcome.unit
        if settings.adaptive == "iterated" and penalty.takes_weights(loss.shape):
            penalty = Log(penalty.convex, cap) if penalty.convex is penalty else penalty
        elif settings.adaptive:
            penalty = penalty.adapted(first, cap)
        start = None if penalty.convex is penalty else first  # a convex path begins fully fused
        if lams is None:
            lams = lambda_grid(loss, penalty, settings.n_lams, solver=settings.solver, start=start)
            lams = lams if settings.lam is None else np.union1d(lams, [settings.lam])[::-1]
        return solve_path(loss, penalty, lams, settings.solver, start=start, **options)

    def refit(self, solution: Solution, labels: Ints) -> Solution:
        """The loss's minimum with one row for each group: a fusion that is total within groups."""
        penalty = PairwiseFusion((labels[:, None] == labels).astype(float))
        lam = 10 * lambda_grid(solution.loss, penalty, 1, solver=self.settings.solver)[0]
        return solve(solution.loss, penalty, lam, self.settings.solver)

    def coefficients(self, solution: Solution) -> tuple[Floats, Floats]:
        """The main effect, and the (columns, M) effects, of a solution."""
        effect = np.zeros((self.design.columns.shape[1], len(solution.coef)))
        effect[self.screened[0]] = solution.fused_coef.T
        if self.first_main is None:
            return solution.shared_coef, effect
        return self.first_main * (solution.shared_coef if solution.loss.n_shared else 1.0), effect

    def predictors(self, solution: Solution, rows: Any) -> Floats:
        """These rows' predictors under every arm."""
        main, effect = self.coefficients(solution)
        return self.design.columns[rows] @ (main[:, None] + effect)

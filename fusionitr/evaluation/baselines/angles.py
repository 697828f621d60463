"""Angle-based direct learning."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from fusionitr.evaluation.baselines.linear import GRID, LinearBaseline, lowest, tuned_lasso
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial
from fusionitr.losses import LeastSquares, arm_moments
from fusionitr.penalties import Penalty
from fusionitr.propensity import fold_propensity
from fusionitr.solvers.dispatch import warn_unconverged
from fusionitr.solvers.task import Task

_TOLERANCE = 1e-5


class AngleBasedRule(LinearBaseline):
    """Angle-based direct learning (Qi et al. 2020), with a group penalty on each covariate.

    Arm a is the vertex ``W[a]`` of a regular simplex in M - 1 dimensions, and the rule gives the
    arm at the smallest angle to ``f(z) = z @ B``. With ``r`` the outcome less a main effect and
    ``p`` the propensity, ``B`` minimises the mean of ``(r - W[a] @ f(z))**2 / p`` plus lambda
    times the sum of the norms of its rows, the intercept's aside. The effects ``W @ B.T`` range
    over the matrices whose columns sum to zero, with the same norms up to a constant, so the
    problem is solved in those terms.

    The main effect is a lasso weighted by ``1 / p``. Lambda minimises the held-out loss.
    """

    def _fit(self, trial: Trial, folds: Ints, rng: np.random.Generator) -> None:
        self._features = Features.fit(trial)
        Z, n_folds = self._standardised(trial.X), folds.max() + 1
        check_entries(n_folds * trial.n_arms * (Z.shape[1] + 1) ** 2, "The arms' Gram matrices")
        weight = trial.weight / fold_propensity(trial, None, folds, rng).received
        weight /= weight.sum()
        self.main_, _ = tuned_lasso(Z[:, 1:], trial.y, weight, folds)
        table = np.column_stack([Z, trial.y - Z @ self.main_])
        cells = arm_moments(table, folds * trial.n_arms + trial.arm, n_folds * trial.n_arms, weight)
        held = cells.reshape(n_folds, trial.n_arms, *cells.shape[1:])
        whole = held.sum(axis=0)

        def error(effects: Floats) -> float:
            coef = np.insert(effects, effects.shape[2], -1, axis=2)
            return float(np.vdot(coef, held @ coef[..., None]))

        slopes = whole[:, :-1, -1]
        lams = 1.5 * np.linalg.norm(slopes - slopes.mean(axis=0), axis=0).max() * GRID
        best = lowest(map(error, effects_path(whole - held, lams)))
        self.lam_ = float(lams[best])
        self.effects_ = next(effects_path(whole[None], lams[[best]]))[0]


class CentredGroupLasso(Penalty):
    """For each run of ``arms`` rows, the norms of its columns but the first. All sum to zero."""

    def __init__(self, arms: int) -> None:
        self.arms = arms

    def expression(self, coef: cp.Expression) -> cp.Expression:
        columns = cp.reshape(coef, (self.arms, -1), order="F")
        penalised = np.arange(columns.shape[1]) >= coef.shape[0] // self.arms
        centred = cp.transforms.indicator([cp.sum(columns, axis=0) == 0])
        return cp.norm(columns, axis=0) @ penalised + centred

    def prox(self, coef: Floats, step: float) -> Floats:
        runs = coef.reshape(-1, self.arms, coef.shape[1])
        runs = runs - runs.mean(axis=1, keepdims=True)
        norms = np.sqrt((runs[..., 1:] ** 2).sum(axis=1, keepdims=True))
        runs[..., 1:] *= np.maximum(norms - step, 0) / np.where(norms > 0, norms, 1)
        return np.asarray(runs.reshape(coef.shape))


def effects_path(moments: Floats, lams: Floats) -> Iterator[Floats]:
    """Yield the (folds, M, d) effects at each lambda. The folds are solved as one problem.

    ``moments`` has the weighted sums of products of ``(1, z, residual)`` for each fold and arm.
    """
    folds, arms, width, _ = moments.shape
    means = moments / moments[..., :1, :1].sum(axis=1, keepdims=True)
    loss = LeastSquares.from_moments(means.reshape(-1, width, width), 1, x=range(width - 1))
    task, coef = Task(loss, CentredGroupLasso(arms), tol=_TOLERANCE), None
    for lam in lams:
        coef = warn_unconverged(task(np.array([lam]), near=coef))[0].coef
        yield coef.reshape(folds, arms, -1)

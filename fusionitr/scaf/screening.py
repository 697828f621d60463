"""The group lasso that separates modifiers from the other covariates: equation (5)."""

from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.penalties import GroupLasso
from fusionitr.scaf.ridge import LEAST_NOISE, Fit, Moments, least_squares
from fusionitr.scaf.settings import Settings
from fusionitr.solvers.dispatch import warn_unconverged
from fusionitr.solvers.task import Task

_STEP = 0.75  # from one lambda to the next
_MOST_STEPS = 25
_FISTA: dict[str, Any] = {"tol": 1e-6, "max_iter": 20_000}  # enough to tell which columns are 0


def screen(moments: Moments, settings: Settings) -> tuple[Ints, Floats]:
    """The columns that the group lasso keeps, the intercept first, and their coefficients.

    Lambda falls from where no covariate is kept until generalised cross-validation,
    ``RSS / (1 - df / n)^2``, stops improving. A lambda is scored by the better of its solution
    and of least squares on its columns, or strong effects would bring in every other covariate.
    """
    blocks = moments.blocks
    loss = moments.loss(np.arange(len(blocks)))
    weights = np.sqrt(np.bincount(blocks))[blocks] * (blocks > 0)
    penalty = GroupLasso(settings.group_norm, weights, blocks)
    options = _FISTA if settings.solver in ("auto", "fista") else {}
    task = Task(loss, penalty, settings.solver, **options)
    lam, arms = task.lambda_max, np.arange(moments.n_arms)
    coef, x = np.zeros(loss.shape), np.arange(1)
    coef[:, x] = least_squares(moments, arms, x).coef  # the solution at the largest lambda
    refits = {x.tobytes(): _refit_gcv(moments, x)}
    best, least = coef, refits[x.tobytes()]
    for step in range(1, _MOST_STEPS):
        [solution] = warn_unconverged(task(np.array([lam * _STEP**step]), coef))
        kept = np.isin(blocks, [0, *blocks[solution.active]])
        coef, x = solution.coef * kept, np.flatnonzero(kept)
        spare = 1 - _degrees_of_freedom(moments, coef, solution.lam * weights) / moments.n
        main = solution.shared_coef if moments.offset is None else moments.offset
        score = _gcv(moments, Fit(arms, x, coef[:, x], main), spare)
        if x.tobytes() not in refits:
            refits[x.tobytes()] = _refit_gcv(moments, x)
        refit = refits[x.tobytes()]
        if min(score, refit) < least * (1 - 1e-4) or refit == least:
            best, least = coef, min(score, refit)
        elif min(score, refit) > 1.01 * least or spare < 0.05 or kept.all():
            break
    x = np.flatnonzero(best.any(axis=0) | (blocks == 0))
    return x, best[:, x]


def _refit_gcv(moments: Moments, x: Ints) -> float:
    spare = 1 - ((moments.n_arms - 1) * len(x) + moments.width) / moments.n
    if spare <= 0.2 and len(x) > 1:
        return np.inf
    return _gcv(moments, least_squares(moments, np.arange(moments.n_arms), x), spare)


def _gcv(moments: Moments, fit: Fit, spare: float) -> float:
    return max(fit.squared_errors(moments).sum() / moments.n, LEAST_NOISE) / max(spare, 1e-3) ** 2


def _degrees_of_freedom(moments: Moments, coef: Floats, lams: Floats) -> float:
    """Those of the ridge regression with the same solution, and one for each norm that it used."""
    norms = np.sqrt(np.bincount(moments.blocks, (coef**2).sum(axis=0)))[moments.blocks]
    x = np.flatnonzero((norms > 0) | (moments.blocks == 0))
    ridge = moments.n * (lams[x] / np.maximum(norms[x], 1e-12) + 1e-9)
    inverse = np.linalg.inv(moments.sums[:, x][:, :, x] + np.diag(ridge))
    taken = (1 - np.einsum("akk->ak", inverse) * ridge).mean(axis=0)
    return float((moments.n_arms - 2) * taken.sum() + len(x) + moments.width)

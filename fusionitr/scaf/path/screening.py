"""The group lasso that separates modifiers from the other covariates: equation (5)."""

from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.penalties import GroupLasso
from fusionitr.scaf.path.moments import Moments
from fusionitr.solvers.dispatch import warn_unconverged
from fusionitr.solvers.task import Task

_STEP = 0.75  # from one lambda to the next
_MOST_STEPS = 25
_FISTA: dict[str, Any] = {"tol": 1e-6, "max_iter": 20_000}  # enough to tell which columns are 0


def screen(moments: Moments, blocks: Ints, norm: Any, solver: str) -> tuple[Ints, Floats]:
    """The columns that the group lasso keeps, the intercept first, and their coefficients.

    ``blocks`` gives the covariate of each of the first columns; the intercept is block 0.

    Lambda falls from where no covariate is kept until generalised cross-validation,
    ``RSS / (1 - df / n)^2``, stops improving. A lambda is scored by the better of its solution
    and of least squares on its columns, or strong effects would bring in every other covariate.
    """
    loss = moments.loss(np.arange(len(blocks)))
    weights = np.sqrt(np.bincount(blocks))[blocks] * (blocks > 0)
    options = _FISTA if solver in ("auto", "fista") else {}
    task = Task(loss, GroupLasso(norm, weights, blocks), solver, **options)
    coef, x = np.zeros(loss.shape), np.arange(1)
    coef[:, x] = moments.refit(np.arange(len(coef)), x)[0]  # the solution at the largest lambda
    refits = {x.tobytes(): _refit_gcv(moments, x)}
    best, least = coef, refits[x.tobytes()]
    for step in range(1, _MOST_STEPS):
        [solution] = warn_unconverged(task(np.array([task.lambda_max * _STEP**step]), coef))
        kept = np.isin(blocks, [0, *blocks[solution.active]])
        coef, x = solution.coef * kept, np.flatnonzero(kept)
        spare = 1 - _degrees_of_freedom(moments, blocks, coef, solution.lam * weights) / moments.n
        score = max(2 * loss.quick_value(coef), moments.least) / max(spare, 1e-3) ** 2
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
    arms = len(moments.sums)
    spare = 1 - ((arms - 1) * len(x) + len(moments.shared)) / moments.n
    if spare <= 0.2 and len(x) > 1:
        return np.inf
    return moments.refit(np.arange(arms), x)[1] / max(spare, 1e-3) ** 2


def _degrees_of_freedom(moments: Moments, blocks: Ints, coef: Floats, lams: Floats) -> float:
    """Those of the ridge regression with the same solution, and one for each norm that it used."""
    norms = np.sqrt(np.bincount(blocks, (coef**2).sum(axis=0)))[blocks]
    x = np.flatnonzero((norms > 0) | (blocks == 0))
    ridge = moments.total * (lams[x] / np.maximum(norms[x], 1e-12) + 1e-9)
    inverse = np.linalg.inv(moments.sums[:, x][:, :, x] + np.diag(ridge))
    taken = (1 - np.einsum("akk->ak", inverse) * ridge).mean(axis=0)
    return float((len(coef) - 2) * taken.sum() + len(x) + len(moments.shared))

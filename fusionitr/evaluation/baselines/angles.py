"""Angle-based direct learning."""

import warnings
from collections.abc import Iterator

import numpy as np

from fusionitr.errors import ConvergenceWarning
from fusionitr.evaluation.baselines.linear import GRID, LinearBaseline, lowest, tuned_lasso
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial
from fusionitr.propensity import fold_propensity

_TOLERANCE, _MOST_STEPS = 1e-5, 10_000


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
        shape = (n_folds, trial.n_arms, Z.shape[1])
        check_entries(int(np.prod(shape)) * Z.shape[1], "The arms' Gram matrices")
        weight = trial.weight / fold_propensity(trial, None, folds, rng).received
        weight /= weight.sum()
        self.main_, _ = tuned_lasso(Z[:, 1:], trial.y, weight, folds)
        residual = trial.y - Z @ self.main_
        grams, moments = np.zeros((*shape, Z.shape[1])), np.zeros(shape)
        for fold, arm in np.ndindex(n_folds, trial.n_arms):
            rows = (folds == fold) & (trial.arm == arm)
            weighted = Z[rows].T * weight[rows]
            grams[fold, arm], moments[fold, arm] = weighted @ Z[rows], weighted @ residual[rows]

        gram, moment = grams.sum(axis=0), moments.sum(axis=0)
        largest = np.linalg.norm(moment - moment.mean(axis=0), axis=0).max()
        lams = 1.5 * largest * GRID
        kept = 1 - np.bincount(folds, weight)[:, None, None]
        best = lowest(
            np.sum(coef * ((grams @ coef[..., None])[..., 0] / 2 - moments))
            for coef in effects_path(
                (gram - grams) / kept[..., None], (moment - moments) / kept, lams
            )
        )
        self.lam_ = float(lams[best])
        *_, self.effects_ = effects_path(gram, moment, lams[: best + 1])


def effects_path(gram: Floats, moment: Floats, lams: Floats) -> Iterator[Floats]:
    """Yield for each lambda the (M, d) effects ``C``, with columns summing to zero, that minimise

        sum_a (C[a] @ gram[a] @ C[a] / 2 - moment[a] @ C[a]) + lambda * sum_{k > 0} |C[:, k]|

    by accelerated proximal gradient steps. The package's solvers do not take the constraint.
    Problems that are stacked along a leading axis, such as folds, are solved together.
    """
    step = 1 / np.linalg.eigvalsh(gram).max()
    tolerance = _TOLERANCE * step * np.abs(moment).max()
    coef = np.zeros_like(moment)
    for lam in lams:
        point, age = coef, 0
        for _ in range(_MOST_STEPS):
            new = point - step * ((gram @ point[..., None])[..., 0] - moment)
            new -= new.mean(axis=-2, keepdims=True)
            norms = np.sqrt((new[..., 1:] ** 2).sum(axis=-2, keepdims=True))
            new[..., 1:] *= np.maximum(norms - step * lam, 0) / np.where(norms > 0, norms, 1)
            move, change, coef = new - point, new - coef, new
            if np.abs(move).max() <= tolerance:
                break
            age = age + 1 if np.vdot(move, change) > 0 else 0
            point = coef + age / (age + 3) * change
        else:
            warnings.warn("The angle-based fit did not converge.", ConvergenceWarning, stacklevel=2)
        yield coef

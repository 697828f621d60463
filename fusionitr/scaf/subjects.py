"""Rows of one subject share part of their noise, so they are worth less than separate rows.

With a correlation ``rho`` between them, the mean of ``m`` such rows is as precise as that of
``m / (1 + (m - 1) rho)`` separate ones. The shared part cancels between a subject's different arms.
"""

from dataclasses import replace

import numpy as np

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.trial import Trial
from fusionitr.losses import arm_moments
from fusionitr.scaf.design import Design, Rows
from fusionitr.scaf.ridge import Fit, Posterior


def clustered(trial: Trial) -> bool:
    """Whether there are several subjects, and some of them have several rows."""
    sizes = np.ones(1) if trial.subject is None else np.bincount(trial.subject, trial.weight)
    return len(sizes) > 1 and bool(sizes.max() > 1)


def repeats(rows: Rows) -> Ints | None:
    """A code for each row's subject and arm, if some subject has an arm more than once."""
    trial = rows.trial
    if trial.subject is None:
        return None
    cell = np.unique(trial.subject * trial.n_arms + trial.arm, return_inverse=True)[1]
    return cell if np.bincount(cell[rows.index], trial.weight[rows.index]).max() > 1 else None


def discounted(rows: Rows, cell: Ints, correlation: float) -> Rows:
    """The rows, weighted for this correlation within each cell."""
    others = np.maximum(np.bincount(cell, rows.trial.weight) - 1, 0)[cell]
    return replace(rows, weight=rows.weight / (1 + others * correlation))


def correlation(rows: Rows, cell: Ints, design: Design, fitted: Posterior) -> float:
    """The share of the noise's variance that does not show within cells."""
    trial, index = rows.trial, rows.index
    residual = np.concatenate(
        [fitted.fit.residuals(design.table_of(rows, p), trial.arm[p]) for p in rows.parts()]
    )
    size, total, squares = (
        np.bincount(cell[index], trial.weight[index] * residual**power) for power in range(3)
    )
    many = size > 1
    within = (squares[many] - total[many] ** 2 / size[many]).sum() / (size[many] - 1).sum()
    return float(np.clip(1 - within / fitted.noise, 0, 1))


def main_effect(rows: Rows, design: Design, fit: Fit, folds: Ints) -> Floats:
    """The main effect of a fit, learned again by the ridge that best predicts held-out subjects.

    While the arms are compared, it helps that the main effect soaks up the subjects' own levels.
    For a new subject, that part of it would be noise.
    """
    centred = replace(fit, coef=fit.coef - fit.coef.mean(axis=0), main=np.zeros_like(fit.main))
    sums = np.zeros((folds.max() + 1, len(fit.main) + 1, len(fit.main) + 1))
    for part in rows.parts():
        table = design.table_of(rows, part)
        table[:, -1] = centred.residuals(table, rows.trial.arm[part])
        sums += arm_moments(table, folds[part], len(sums), rows.weight[part])
    total = sums.sum(axis=0)

    def ridge(gram: Floats, penalty: float) -> Floats:
        diagonal = penalty * total[0, 0] * (np.arange(len(fit.main)) > 0)
        return np.linalg.solve(gram[:-1, :-1] + np.diag(diagonal), gram[:-1, -1])

    def error(penalty: float) -> float:
        changes = [np.append(-ridge(total - fold, penalty), 1) for fold in sums]
        return float(sum(c @ fold @ c for c, fold in zip(changes, sums, strict=True)))

    main = ridge(total, min(np.geomspace(1e2, 1e-6, 17), key=error))
    main[fit.x] -= fit.coef.mean(axis=0)
    return main


def shared_errors(size: Floats, total: Floats, squares: Floats) -> Floats:
    """The part of each subject's squared errors that generalised least squares leaves out.

    The arguments are (subjects, fits) sums of the weight times the residual's powers 0, 1 and 2.
    All fits are judged under one correlation, that of the most accurate.
    """
    between = total**2 / size
    k = int(squares.sum(axis=0).argmin())
    spare, variance = np.maximum(size[:, k] - 1, 0).sum(), squares[:, k].sum() / size[:, k].sum()
    if spare < 1 or variance <= 0:
        return np.zeros_like(squares)
    rho = np.clip(1 - (squares - between)[:, k].sum() / spare / variance, 0, 0.99)
    return np.asarray(between * size * rho / (1 - rho + size * rho))

"""Rows of one subject share part of their noise, so they are worth less than separate rows.

With a correlation ``rho`` between them, the mean of ``m`` such rows is as precise as that of
``m / (1 + (m - 1) rho)`` separate ones. The shared part cancels between a subject's different arms.
"""

from dataclasses import replace

import numpy as np

from fusionitr.arrays import Floats, Ints
from fusionitr.scaf.design import Design, Rows
from fusionitr.scaf.ridge import Posterior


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

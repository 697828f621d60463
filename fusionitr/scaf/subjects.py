"""What the rows of one subject share beyond a common level, and what follows for the model.

A subject may answer to a whole cluster of arms in a way that no covariate explains. Its rows in
that cluster are then worth less than their number, and they show which arms belong together.
"""

import numpy as np
from scipy import sparse

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.trial import Trial


def affinity(trial: Trial, cluster: Ints, residual: Floats) -> Floats:
    """(M, M): the log Bayes factor that two arms share a cluster, from their subjects' residuals.

    Fisher's ``z`` of a pair's correlation over ``n`` subjects is taken as normal, with variance
    ``1 / (n - 3) + t``, about one mean within the clusters and another between them. The gap
    between those means is lessened by two standard errors, so that chance makes no affinity.
    """
    assert trial.subject is not None
    places, shape = (trial.subject, trial.arm), (trial.subject.max() + 1, trial.n_arms)
    cells = sparse.csc_array((trial.copies * residual, places), shape)
    met = sparse.csc_array((trial.copies, places), shape).sign()
    squares, n = (cells.power(2).T @ met).toarray(), (met.T @ met).toarray()
    pairs = (n > 3) & (squares * squares.T > 0) & ~np.eye(trial.n_arms, dtype=bool)
    same, found = (cluster[:, None] == cluster)[pairs].astype(np.intp), np.zeros(n.shape)
    if same.all() or not same.any():
        return found
    r = (cells.T @ cells).toarray()[pairs] / np.sqrt(squares * squares.T)[pairs]
    z, variance = np.arctanh(r.clip(-0.99, 0.99)), 1 / (n[pairs] - 3)
    means = np.bincount(same, z / variance) / np.bincount(same, 1 / variance)
    variance += max(np.average((z - means[same]) ** 2 - variance, weights=variance**-2), 0)
    error = np.sqrt(np.sum(2 / np.bincount(same, 1 / variance)))  # each pair is counted twice
    found[pairs] = max(means[1] - means[0] - 2 * error, 0) * (z - means.mean()) / variance
    return found


def discount(trial: Trial, cluster: Ints, residual: Floats, information: Floats) -> Floats:
    """The worth of a subject's ``m`` rows in one cluster of arms: ``1 / (1 + (m - 1) rho)`` each.

    An analysis of variance gives their correlation rho, with the means of the arms taken out, and
    those of subjects who met several clusters. It is moved by one standard error: up if each
    subject met one, and otherwise down, since the discount also weakens what is learned within a
    centre.
    """
    assert trial.subject is not None
    cell = np.unique(trial.subject * trial.n_arms + cluster[trial.arm], return_inverse=True)[1]
    weight, size = trial.copies * information, np.bincount(cell, trial.copies)
    df, crossed = len(size) - trial.n_arms, len(size) > trial.subject.max() + 1
    factors = [trial.arm]
    if crossed:  # a subject with one arm keeps its mean
        subject_of_cell = np.zeros(len(size), np.intp)
        subject_of_cell[cell] = trial.subject
        several = np.bincount(subject_of_cell) > 1
        factors.append(np.where(several[trial.subject], 1 + trial.subject, 0))
        df -= int(several.sum() - several.all())
    for code in factors:
        means = np.bincount(code, weight * residual) / np.maximum(np.bincount(code, weight), 1e-300)
        residual = residual - means[code]
    noise = weight @ (information * residual**2) / weight.sum()
    if df <= 0 or noise <= 0 or size.max() <= 1:
        return np.ones(len(cell))
    between = np.sum(np.bincount(cell, weight * residual) ** 2 / np.bincount(cell, weight)) / df
    error = np.sqrt(2 / df) * (-1 if crossed else between / noise)
    rho = np.clip((between / noise - 1 + error) / (size.mean() - 1), 0, 1)
    return np.asarray(1 / (1 + rho * (size - 1))[cell])

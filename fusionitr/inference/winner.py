"""The winner's curse: the arm that came first was probably lucky."""

import numpy as np

from fusionitr.inputs.arrays import Floats

_DRAWS = 4000


def winners_luck(merits: Floats, covariance: Floats, control: int | None = None) -> float:
    """By how many standard errors the largest of these estimates is expected to be too high.

    It is a parametric bootstrap. Estimates lie further apart than the truth does, so the merits
    are first drawn together until their variance is what the noise leaves unexplained. With a
    control, it is the luck in the winner's lead over it, when the control does not itself win.

    Examples
    --------
    A clear winner owes nothing to luck. The best of ten equals owes the mean of the largest of ten
    normal variables.

    >>> [round(winners_luck(m, np.eye(10)), 1) + 0 for m in (20 * np.eye(10)[0], np.zeros(10))]
    [0.0, 1.5]
    """
    order = np.argsort(merits)  # so that the arms' labels do not matter
    merits, covariance = merits[order], covariance[np.ix_(order, order)]
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    errors = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(merits))) @ root
    errors = np.vstack([errors, -errors])
    noise = np.trace(covariance) / len(merits) - covariance.mean()
    truth = merits * np.sqrt(1 - noise / max(merits.var(), noise))
    winner = (truth + errors).argmax(axis=1)
    if control is not None:
        errors = errors - errors[:, order == control]
    luck, spread = errors[np.arange(_DRAWS), winner], errors.std(axis=0)[winner]
    return float(np.mean(luck[spread > 0] / spread[spread > 0]))

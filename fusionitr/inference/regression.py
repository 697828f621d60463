"""Weighted least squares within sets of rows, with two estimates of its covariance.

An estimate is a weighted sum ``L @ y`` of the rows. With ``e`` the residuals, and sums taken over
each subject's rows,

    sandwich = sum over subjects of (sum L e)(sum L e)'
    pooled   = noise variance * L L'  +  subjects' variance * sum over subjects of (sum L)(sum L)'

The sandwich allows any variances and any dependence within a subject, but is far too small for an
arm that happened to have no event, or no large value. The pooled one is right in just that case,
when the arms are alike. Each contrast takes the larger, so a difference is claimed only if both
agree.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial

_TINY = 1e-9


@dataclass(frozen=True)
class Contrasts:
    """Several vectors of k estimates. What the data cannot give is NaN.

    ``estimate`` and ``df`` are (count, k), and the covariances (count, k, k).
    """

    estimate: Floats
    sandwich: Floats
    pooled: Floats
    df: Floats

    @property
    def error(self) -> Floats:
        """The standard errors."""
        variance = np.maximum(self.sandwich, self.pooled).diagonal(axis1=1, axis2=2)
        return np.where(np.isnan(self.estimate), np.nan, np.sqrt(variance))

    def wald(self) -> Floats:
        """``d' V^-1 d`` over the estimates that exist, under the less favourable covariance."""
        known = ~np.isnan(self.estimate)
        both, identity = known[:, :, None] & known[:, None, :], np.eye(known.shape[1])
        found = np.nan_to_num(self.estimate)[..., None]
        forms = [
            (found.mT @ np.linalg.solve(np.where(both, covariance, identity), found))[:, 0, 0]
            for covariance in (self.sandwich + _TINY * self.pooled, self.pooled)
        ]
        return np.asarray(np.minimum(*forms))


@dataclass(frozen=True)
class Fits:
    """The k coefficients of each of G sets of rows.

    Attributes
    ----------
    estimate : (G, k) array
    sandwich, pooled : (G, k, G, k) arrays
    noise : (G, k, 2) array
        The variance that the residuals give each estimate, by the sandwich and pooled.
    df : (G, k) array
        Its degrees of freedom.
    most_df : float
        The number of subjects, less one.
    """

    estimate: Floats
    sandwich: Floats
    pooled: Floats
    noise: Floats
    df: Floats
    most_df: float

    def each(self) -> Contrasts:
        """The sets' own estimates."""
        sets = np.arange(len(self.estimate))
        own = (covariance[sets, :, sets] for covariance in (self.sandwich, self.pooled))
        return Contrasts(self.estimate, next(own), next(own), self.df)

    def differences(self, first: Ints, second: Ints) -> Contrasts:
        """Each first set less each second one, with Welch's degrees of freedom."""
        sandwich, pooled = (
            V[first, :, first] + V[second, :, second] - V[first, :, second] - V[second, :, first]
            for V in (self.sandwich, self.pooled)
        )
        spread = self.noise**2 / self.df[..., None]
        df = self._welch(self.noise[first] + self.noise[second], spread[first] + spread[second])
        return Contrasts(self.estimate[first] - self.estimate[second], sandwich, pooled, df)

    def averages(self, weights: Floats) -> "Fits":
        """Averages of the sets, one for each row of ``weights``."""
        totals = weights.sum(axis=1, keepdims=True)
        shares = weights / np.where(totals > 0, totals, 1)
        sandwich, pooled = (
            np.einsum("ga,aibj,hb->gihj", shares, V, shares, optimize=True)
            for V in (self.sandwich, self.pooled)
        )
        noise = np.tensordot(shares**2, self.noise, 1)
        df = self._welch(noise, np.tensordot(shares**4, self.noise**2 / self.df[..., None], 1))
        estimate = np.where(totals > 0, shares @ np.nan_to_num(self.estimate), np.nan)
        return Fits(estimate, sandwich, pooled, noise, df, self.most_df)

    def spread(self, column: int) -> Contrasts:
        """All differences between the sets in one coefficient, as a single vector.

        The degrees of freedom are those of Welch's analysis of variance, at equal weights.
        """
        known = np.flatnonzero(~np.isnan(self.estimate[:, column]))
        basis = np.eye(len(self.estimate))[known[1:]] - np.eye(len(self.estimate))[known[:1]]
        sandwich, pooled = (
            (basis @ V[:, column, :, column] @ basis.T)[None] for V in (self.sandwich, self.pooled)
        )
        count, unsure = len(known), np.sum(1 / self.df[known, column])
        df = min((count**2 - 1) / (3 * (1 - 1 / count) ** 2 * unsure), self.most_df)
        estimate = basis @ np.nan_to_num(self.estimate[:, column])
        return Contrasts(estimate[None], sandwich, pooled, np.full((1, len(basis)), df))

    def slopes(self) -> "Fits":
        """Without each set's first coefficient."""
        sandwich, pooled = (V[:, 1:, :, 1:] for V in (self.sandwich, self.pooled))
        estimate, noise, df = (part[:, 1:] for part in (self.estimate, self.noise, self.df))
        return Fits(estimate, sandwich, pooled, noise, df, self.most_df)

    def _welch(self, variance: Floats, spread: Floats) -> Floats:
        df = np.divide(variance**2, spread, out=np.full_like(spread, np.inf), where=spread > 0)
        return np.minimum(df.min(axis=-1), self.most_df)


def regress(
    trial: Trial,
    weight: Floats,
    sets: Ints,
    count: int,
    design: Floats,
    event_size: float = 0.0,
    added: Floats | None = None,
) -> Fits:
    """Regress ``trial.y`` on the columns of ``design`` within each set of rows.

    The sandwich's residuals are enlarged by their subject's leverage: HC2 for single rows.

    Parameters
    ----------
    weight : (n,) array
        The regression's weights, which include the trial's frequencies.
    sets : (n,) array
        Each row's set, from 0 up to ``count``.
    event_size : float
        For a discrete outcome. The pooled variance counts one residual of this size beyond those
        seen, so that it is never 0.
    added : (n, G * k) array, optional
        Its mean over the rows is added to the estimates, and its variance to theirs.
    """
    n, k = design.shape
    check_entries(2 * (count * k) ** 2, "The covariance of the groups' coefficients")
    # Without subjects, a row of weight w is w independent patients.
    subject = np.arange(n) if trial.subject is None else trial.subject
    copies = trial.weight if trial.subject is None else np.ones(n)
    estimate, share, residual = _least_squares(design, trial.y, weight, sets, count)
    if trial.subject is None:
        leverage = np.vecdot(design, share)
    else:
        leverage = _leverage(design, share, weight, subject * count + sets)
    free = np.maximum(1 - leverage / copies, _TINY)

    places = (sets[:, None] * k + np.arange(k)).ravel(), np.arange(0, n * k + 1, k)
    members = sparse.csc_array((np.ones(n), subject, np.arange(n + 1))).tocsr()

    def by_row(values: Floats) -> sparse.csr_array:
        return sparse.csr_array((values.ravel(), *places), (n, count * k))

    def by_subject(values: Floats) -> sparse.csr_array:
        return by_row(values) if trial.subject is None else members @ by_row(values)

    share /= np.sqrt(copies)[:, None]
    total = (trial.weight @ residual**2 + event_size**2) / (trial.weight @ free) + _TINY
    shared = total * subject_correlation(trial, residual)
    pooled = (total - shared) * _gram(by_row(share))
    if shared:
        pooled += shared * _gram(by_subject(share))
    scores = by_subject(share * (residual / np.sqrt(free))[:, None])
    sandwich = _gram(scores)
    noise = np.column_stack([sandwich.diagonal(), pooled.diagonal()]).reshape(count, k, 2)
    # Each estimate's effective number of subjects (Kish), less one.
    parts = by_subject(share**2)
    fourth = parts.multiply(parts).T @ (np.bincount(subject) / np.bincount(subject, copies))
    df = np.maximum(parts.sum(axis=0) ** 2 / np.maximum(fourth, 1e-300) - 1, 1)
    if added is not None:
        mean = trial.weight @ added / trial.weight.sum()
        share_of_mean = trial.weight / np.sqrt(copies) / trial.weight.sum()
        influence = members @ (share_of_mean[:, None] * (added - mean))
        own, cross = influence.T @ influence, scores.T @ influence
        estimate += mean.reshape(count, k)
        sandwich, pooled = sandwich + own + cross + cross.T, pooled + own
    subjects = trial.weight.sum() if trial.subject is None else subject.max() + 1
    sandwich, pooled = (V.reshape(count, k, count, k) for V in (sandwich, pooled))
    return Fits(estimate, sandwich, pooled, noise, df.reshape(count, k), max(subjects - 1.0, 1.0))


def assuming_equal_variance(fits: Fits, df: float) -> Fits:
    """The textbook analysis: the pooled covariance alone, with its own degrees of freedom."""
    return replace(fits, sandwich=fits.pooled, df=np.full_like(fits.df, df), most_df=df)


def subject_correlation(trial: Trial, residual: Floats) -> float:
    """The correlation between the residuals of two rows of one subject, kept within [0, 1)."""
    if trial.subject is None or trial.subject.max() + 1 == len(trial) or not residual.any():
        return 0.0
    pairs, products = (
        np.sum(np.bincount(trial.subject, values) ** 2) - values @ values
        for values in (trial.weight, trial.weight * residual)
    )
    variance = np.average(residual**2, weights=trial.weight)
    return float(np.clip(products / pairs / variance, 0, 1 - _TINY))


def _least_squares(
    design: Floats, y: Floats, weight: Floats, sets: Ints, count: int
) -> tuple[Floats, Floats, Floats]:
    """Each set's coefficients, NaN if not estimable; each row's share in them; the residuals."""
    weighted, members = weight[:, None] * design, rows_by_arm(sets, count)
    grams = np.array([weighted[rows].T @ design[rows] for rows in members])
    inverses = np.linalg.pinv(grams, _TINY, hermitian=True)
    share, coef = np.empty_like(weighted), np.empty(grams.shape[:2])
    for g, rows in enumerate(members):
        share[rows] = own = weighted[rows] @ inverses[g]
        coef[g] = y[rows] @ own
    estimable = np.abs(np.vecdot(inverses, grams) - 1) < 1e-6
    return np.where(estimable, coef, np.nan), share, y - np.vecdot(design, coef[sets])


def _leverage(design: Floats, share: Floats, weight: Floats, cell: Ints) -> Floats:
    """For each row, how much of a shift of its whole cell the fit would absorb there."""
    cell = np.unique(cell, return_inverse=True)[1]
    absorbed = sum(
        np.bincount(cell, weight * column) * np.bincount(cell, own)
        for column, own in zip(design.T, share.T, strict=True)
    )
    return np.asarray(absorbed / np.bincount(cell, weight))[cell]


def _gram(matrix: sparse.csr_array) -> Floats:
    return np.asarray((matrix.T @ matrix).toarray())

"""The fit of one partition of the arms under normal priors, from per-arm moments.

The table's columns are an intercept, the main effect's other columns, and last the outcome. With
``s`` a row without its outcome and ``x`` its modifiers (the intercept first), the model is::

    y = s @ main + x @ (centre[group[arm]] + deviation[arm]) + noise

Each coefficient is normal about 0, with a variance that is given as a multiple of the noise's.
Huge variances give least squares. The noise's variance is profiled out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.losses import LeastSquares

LEAST_NOISE = 1e-8
"""The outcome has variance 1; a noise variance below this is taken to be this."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Each arm's weighted sums of products of the table's columns.

    ``blocks`` gives the covariate of the first columns, which are those that may be modifiers; the
    intercept is block 0. ``unseen`` counts the covariates that were left out of the table.
    ``offset`` is a main effect that was fitted first and is already taken out of the outcome.
    """

    sums: Floats
    blocks: Ints
    unseen: int = 0
    offset: Floats | None = None

    @cached_property
    def total(self) -> Floats:
        return self.sums.sum(axis=0)

    @property
    def n(self) -> float:
        return float(self.total[0, 0])

    @property
    def n_arms(self) -> int:
        return len(self.sums)

    @property
    def width(self) -> int:
        """The number of columns, without the outcome."""
        return self.sums.shape[1] - 1

    def loss(self, x: Ints, treatments: Any = None, columns: Any = None) -> LeastSquares:
        """The convex layer's loss, with a coefficient for each arm on the columns ``x``."""
        shared = np.arange(self.width if self.offset is None else 0)
        return LeastSquares.from_moments(
            self._conditioned, self.n, x=x, shared=shared, treatments=treatments, columns=columns
        )

    @cached_property
    def _conditioned(self) -> Floats:
        """The sums, with a trace of noise in the covariates if some differ only by rounding.

        Least squares would otherwise fit that rounding, with coefficients that swamp all digits.
        """
        values, vectors = np.linalg.eigh(self.total[:-1, :-1] / self.n)
        products = self.sums[:, :, :-1] @ vectors[:, values < 1e-8]
        if np.abs(products).max(initial=0) < 1e-11 * self.n:  # any dependence is exact
            return self.sums
        return self.sums + self.sums[:, :1, :1] * np.diag([0.0, *[1e-7] * (self.width - 1), 0.0])

    def less(self, main: Floats) -> "Moments":
        """The moments with ``y - s @ main`` in place of ``y``."""
        change = np.append(-main, 1.0)
        sums = self.sums.copy()
        sums[:, :, -1] = self.sums @ change
        sums[:, -1, :] = change @ sums
        if sums[:, -1, -1].sum() < 1e-12 * self.n:  # only rounding error is left
            sums[:, -1, :] = sums[:, :, -1] = 0
        return replace(self, sums=sums, offset=main)


@dataclass(frozen=True, eq=False)
class Prior:
    """The modifiers' columns ``x``, and the variances of centres, main effect and deviations."""

    x: Ints
    centre: Floats
    main: Floats
    deviation: Floats | None = None

    @classmethod
    def flat(cls, moments: Moments, x: Ints) -> "Prior":
        """Least squares. What the data leave undetermined is taken to be 0."""
        huge = 1e9 / moments.n
        return cls(x, np.full(len(x), huge), np.full(moments.width, huge))


@dataclass(frozen=True, eq=False)
class Fit:
    """``y = s @ main + s[x] @ coef[arm]``, where arms with one label have one row of ``coef``."""

    labels: Ints
    x: Ints
    coef: Floats
    main: Floats

    @property
    def n_groups(self) -> int:
        return int(self.labels.max()) + 1

    def residuals(self, table: Floats, arm: Ints) -> Floats:
        effect = np.einsum("ik,ik->i", table[:, self.x], self.coef[arm])
        return table @ np.append(-self.main, 1.0) - effect

    def residual_products(self, moments: Moments) -> Floats:
        """Each arm's weighted sums of the residual times each column."""
        return (moments.sums @ self._to_residual(moments)[:, :, None])[:, :, 0]

    def squared_errors(self, moments: Moments) -> Floats:
        """Each arm's weighted sum of squared residuals."""
        return np.einsum("ak,ak->a", self._to_residual(moments), self.residual_products(moments))

    def _to_residual(self, moments: Moments) -> Floats:
        """For each arm, the vector whose product with a row of the table is its residual."""
        main = self.main if moments.offset is None else self.main - moments.offset
        rows = np.tile(np.append(-main, 1.0), (len(self.coef), 1))
        rows[:, self.x] -= self.coef
        return rows


@dataclass(frozen=True, eq=False)
class Posterior:
    """A fit, and what the choice of priors and partitions needs to know about it.

    Attributes
    ----------
    evidence : float
        The log marginal likelihood, up to a constant of the data.
    noise : float
        The estimated variance of the noise.
    inverse, cross, slope : arrays
        For each group: the inverse of its ridged Gram matrix, the modifiers' products with every
        column, and the product of these two.
    reduced : (q + 1, q + 1) array
        The total moments once the groups' effects are integrated out.
    main_df : (q,) array
        The degrees of freedom that each column of the main effect takes.
    """

    fit: Fit
    prior: Prior
    evidence: float
    noise: float
    inverse: Floats
    cross: Floats
    slope: Floats
    reduced: Floats
    main_df: Floats


def posterior(moments: Moments, labels: Ints, prior: Prior) -> Posterior:
    """Integrate out the deviations, centres and main effect in turn, and substitute back."""
    x, cross, reduced, log_det = prior.x, moments.sums[:, prior.x], moments.total, 0.0
    if prior.deviation is not None:
        _, arm_slope, reduced, log_det = _integrate(cross, x, prior.deviation, reduced)
        cross = arm_slope / prior.deviation[:, None]
    cross = pool(cross, labels)
    inverse, slope, reduced, more = _integrate(cross, x, prior.centre, reduced)

    main, main_df, log_det = np.zeros(moments.width), np.zeros(moments.width), log_det + more
    if moments.offset is None:
        root = lapack.dpotrf(reduced[:-1, :-1] + np.diag(1 / prior.main), lower=True, clean=True)[0]
        half = lapack.dtrtri(root, lower=True)[0]
        main = (half @ reduced[:-1, -1]) @ half
        main_df = 1 - np.einsum("jk,jk->k", half, half) / prior.main
        log_det += float(np.log(root.diagonal() ** 2 * prior.main).sum())

    change = np.append(-main, 1.0)
    coef = (slope @ change)[labels]
    fit_labels = labels
    if prior.deviation is not None:
        coef = coef + arm_slope @ change - (arm_slope[:, :, x] @ coef[:, :, None])[:, :, 0]
        fit_labels = np.arange(len(labels))
    df = max(moments.n - 1, 1.0)
    noise = max(float(reduced[-1] @ change) / df, LEAST_NOISE)
    fit = Fit(fit_labels, x, coef, main if moments.offset is None else moments.offset)
    evidence = -(df * np.log(noise) + log_det) / 2
    return Posterior(fit, prior, evidence, noise, inverse, cross, slope, reduced, main_df)


def least_squares(moments: Moments, labels: Ints, x: Ints) -> Fit:
    """The unpenalised refit of a partition."""
    return posterior(moments, labels, Prior.flat(moments, x)).fit


def pool(values: Floats, labels: Ints) -> Floats:
    """Sum an array with one entry an arm over each group."""
    order = np.argsort(labels, kind="stable")
    if labels[order[-1]] + 1 == len(labels):
        return values[order]
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(labels[order], prepend=-1)))


def in_order(labels: Ints) -> Ints:
    """Number the groups from 0 in the order of their first arms, so that partitions compare."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _integrate(
    cross: Floats, x: Ints, variance: Floats, total: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """Take each group's ridge regression on ``x`` out of the total moments (a Schur complement)."""
    groups, d, width = cross.shape
    ridged = cross[:, :, x] + np.diag(1 / variance)
    both = np.empty((groups, d, width + d))
    both[:, :, :width], both[:, :, width:] = cross, np.eye(d)
    solved = np.asarray(np.linalg.solve(ridged, both), dtype=float)
    slope = solved[:, :, :width]
    reduced = total - cross.reshape(-1, width).T @ slope.reshape(-1, width)
    log_det = np.linalg.slogdet(ridged)[1].sum() + groups * np.log(variance).sum()
    return solved[:, :, width:], slope, reduced, float(log_det)

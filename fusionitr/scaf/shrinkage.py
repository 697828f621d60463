"""Empirical Bayes: which covariates modify the effect, and how far to shrink each.

A covariate's slopes are either all equal (the spike) or normal across the groups with some
variance (the slab). The share of modifiers and the typical variance are unknown, and are
integrated over a grid. Each covariate is judged given the others, until none changes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.scaf.ridge import Moments, Posterior, Prior, pool, posterior

_ROUNDS = 25
_SETTLED = 0.02  # a change of evidence that no longer matters
_RELATED = 0.3  # covariates more correlated than this do not enter or leave in the same round
_SLAB_WIDTH = 1.2  # of the log variance about its typical value


@dataclass(frozen=True, eq=False)
class Shrunken:
    """A posterior under learned variances, and its evidence less the cost of learning them."""

    posterior: Posterior
    evidence: float
    sure: Ints  # the columns that are more likely modifiers than not


def first_prior(moments: Moments, x: Ints, variance: Floats | float = 1.0) -> Prior:
    """A vague prior to start from."""
    main = np.full(moments.width, 1.0)
    main[0] = 1e3
    return Prior(x, np.broadcast_to(variance, x.shape), main)


def shrink(
    moments: Moments,
    labels: Ints,
    prior: Prior,
    *,
    keep: float | None,
    learn_main: bool = True,
) -> Shrunken:
    """Learn the prior of one partition, starting from ``prior``.

    A covariate is a modifier while its posterior probability exceeds ``keep``. With
    ``keep=None`` the modifiers stay as they are and only their variances are learned.
    """
    blocks = moments.blocks
    pooled = pool(moments.sums[:, : len(blocks)], labels)
    grid = _Grid(moments, len(pooled))
    current, refused = posterior(moments, labels, prior), np.zeros(blocks[-1] + 1, dtype=np.intp)
    for _ in range(_ROUNDS):
        prior = current.prior
        gains = _gains(moments, pooled, current, grid.variances)
        used = np.zeros(len(gains), dtype=bool)
        used[blocks[prior.x]] = True
        if keep is None:
            gains[~used] = 0
        chance, variance, log_marginal = grid.weigh(gains)
        wanted = used if keep is None else _step(moments, used, chance, keep, refused)
        refused += used & ~wanted
        before = np.zeros(len(chance))
        before[blocks[prior.x]] = prior.centre
        variance = np.where(used, before**0.2 * variance**0.8, variance)
        x = np.flatnonzero(wanted[blocks])
        main = _main_variances(current) if learn_main and moments.offset is None else prior.main
        previous, current = current, posterior(moments, labels, Prior(x, variance[blocks[x]], main))
        settled = _SETTLED * (1 + learn_main * moments.width / 2)
        if (wanted == used).all() and abs(current.evidence - previous.evidence) < settled:
            break
    fitted = sum(grid.at(gains[b], variance[b]) for b in np.flatnonzero(wanted))
    sure = x if keep is None else x[(chance[blocks[x]] > 0.5) | (x == 0)]
    return Shrunken(current, current.evidence + log_marginal - fitted, sure)


def loosen(moments: Moments, grouped: Shrunken) -> Shrunken:
    """Let each arm deviate from its group, averaging the evidence over how far it may."""
    labels, prior = grouped.posterior.fit.labels, grouped.posterior.prior
    error = moments.n_arms / moments.n  # the variance of one arm's own estimate
    trials: list[Posterior] = []
    for spread in error * 0.25 * 2.5 ** np.arange(12):
        deviation = np.minimum(spread, prior.centre)
        trials.append(posterior(moments, labels, replace(prior, deviation=deviation)))
        if len(trials) > 1 and trials[-1].evidence < trials[-2].evidence:
            break
    evidences = np.array([trial.evidence for trial in trials])
    gain = np.logaddexp.reduce(evidences) - np.log(4) - grouped.posterior.evidence
    return Shrunken(trials[int(evidences.argmax())], grouped.evidence + gain, grouped.sure)


def _main_variances(current: Posterior) -> Floats:
    """One step of MacKay's update, under a heavy-tailed prior that all main effects share."""
    variances = current.prior.main.copy()
    if len(variances) > 1:
        least = 0.02 / current.cross[:, 0, 0].sum()
        squares, df = current.fit.main[1:] ** 2 / current.noise, np.maximum(current.main_df[1:], 0)
        typical = (squares / variances[1:]).sum() / max((df / variances[1:]).sum(), 1e-300)
        variances[1:] = np.clip((squares + 0.5 * typical) / (df + 0.5), least, 1e10 * least)
    return variances


def _gains(moments: Moments, pooled: Floats, current: Posterior, variances: Floats) -> Floats:
    """Each covariate's log Bayes factor as a modifier, at each variance, given the others.

    In group g the covariate has score ``u`` and information ``s``. With ``c = 1 / (1 + t s)`` at
    variance t, and the slopes' common level unknown, twice the log Bayes factor is::

        (t sum(c u^2) + sum(c u)^2 / sum(c s) - sum(u)^2 / sum(s)) / noise
            + sum(log c) - log(sum(c s) / sum(s))
    """
    fit, prior, p = current.fit, current.prior, len(moments.blocks)
    one_arm = np.unique(fit.labels, return_index=True)[1]
    score = pool(fit.residual_products(moments)[:, :p], fit.labels)
    explained = np.einsum("gjk,gjk->gk", current.cross[:, :, :p], current.slope[:, :, :p])
    information = np.einsum("gkk->gk", pooled[:, :, :p]) - explained
    own = np.einsum("gkk->gk", current.inverse)
    score[:, prior.x] = fit.coef[one_arm] / own
    information[:, prior.x] = 1 / own - 1 / prior.centre
    blind = information < 1e-9 * moments.n
    u, s = np.where(blind, 0, score).T[:, None], np.where(blind, 1e-100, information).T[:, None]
    c = 1 / (1 + variances[:, None] * s)
    cuu, cu, cs = np.moveaxis(c @ np.concatenate([u * u, u, s], axis=1).transpose(0, 2, 1), 2, 0)
    squares = variances * cuu + cu**2 / cs - u.sum(axis=2) ** 2 / s.sum(axis=2)
    gains = (squares / current.noise + np.log(c).sum(axis=2) - np.log(cs / s.sum(axis=2))) / 2
    return np.add.reduceat(gains, np.flatnonzero(np.diff(moments.blocks, prepend=-1)))


class _Grid:
    """The prior on the variances, and on its own two unknowns."""

    def __init__(self, moments: Moments, n_groups: int) -> None:
        self.information = moments.n / n_groups
        self.logs = np.arange(np.log(0.1 / self.information), np.log(1e10 / moments.n), 0.7)
        self.variances = np.exp(self.logs)
        typical = self.logs[::2, None]
        slab = (1 + ((self.logs - typical) / _SLAB_WIDTH) ** 2 / 4) ** -2.5
        self.slab = slab / slab.sum(axis=1, keepdims=True)
        covariates = moments.blocks[-1] + moments.unseen
        shares = np.geomspace(0.5 / (covariates + 1), 0.95, 7)
        self.shares = np.where(np.arange(moments.blocks[-1] + 1), shares[:, None], 0.8)[:, None]
        odds = 1 / (1 + np.exp(typical.T)) ** 0.5  # effects far above the noise are rare
        self.log_prior = np.log(odds / odds.sum() / len(shares))
        self.log_prior = self.log_prior + moments.unseen * np.log1p(-shares[:, None])

    def weigh(self, gains: Floats) -> tuple[Floats, Floats, float]:
        """Each covariate's chance of being a modifier and its variance; and the log marginal."""
        top = gains.max(axis=1)
        likelihood = np.exp(gains - top[:, None])
        slab_mean = self.slab @ likelihood.T
        log_odds = np.log(slab_mean) + top + np.log(self.shares / (1 - self.shares))
        joint = self.log_prior + (np.logaddexp(0, log_odds) + np.log1p(-self.shares)).sum(axis=2)
        log_marginal = np.logaddexp.reduce(joint, axis=None)
        modifies = (np.exp(joint - log_marginal)[:, :, None] * expit(log_odds)).sum(axis=0)
        mass = likelihood * ((modifies / slab_mean).T @ self.slab)
        # The variance whose shrinkage factor is the posterior mean of that factor.
        signal = self.variances * self.information
        kept = mass @ (signal / (1 + signal))
        lost = mass @ (1 / (1 + signal)) + np.maximum(1 - mass.sum(axis=1), 0)
        variance = np.clip(kept / lost / self.information, *self.variances[[0, -1]] / [10, 1])
        return modifies.sum(axis=0), variance, float(log_marginal)

    def at(self, gains: Floats, variance: float) -> float:
        return float(np.interp(variance, [0, *self.variances], [0, *gains]))


def _step(moments: Moments, used: Bools, chance: Floats, keep: float, refused: Ints) -> Bools:
    """Add the likeliest covariates and drop the least likely, but no two that are correlated."""
    wanted, blocks = used.copy(), moments.blocks
    changes = np.flatnonzero(np.where(used, chance < keep, (chance > keep) & (refused < 2)))
    changes = changes[changes > 0]
    waiting = np.zeros(len(used), dtype=bool)
    for block in changes[np.argsort(-np.abs(chance[changes] - keep), kind="stable")]:
        if not waiting[block]:
            wanted[block] = not used[block]
            products = np.abs(moments.total[: len(blocks), : len(blocks)][blocks == block])
            waiting[blocks[products.max(axis=0) > _RELATED * moments.n]] = True
    return wanted

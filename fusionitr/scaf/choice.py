"""Which candidate is kept."""

from dataclasses import dataclass

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.scaf.candidates import Candidate, Kind
from fusionitr.scaf.design import Rows
from fusionitr.scaf.holdout import Scores
from fusionitr.scaf.noise import noise_ratio
from fusionitr.scaf.pilot import Pilot
from fusionitr.scaf.ridge import Fit, Moments
from fusionitr.scaf.subjects import clustered

_ROWS = 2000  # on which two rules are compared
_DECISIVE = 3.0  # a lead in held-out error, in standard errors, that needs no other support
_CLEAR = 2.2  # the support at which the groups give way to a finer fit
_HINT = 0.35  # this far under the effect threshold, about 7% of trials with no effect pass
_MOST_EVIDENCE = 4.0  # a log Bayes factor counts for no more, since it assumes the model
_UNEVEN = 1.3  # a noise ratio that makes chance slopes look like effects
_COSTLY, _SLIGHT = 0.35, 0.03  # shortfalls, in standard errors of one arm's own estimate


def bic(moments: Moments, candidates: list[Candidate]) -> Floats:
    """``n log(RSS / n) + df log n``, where df counts the distinct coefficients of each column."""
    n, fits = moments.n, [candidate.fit for candidate in candidates]
    squares = np.array([fit.squared_errors(moments).sum() for fit in fits])
    df = [np.sum(np.diff(np.sort(fit.coef, axis=0), axis=0) > 1e-6) for fit in fits]
    return n * np.log(np.maximum(squares / n, 1e-8)) + np.array(df) * np.log(n)


def least(scores: Floats, candidates: list[Candidate], allowed: Bools) -> int:
    """The allowed candidate of least score; among equals, the first with the fewest groups."""
    usable = allowed & ~np.isnan(scores)
    tied = np.flatnonzero(usable if usable.any() else allowed)
    if usable.any():
        tied = tied[scores[tied] <= scores[tied].min() + 1e-7 * np.ptp(scores[tied])]
    return int(min(tied, key=lambda k: candidates[k].fit.n_groups))


def preference(fit: Fit, moments: Moments, sizes: Floats, smaller_is_better: bool) -> Ints:
    """The arms from most rows to fewest. Ties go by mean residual, and not by label."""
    residual = fit.residual_products(moments)[:, 0] / np.maximum(moments.sums[:, 0, 0], 1e-300)
    worse = residual.round(8) * (1 if smaller_is_better else -1)
    return np.lexsort((worse, -(sizes / sizes.sum()).round(12)))


@dataclass(frozen=True, eq=False)
class Choice:
    """The default criterion: the plainest fit that is not clearly beaten.

    It weighs two witnesses. Held-out error assumes little, but is noisy. The evidence, or marginal
    likelihood, is sharp, but assumes the model, and noise that is independent and even.
    """

    candidates: list[Candidate]
    allowed: Bools
    scores: Scores
    rows: Rows
    pilot: Pilot
    smaller_is_better: bool

    def best(self) -> int:
        """Do the arms differ? Does that depend on the patient? Are they alike within groups?"""
        groups = self._best(Kind.GROUPS_REFIT, Kind.GROUPS)
        if groups is None:
            return least(self.scores.mean, self.candidates, self.allowed)
        rich, kinds = self._groups_or_finer(groups), (Kind.GROUPS, Kind.ARMS)
        none, means = self._best(Kind.ONE_GROUP), self._best(Kind.MEANS)
        plain = None if means is None else self._means(means)
        if none is not None and not (
            self._beats(rich, none, kinds, effect_threshold(self.pilot.moments))
            or (plain is not None and self._means_differ(plain, none))
        ):
            return self._none_or_faint(none)
        if means is None or plain is None:
            return rich
        likelier = max(means, plain, key=lambda k: self.candidates[k].evidence)
        return rich if self._beats(rich, likelier, kinds, -0.5) else plain

    def _none_or_faint(self, none: int) -> int:
        """One group, unless there is a hint of effects, which are then too faint to group.

        Missing a weak effect costs far more outcome than shrunken noise does.
        """
        arms, bar = self._best(Kind.ARMS), effect_threshold(self.pilot.moments) - _HINT
        return arms if arms is not None and self._beats(arms, none, (Kind.ARMS,), bar) else none

    def _groups_or_finer(self, groups: int) -> int:
        """The groups, unless a finer fit is clearly better or doubt about them is costly."""
        finer = self._best(Kind.PENALISED, Kind.LOOSE, Kind.ARMS, Kind.AVERAGED)
        assert finer is not None  # the end of the path is always allowed
        lead, averaged = self._lead(finer, groups), self._best(Kind.AVERAGED)
        if averaged is not None:
            if self.candidates[groups].fit.n_groups == 1:
                return finer  # whether to report one group is decided apart
            if lead > 1 and self._shortfall(groups, averaged) > _COSTLY:
                return finer
        return finer if self._clearly_better(finer, groups, (Kind.LOOSE, Kind.ARMS)) else groups

    def _means(self, means: int) -> int:
        """Without modifiers: the groups, unless the arms' own means are clearly better.

        If rows share subjects, the evidence misses that shared noise cancels between arms, and
        pools arms that can be told apart. Groups must then be much the likelier, or cost nothing.
        """
        groups = self._best(Kind.NO_MODIFIERS)
        if groups is None or self.candidates[groups].fit.n_groups == 1:
            return means
        if clustered(self.rows.trial):
            likelier = self._factor((Kind.NO_MODIFIERS,), means) > _MOST_EVIDENCE
            return groups if likelier or self._shortfall(groups, means) < _SLIGHT else means
        return means if self._clearly_better(means, groups, (Kind.MEANS,)) else groups

    def _means_differ(self, plain: int, none: int) -> bool:
        """Groups face a lower bar than single means, since their evidence paid for their prior."""
        bars = {Kind.MEANS: 1.5, Kind.NO_MODIFIERS: 0.0}
        kinds = {Kind.MEANS, self.candidates[plain].kind}
        return any(self._beats(plain, none, (kind,), bars[kind]) for kind in kinds)

    def _clearly_better(self, finer: int, groups: int, kinds: tuple[Kind, ...]) -> bool:
        """Whether the two witnesses together favour the finer fit, and its rule differs."""
        factor = np.clip(self._factor(kinds, groups), -_MOST_EVIDENCE, _MOST_EVIDENCE)
        support = self._lead(finer, groups) + factor / 2
        return bool(support > _CLEAR and self._shortfall(groups, finer) > _SLIGHT)

    def _beats(self, fit: int, plain: int, kinds: tuple[Kind, ...], bar: float) -> bool:
        """Whether the evidence for ``kinds`` passes the bar, and held-out error lets it stand.

        Where its assumptions about the noise fail, held-out error must also agree with it.
        """
        lead = self._lead(fit, plain)
        if lead > _DECISIVE or self._factor(kinds, plain) <= bar:
            return lead > _DECISIVE
        columns = np.concatenate([c.fit.x for c in self.candidates if c.kind in kinds])
        uneven = noise_ratio(self.rows, self.pilot.design, self.candidates[plain].fit)[columns]
        return lead > (1.0 if clustered(self.rows.trial) or uneven.max() > _UNEVEN else -1.5)

    def _best(self, *kinds: Kind) -> int | None:
        among = self.allowed & np.array([candidate.kind in kinds for candidate in self.candidates])
        return least(self.scores.mean, self.candidates, among) if among.any() else None

    def _lead(self, fit: int, other: int) -> float:
        """How much less a fit's held-out error is, in standard errors."""
        error = max(self.scores.error_beside(other)[fit], self.scores.rounding)
        return float(self.scores.mean[other] - self.scores.mean[fit]) / error

    def _factor(self, kinds: tuple[Kind, ...], other: int) -> float:
        """The largest log Bayes factor of these kinds of fit; 0 if there are none."""
        base = self.candidates[other].evidence
        return max((c.evidence - base for c in self.candidates if c.kind in kinds), default=0.0)

    def _shortfall(self, groups: int, finer: int) -> float:
        """What the groups' rule would lose if the finer fit were true."""
        moments, trial, part = self.pilot.moments, self.rows.trial, self.rows.order[:_ROWS]
        table = self.pilot.design.table(trial.X[part], learned=np.zeros(len(part)))
        table *= -1 if self.smaller_is_better else 1
        coarse, fine = self.candidates[groups].fit, self.candidates[finer].fit
        arms = preference(coarse, moments, trial.arm_sizes, self.smaller_is_better)
        arms = arms[np.unique(coarse.labels[arms], return_index=True)[1]]
        given = arms[(table[:, coarse.x] @ coarse.coef[arms].T).argmax(axis=1)]
        gains = table[:, fine.x] @ fine.coef.T
        lost = gains.max(axis=1) - gains[np.arange(len(part)), given]
        variance = self.pilot.unfused.posterior.noise * len(coarse.x) * moments.n_arms / moments.n
        return float(np.average(lost, weights=trial.weight[part]) / np.sqrt(variance))


def effect_threshold(moments: Moments) -> float:
    """The log Bayes factor that about 4% of trials with no treatment effect exceed.

    A line through simulated quantiles, for 2 to 40 arms and 3 to 30 covariates. It is mostly
    below 0 because the prior expects effects larger than the weakest that are worth finding.
    """
    slopes = moments.n_arms * (moments.blocks[-1] + 1)
    return float(max(1 - 0.24 * np.log(slopes), -0.6))

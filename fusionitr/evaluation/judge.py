"""A trial with its cross-fitted models, which then values any rule."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.evaluation.influence import summarise_gain, summarise_value
from fusionitr.evaluation.outcomes import OutcomeModel, cross_fit_outcomes
from fusionitr.evaluation.policies import (
    Policy,
    arm_shares,
    chance_of,
    expected,
)
from fusionitr.evaluation.results import METHODS, Estimate, Evaluation
from fusionitr.evaluation.single_arm import choose_single_arms
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial
from fusionitr.propensity import Propensities, fold_propensity
from fusionitr.propensity.estimators import Linearised, effective_size, linearise
from fusionitr.propensity.overlap import MATERIAL, Overlap
from fusionitr.propensity.scale import Scale, on_scale, unfollowed_shares

_MOST_KEPT = 5_000_000  # modelled outcomes; more are predicted twice, to save memory


@dataclass(frozen=True)
class Options:
    """The choices of :func:`~fusionitr.rule_value`. ``sign`` is -1 if smaller is better."""

    method: str
    outcome_model: Any
    propensity_model: Any
    sign: float
    level: float
    horizon: float | None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {listed(METHODS)}, but is {self.method!r}.")
        if not (isinstance(self.level, float) and 0 < self.level < 1):
            raise InputError(f"level must lie between 0 and 1, but is {self.level!r}.")
        if self.outcome_model is not None and self.method != "dr":
            raise InputError(f"An outcome_model serves method='dr', not {self.method!r}.")


@dataclass(frozen=True)
class Judge:
    """The trial's ``y`` is on the scale of the values. The weighting methods have no ``outcomes``.

    ``unfollowed`` is for each arm the share of the horizon that lies past its follow-up.
    """

    trial: Trial
    scale: Scale
    unfollowed: Floats
    folds: Ints
    options: Options
    propensities: Propensities
    outcomes: list[OutcomeModel]

    @classmethod
    def fit(cls, trial: Trial, folds: Ints, options: Options, rng: np.random.Generator) -> "Judge":
        if trial.propensity is not None and options.propensity_model is not None:
            raise InputError("Give either the known propensity or a propensity_model, not both.")
        propensities = fold_propensity(trial, options.propensity_model, folds, rng)
        robust = options.method == "dr"
        plain, scale = on_scale(trial, options.horizon, augment=robust)
        outcomes = cross_fit_outcomes(plain, folds, options.outcome_model, rng) if robust else []
        unfollowed = unfollowed_shares(trial, scale.horizon)
        return cls(plain, scale, unfollowed, folds, options, propensities, outcomes)

    def evaluate(self, policy: Policy, unknown: list[Any], cross_fitted: bool) -> Evaluation:
        trial, level = self.trial, self.options.level
        modelled, residual = np.zeros(len(trial)), trial.y.copy()
        totals = np.zeros((self.folds.max() + 1, trial.n_arms))
        kept = list(self._predictions()) if len(trial) * trial.n_arms <= _MOST_KEPT else []
        for fold, rows, table in kept or self._predictions():
            modelled[rows] = expected(policy[rows], table)
            residual[rows] -= expected(trial.arm[rows], table)
            totals[fold] += trial.weight[rows] @ table
        received, sign = self.propensities.received, self.options.sign
        overlap = Overlap.find(trial)
        identified = (overlap.shares < MATERIAL) & (self.unfollowed < MATERIAL)
        arms = choose_single_arms(trial, self.folds, received, totals, residual, sign, identified)
        single, modelled_single = arms.by_fold[self.folds], np.zeros(len(trial))
        for _, rows, table in kept or self._predictions():
            modelled_single[rows] = expected(single[rows], table)

        rule = self._linearise(policy, modelled, residual)
        arm = self._linearise(single, modelled_single, residual)
        value = self._summarise(rule, "what the rule recommends")
        given = arm_shares(policy, trial)
        if unknown:
            reason = f"no row received {listed(unknown)}, which the rule recommends"
            value = Estimate(level=level, reason=reason)
        elif objection := overlap.objection(policy) or self._past_follow_up(given):
            value, rule = Estimate(level=level, reason=objection), replace(rule, estimate=np.nan)
        luck = np.sqrt(arms.inflation - 1) * arm.noise
        arm_value = self._summarise(arm, "the arm that the other folds chose", luck)
        if not identified.any():
            reason = self._past_follow_up(arm_shares(single, trial)) or (
                "not identified, since every arm was all but closed to some of the patients"
            )
            arm_value = Estimate(level=level, reason=reason)
        gain = Estimate(level=level, reason=arm_value.reason if value.defined else value.reason)
        if value.defined and arm_value.defined:
            differs, pair = 1 - chance_of(policy, single), (rule, arm) if sign > 0 else (arm, rule)
            apart = float(np.average(differs, weights=trial.weight))
            gain = summarise_gain(trial, *pair, apart, level, self.scale, luck * differs)
        index = pd.Index(trial.treatments, name="treatment", tupleize_cols=False)
        return Evaluation(
            value=value,
            best_arm_value=arm_value,
            gain=gain,
            best_arm=trial.treatments[arms.overall],
            best_arms=[trial.treatments[a] for a in arms.by_fold],
            arm_values=pd.Series(self.scale.clip(arms.values), index, name="value"),
            recommended_shares=pd.Series(given, index, name="share"),
            n_followed=int(np.count_nonzero(rule.ratio)),
            effective_sample_size=effective_size(trial, rule.ratio),
            propensities=self.propensities,
            overlap=overlap,
            scale=self.scale,
            method=self.options.method,
            smaller_is_better=sign < 0,
            cross_fitted=cross_fitted,
            folds=self.folds,
            linearised=rule,
        )

    def _summarise(self, found: Linearised, what: str, extra: Floats | None = None) -> Estimate:
        return summarise_value(self.trial, found, self.options.level, what, self.scale, extra)

    def _past_follow_up(self, given: Floats) -> str | None:
        """Why a rule that gives the arms these shares has no value at this horizon, if so."""
        if given @ self.unfollowed < MATERIAL:
            return None
        arms = [self.trial.treatments[a] for a in np.flatnonzero(given * self.unfollowed)]
        return (
            f"not identified, since the follow-up of {listed(arms)} ended well before the horizon "
            f"of {self.scale.high:g}; choose an earlier one"
        )

    def _predictions(self) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield a fold, some of its rows, and their held-out outcomes under every arm."""
        for fold, model in enumerate(self.outcomes):
            held = np.flatnonzero(self.folds == fold)
            for part in chunks(len(held), self.trial.n_arms + self.trial.X.shape[1]):
                yield fold, held[part], self.scale.clip(model(self.trial.X.take(held[part], 0)))

    def _linearise(self, policy: Policy, modelled: Floats, residual: Floats) -> Linearised:
        ratio = chance_of(policy, self.trial.arm) / self.propensities.received
        shares = self.propensities.source == "arm shares"
        return linearise(self.trial, self.options.method, ratio, modelled, residual, shares)

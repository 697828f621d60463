"""The value of a regime: the mean outcome if every patient followed it at every stage."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.evaluation.influence import summarise, summarise_value
from fusionitr.evaluation.judge import Options
from fusionitr.evaluation.policies import Policy, fixed_policy, held_out_advice
from fusionitr.evaluation.results import Estimate
from fusionitr.evaluation.settings import missing_of, sign_of
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.folds import as_generator, make_folds
from fusionitr.inputs.learners import seeded
from fusionitr.inputs.trial import as_trial
from fusionitr.propensity.estimators import Linearised, effective_size
from fusionitr.propensity.scale import on_scale
from fusionitr.regimes.learning import learn
from fusionitr.regimes.rules import within
from fusionitr.regimes.scores import Decision, best_sequences, linearised
from fusionitr.regimes.stages import Stage, as_stages


@dataclass(frozen=True, eq=False, repr=False)
class RegimeEvaluation:
    """The value of a regime, beside that of giving everyone the best fixed sequence of arms.

    Attributes
    ----------
    value, best_sequence_value : Estimate
        Mean outcomes. Each fold's sequence is chosen on the other folds.
    gain : Estimate
        Their paired difference, positive when the regime is the better.
    best_sequences : list of tuples
        Each fold's sequence; ``best_sequence`` is the commonest.
    n_followed : int
        The rows that got what the regime gives, at every decision that they faced.
    effective_sample_size : float
        Kish's size of those rows under their weights.
    """

    value: Estimate
    best_sequence_value: Estimate
    gain: Estimate
    best_sequences: list[tuple[Any, ...]]
    n_followed: int
    effective_sample_size: float
    smaller_is_better: bool

    @property
    def best_sequence(self) -> tuple[Any, ...]:
        return Counter(self.best_sequences).most_common(1)[0][0]

    def to_frame(self) -> pd.DataFrame:
        """The three estimates as a table."""
        estimates = [self.value, self.best_sequence_value, self.gain]
        table = pd.DataFrame(estimates, ["regime", "best fixed sequence", "gain"])
        return table[["estimate", "standard_error", "lower", "upper"]]

    def __repr__(self) -> str:
        direction = "smaller" if self.smaller_is_better else "larger"
        agreeing, folds = self.best_sequences.count(self.best_sequence), len(self.best_sequences)
        arms = " then ".join(map(str, self.best_sequence))
        facts = {
            "Value of the regime": self.value,
            "Best fixed sequence": self.best_sequence_value,
            "Gain over it": self.gain,
            "Sequence": f"{arms}, in {agreeing} of {folds} folds",
            "Method": f"sequentially doubly robust; {direction} outcomes are better",
            "Followed the regime": f"{self.n_followed:,} rows; "
            f"effective sample size {self.effective_sample_size:,.0f}",
        }
        return "\n".join(f"{name:<21}{fact}" for name, fact in facts.items())


def regime_value(
    regime: Any,
    X: Sequence[Any],
    y: Any,
    treatment: Sequence[Any],
    propensity: Sequence[Any] | None = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    smaller_is_better: bool | None = None,
    level: float = 0.95,
    cv: Any = 5,
    random_state: Any = 0,
) -> RegimeEvaluation:
    """Estimate the value of a regime that was not learned from these rows.

    :mod:`fusionitr.regimes.scores` gives the estimator.

    Parameters
    ----------
    regime
        A fitted or loaded regime, or a list with a rule for each stage, in any form that
        :func:`~fusionitr.evaluation.rule_value` takes.
    X, y, treatment, propensity, subject, sample_weight
        As in :meth:`Regime.fit`. Unknown propensities are estimated from each stage's ``X``.
    smaller_is_better, level, cv, random_state
        As in :func:`~fusionitr.evaluation.rule_value`.

    Examples
    --------
    >>> from fusionitr.datasets import make_two_stage
    >>> data = make_two_stage("delayed", 3000, arms=(2, 3), random_state=0)
    >>> rules = [2, lambda X: data.world.best(X, stage=1)]
    >>> found = regime_value(rules, data.X, data.rewards, data.treatment, data.propensity)
    >>> found.best_sequence, found.gain.lower > 0
    ((2, 1), True)
    """
    rules = getattr(regime, "models_", getattr(regime, "rules", regime))
    if not (isinstance(rules, list | tuple) and rules):
        raise InputError("regime must be fitted, or be a list with a rule for each stage.")
    stages = as_stages(len(rules), X, y, treatment, propensity, subject, sample_weight)
    options = Options("dr", None, None, sign_of(rules[-1], smaller_is_better), level, None)
    rng, policies, reason = as_generator(random_state), [], None
    decisions = _decisions(rules, stages, cv, rng)
    for rule, stage, decision in zip(rules, stages, decisions, strict=True):
        with within(stage.name):
            policy, unknown = fixed_policy(rule, stage.X, decision.trial)
        policies.append(policy)
        if unknown:
            reason = f"no row received {listed(unknown)}, which the regime recommends"
    return _evaluate(decisions, policies, options, rng, reason)


def cross_fitted(
    learners: Sequence[Any],
    stages: Sequence[Stage],
    level: float,
    cv: Any,
    randomised: bool,
    random_state: Any,
) -> RegimeEvaluation:
    """Learn a regime without each fold, and evaluate its advice for that fold."""
    options = Options("dr", None, None, sign_of(learners[-1], None), level, None)
    rng = as_generator(random_state)
    decisions = _decisions(learners, stages, cv, rng)
    first = decisions[0]
    policies: list[Policy] = [
        np.empty((len(d.trial), d.trial.n_arms)) if randomised else np.empty_like(d.trial.arm)
        for d in decisions
    ]
    for fold in range(first.folds.max() + 1):
        kept = np.bincount(first.trial.rows, first.folds != fold, first.trial.n_given)
        training = [replace(stage, weight=stage.weight * kept) for stage in stages]
        models = learn([seeded(learner, rng) for learner in learners], training)
        for model, stage, decision, policy in zip(models, stages, decisions, policies, strict=True):
            held = decision.folds == fold
            policy[held] = held_out_advice(model, stage.X, decision.trial, held, randomised)
    return _evaluate(decisions, policies, options, rng)


def _decisions(
    rules: Sequence[Any], stages: Sequence[Stage], cv: Any, rng: np.random.Generator
) -> list[Decision]:
    total, decisions = np.sum([stage.reward for stage in stages], axis=0), []
    folds = np.zeros(len(total), dtype=np.intp)
    for rule, stage in zip(rules, stages, strict=True):
        with within(stage.name):
            trial = as_trial(*stage.data(total), missing=missing_of(rule, None))
            if stage is stages[0]:
                folds[trial.rows] = make_folds(trial, cv, rng)
            decisions.append(Decision.of(trial, stage.reward, folds, rng))
    return decisions


def _evaluate(
    decisions: list[Decision],
    policies: list[Policy],
    options: Options,
    rng: np.random.Generator,
    reason: str | None = None,
) -> RegimeEvaluation:
    (trial, scale), level = on_scale(decisions[0].trial), options.level
    sequences = best_sequences(decisions, options.sign, rng)
    fixed = [arms[decision.folds] for decision, arms in zip(decisions, sequences.T, strict=True)]
    ours, theirs = linearised(decisions, policies, rng), linearised(decisions, fixed, rng)

    def estimate(found: Linearised, rules: list[Policy], what: str, reason: str | None) -> Estimate:
        for decision, policy in zip(decisions, rules, strict=True):
            reason = reason or decision.overlap.objection(policy)
        if reason:
            return Estimate(level=level, reason=reason)
        return summarise_value(trial, found, level, what, scale)

    value = estimate(ours, policies, "what the regime recommends at every stage", reason)
    rival = estimate(theirs, fixed, "the sequence that the other folds chose", None)
    gain = Estimate(level=level, reason=rival.reason if value.defined else value.reason)
    if value.defined and rival.defined:
        gain = summarise(trial, ours - theirs if options.sign > 0 else theirs - ours, level, "")
    labels = [
        tuple(decision.trial.treatments[a] for decision, a in zip(decisions, arms, strict=True))
        for arms in sequences
    ]
    followers = int(np.count_nonzero(ours.ratio)), effective_size(trial, ours.ratio)
    return RegimeEvaluation(value, rival, gain, labels, *followers, options.sign < 0)

"""The sequentially doubly robust score, whose mean is a regime's value.

Backwards from a score of 0 after the last stage::

    target[t] = reward[t] + score[t + 1]
    score[t] = m[t](x, rule) + r[t] (target[t] - m[t](x, arm received))

``r[t]`` is 1 / propensity if the patient got what the rule gives and 0 if not, and ``m[t]`` is a
cross-fitted regression of ``target[t]``. For a patient who did not face the decision the score is
the target. Each step is the doubly robust score of one stage, so the mean is consistent if, at
each stage, either the propensity or the regression is right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusionitr.errors import InputError
from fusionitr.evaluation.outcomes import cross_fit_outcomes
from fusionitr.evaluation.policies import Policy, chance_of, expected
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial
from fusionitr.propensity import fold_propensity
from fusionitr.propensity.estimators import Linearised
from fusionitr.propensity.overlap import Overlap
from fusionitr.propensity.scale import on_scale


@dataclass(frozen=True, eq=False)
class Decision:
    """The patients who faced one decision, with their folds and their chances of their arms."""

    trial: Trial
    reward: Floats
    folds: Ints
    received: Floats
    overlap: Overlap

    @classmethod
    def of(cls, trial: Trial, reward: Floats, folds: Ints, rng: np.random.Generator) -> "Decision":
        """``reward`` and ``folds`` have an entry for every row that was given."""
        if len(np.unique(folds[trial.rows])) <= folds.max():
            raise InputError(f"Its {len(trial):,} patients are too few to fill every fold.")
        received = fold_propensity(trial, None, folds[trial.rows], rng).received
        return cls(trial, reward, folds[trial.rows], received, Overlap.find(trial))

    def regressions(self, target: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        """For each fold, every patient's target under every arm, as the other folds predict it."""
        trial, scale = on_scale(replace(self.trial, y=target[self.trial.rows]))
        check_entries(len(trial) * trial.n_arms, "The table of outcomes")
        for model in cross_fit_outcomes(trial, self.folds, None, rng):
            yield scale.clip(model(trial.X))


def linearised(
    decisions: Sequence[Decision], policies: Sequence[Policy], rng: np.random.Generator
) -> Linearised:
    """The mean score, and each patient's influence on it and weight as a follower."""
    first = decisions[0].trial
    score, followed = np.zeros(first.n_given), np.ones(first.n_given)
    for decision, policy in zip(decisions[::-1], policies[::-1], strict=True):
        trial, score = decision.trial, score + decision.reward
        m = np.empty((len(trial), trial.n_arms))
        for fold, predicted in enumerate(decision.regressions(score, rng)):
            m[decision.folds == fold] = predicted[decision.folds == fold]
        r = chance_of(policy, trial.arm) / decision.received
        score[trial.rows] = expected(policy, m) + r * (score[trial.rows] - expected(trial.arm, m))
        followed[trial.rows] *= r
    score, followed = score[first.rows], followed[first.rows]
    estimate = np.average(score, weights=first.weight) if followed.any() else np.nan
    return Linearised(float(estimate), score - estimate, score - estimate, followed)


def best_sequences(decisions: Sequence[Decision], sign: float, rng: np.random.Generator) -> Ints:
    """For each fold, the (stages,) arms that the other folds find best for everyone.

    Few patients follow any one whole sequence. So the last arm is changed by the regression, and
    only the earlier ones are matched, with weights of 1 / propensity.
    """
    *earlier, last = decisions
    first, shape = decisions[0].trial, [decision.trial.n_arms for decision in decisions]
    check_entries(first.n_given * np.prod(shape[:-1], dtype=float), "The table of sequences")
    matches = np.zeros((first.n_given, 1))
    matches[first.rows, 0] = first.weight
    for decision in earlier:
        trial, match = decision.trial, np.ones((first.n_given, decision.trial.n_arms))
        match[trial.rows] = np.eye(trial.n_arms)[trial.arm] / decision.received[:, None]
        matches = (matches[:, :, None] * match[:, None, :]).reshape(first.n_given, -1)

    total, chosen = np.sum([decision.reward for decision in decisions], axis=0), []
    total = total - np.average(total[first.rows], weights=first.weight)
    for fold, m in enumerate(last.regressions(last.reward, rng)):
        outcomes = np.repeat(total[:, None], shape[-1], axis=1)
        outcomes[last.trial.rows] += m - expected(last.trial.arm, m)[:, None]
        rows = first.rows[decisions[0].folds != fold]
        chosen.append(np.argmax(sign * matches[rows].T @ outcomes[rows]))
    return np.transpose(np.unravel_index(chosen, shape))

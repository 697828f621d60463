"""The value of a rule: the mean outcome if every patient were treated as it recommends."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.evaluation.influence import Linearised, effective_size, linearise, summarise
from fusionitr.evaluation.outcomes import OutcomeModel, cross_fit_outcomes
from fusionitr.evaluation.policies import (
    Policy,
    chance_of,
    cross_fitted_policy,
    expected,
    fixed_policy,
)
from fusionitr.evaluation.results import METHODS, Estimate, Evaluation
from fusionitr.evaluation.single_arm import choose_single_arms
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.folds import as_generator, make_folds
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial, as_trial
from fusionitr.propensity import Propensities, fold_propensity
from fusionitr.propensity.overlap import MATERIAL, Overlap

_MOST_KEPT = 5_000_000  # modelled outcomes; more are predicted twice, to save memory


def rule_value(
    rule: Any,
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    method: str = "dr",
    outcome_model: Any = None,
    propensity_model: Any = None,
    smaller_is_better: bool | None = None,
    level: float = 0.95,
    cv: Any = 5,
    random_state: Any = None,
) -> Evaluation:
    """Estimate the value of a rule that was not learned from these rows.

    Parameters
    ----------
    rule
        A fitted model, a function of ``X``, one label, one label a row, or an (n, M) table of
        probabilities.
    X, y, treatment, propensity, subject, sample_weight
        As in :func:`~fusionitr.inputs.trial.as_trial`. Unknown propensities are estimated.
    method : {"dr", "normalised", "ipw"}
        Doubly robust; weighting with normalised weights, as in Ma, Zeng and Liu (2022); or plain
        inverse-probability weighting.
    outcome_model : scikit-learn regressor, optional
        For ``"dr"``; a copy is fitted to each arm. The default is a ridge regression.
    propensity_model : scikit-learn classifier, optional
        See :func:`~fusionitr.propensity.estimate_propensity`.
    smaller_is_better : bool, optional
        By default the model's own setting, or else False.
    level : float
        Of the intervals.
    cv : int, splitter or fold labels
        The folds over which those models are fitted and the best single arm is chosen.
    random_state : int, optional
        By default the model's own.

    Examples
    --------
    The best rule of scenario 1 has the value 2.235.

    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 2000, random_state=0)
    >>> found = rule_value(data.world.best, data.X, data.y, data.treatment, random_state=0)
    >>> found.value.lower < 2.235 < found.value.upper, found.gain.lower > 0
    (True, True)
    """
    options = _Options(
        method, outcome_model, propensity_model, _sign(rule, smaller_is_better), level
    )
    trial = as_trial(X, y, treatment, propensity, subject, sample_weight)
    policy, unknown = fixed_policy(rule, X, trial)
    rng = as_generator(_seed(rule, random_state))
    judge = _Judge.fit(trial, make_folds(trial, cv, rng), options, rng)
    return judge.evaluate(policy, unknown, cross_fitted=False)


def cross_fitted_value(
    learner: Any,
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    method: str = "dr",
    outcome_model: Any = None,
    propensity_model: Any = None,
    smaller_is_better: bool | None = None,
    level: float = 0.95,
    cv: Any = 5,
    randomised: bool = False,
    n_jobs: int | None = None,
    progress: Callable[..., Any] | None = None,
    random_state: Any = None,
) -> Evaluation:
    """Estimate the value of the rules that a learner finds, each judged on rows it has not seen.

    The estimate is of the mean value of the folds' rules. Its standard error takes them as fixed.
    One seed gives all learners the same folds and models of outcome and propensity.
    The parameters not listed here are those of :func:`rule_value`.

    Parameters
    ----------
    learner
        Has ``fit(X, y, treatment=...)`` and ``predict(X)``. It is copied and never changed.
        ``propensity``, ``subject`` and ``sample_weight`` are passed on to ``fit`` if given.
    randomised : bool
        Judge ``predict_proba`` in place of ``predict``. For ``SCAF`` this is the paper's rule, a
        draw from the best group, which more rows have followed.
    n_jobs : int, optional
        Folds fitted at once, through joblib.
    progress : function, optional
        Such as ``tqdm``; called as ``progress(folds, total=...)``.
    random_state : int, optional
        By default the learner's own, so that a seeded learner has one value.
    """
    sign = _sign(learner, smaller_is_better)
    options = _Options(method, outcome_model, propensity_model, sign, level)
    trial = as_trial(X, y, treatment, propensity, subject, sample_weight)
    rng = as_generator(_seed(learner, random_state))
    judge = _Judge.fit(trial, make_folds(trial, cv, rng), options, rng)
    policy = cross_fitted_policy(learner, X, trial, judge.folds, rng, randomised, n_jobs, progress)
    return judge.evaluate(policy, [], cross_fitted=True)


def _setting(model: Any, name: str) -> Any:
    return None if isinstance(model, pd.Series | pd.DataFrame) else getattr(model, name, None)


def _seed(model: Any, random_state: Any) -> Any:
    """A model's generator is copied, since drawing from it would change the model."""
    return deepcopy(_setting(model, "random_state")) if random_state is None else random_state


def _sign(model: Any, smaller_is_better: bool | None) -> float:
    own = _setting(model, "smaller_is_better")
    if smaller_is_better not in (None, True, False):
        raise InputError(f"smaller_is_better must be True or False, but is {smaller_is_better!r}.")
    if len(stated := {smaller_is_better, own} - {None}) > 1:
        raise InputError(
            f"smaller_is_better is {smaller_is_better} here but {own} in the model. Set it in the "
            "model alone."
        )
    return -1.0 if any(stated) else 1.0


@dataclass(frozen=True)
class _Options:
    method: str
    outcome_model: Any
    propensity_model: Any
    sign: float
    level: float

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {listed(METHODS)}, but is {self.method!r}.")
        if not (isinstance(self.level, float) and 0 < self.level < 1):
            raise InputError(f"level must lie between 0 and 1, but is {self.level!r}.")
        if self.outcome_model is not None and self.method != "dr":
            raise InputError(f"An outcome_model serves method='dr', not {self.method!r}.")


@dataclass(frozen=True)
class _Judge:
    """A trial with its cross-fitted models. The weighting methods have no outcome models."""

    trial: Trial
    folds: Ints
    options: _Options
    propensities: Propensities
    outcomes: list[OutcomeModel]

    @classmethod
    def fit(
        cls, trial: Trial, folds: Ints, options: _Options, rng: np.random.Generator
    ) -> "_Judge":
        if trial.propensity is not None and options.propensity_model is not None:
            raise InputError("Give either the known propensity or a propensity_model, not both.")
        propensities = fold_propensity(trial, options.propensity_model, folds, rng)
        outcomes = []
        if options.method == "dr":
            outcomes = cross_fit_outcomes(trial, folds, options.outcome_model, rng)
        return cls(trial, folds, options, propensities, outcomes)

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
        identified = overlap.shares < MATERIAL
        arms = choose_single_arms(trial, self.folds, received, totals, residual, sign, identified)
        single, modelled_single = arms.by_fold[self.folds], np.zeros(len(trial))
        for _, rows, table in kept or self._predictions():
            modelled_single[rows] = expected(single[rows], table)

        rule = self._linearise(policy, modelled, residual)
        arm = self._linearise(single, modelled_single, residual)
        value = summarise(trial, rule, level, "what the rule recommends")
        if unknown:
            reason = f"no row received {listed(unknown)}, which the rule recommends"
            value = Estimate(level=level, reason=reason)
        elif objection := overlap.objection(policy):
            value, rule = Estimate(level=level, reason=objection), replace(rule, estimate=np.nan)
        luck = np.sqrt(arms.inflation - 1) * arm.noise
        arm_value = summarise(trial, arm, level, "the arm that the other folds chose", luck)
        if not identified.any():
            reason = "not identified, since every arm was all but closed to some of the patients"
            arm_value = Estimate(level=level, reason=reason)
        gain = Estimate(level=level, reason=arm_value.reason if value.defined else value.reason)
        if value.defined and arm_value.defined:
            unshared = luck * (1 - chance_of(policy, single))
            gain = summarise(trial, rule - arm if sign > 0 else arm - rule, level, "", unshared)
        if policy.ndim == 1:
            given = np.bincount(policy + 1, trial.weight, trial.n_arms + 1)[1:]
        else:
            given = trial.weight @ policy
        index = pd.Index(trial.treatments, name="treatment", tupleize_cols=False)
        return Evaluation(
            value=value,
            best_arm_value=arm_value,
            gain=gain,
            best_arm=trial.treatments[arms.overall],
            best_arms=[trial.treatments[a] for a in arms.by_fold],
            arm_values=pd.Series(arms.values, index, name="value"),
            recommended_shares=pd.Series(given / trial.weight.sum(), index, name="share"),
            n_followed=int(np.count_nonzero(rule.ratio)),
            effective_sample_size=effective_size(trial, rule.ratio),
            propensities=self.propensities,
            method=self.options.method,
            smaller_is_better=sign < 0,
            cross_fitted=cross_fitted,
            folds=self.folds,
            linearised=rule,
        )

    def _predictions(self) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield a fold, some of its rows, and their held-out outcomes under every arm."""
        for fold, model in enumerate(self.outcomes):
            held = np.flatnonzero(self.folds == fold)
            for part in chunks(len(held), self.trial.n_arms + self.trial.X.shape[1]):
                yield fold, held[part], model(self.trial.X.take(held[part], 0))

    def _linearise(self, policy: Policy, modelled: Floats, residual: Floats) -> Linearised:
        ratio = chance_of(policy, self.trial.arm) / self.propensities.received
        shares = self.propensities.source == "arm shares"
        return linearise(self.trial, self.options.method, ratio, modelled, residual, shares)

"""The value of a rule: the mean outcome if every patient were treated as it recommends."""

from collections.abc import Callable
from typing import Any

from fusionitr.evaluation.judge import Judge, Options
from fusionitr.evaluation.policies import (
    cross_fitted_policy,
    fixed_policy,
)
from fusionitr.evaluation.results import Evaluation
from fusionitr.evaluation.settings import horizon_of, missing_of, seed_of, sign_of
from fusionitr.inputs.folds import as_generator, make_folds
from fusionitr.inputs.trial import as_trial


def rule_value(
    rule: Any,
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
    horizon: float | None = None,
    missing: str | None = None,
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
    X, y, treatment, propensity, subject, sample_weight, event, exposure
        As in :func:`~fusionitr.inputs.trial.as_trial`. Unknown propensities are estimated. With
        ``exposure`` the value is a rate, and with ``event`` the mean survival up to the horizon.
    horizon : float, optional
        By default the model's own, or else a time to which every arm was followed.
    missing : "raise" or "impute", optional
        By default the model's own setting. The rule is given the covariates with their gaps.
    method : {"dr", "normalised", "ipw"}
        Doubly robust; weighting with normalised weights, as in Ma, Zeng and Liu (2022); or plain
        inverse-probability weighting.
    outcome_model : scikit-learn regressor or classifier, optional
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
    data = (X, y, treatment, propensity, subject, sample_weight)
    trial = as_trial(*data, event=event, exposure=exposure, missing=missing_of(rule, missing))
    sign, horizon = sign_of(rule, smaller_is_better), horizon_of(rule, horizon, trial)
    options = Options(method, outcome_model, propensity_model, sign, level, horizon)
    policy, unknown = fixed_policy(rule, X, trial)
    rng = as_generator(seed_of(rule, random_state))
    judge = Judge.fit(trial, make_folds(trial, cv, rng), options, rng)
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
    event: Any = None,
    exposure: Any = None,
    horizon: float | None = None,
    missing: str | None = None,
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
        Has ``fit(X, y, treatment=...)`` and ``predict(X)``, or is a ``Pipeline`` that ends in
        such a step. It is copied and never changed. ``propensity``, ``subject``,
        ``sample_weight``, ``event`` and ``exposure`` are passed on to ``fit`` if given.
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
    data = (X, y, treatment, propensity, subject, sample_weight)
    trial = as_trial(*data, event=event, exposure=exposure, missing=missing_of(learner, missing))
    sign, horizon = sign_of(learner, smaller_is_better), horizon_of(learner, horizon, trial)
    options = Options(method, outcome_model, propensity_model, sign, level, horizon)
    rng = as_generator(seed_of(learner, random_state))
    judge = Judge.fit(trial, make_folds(trial, cv, rng), options, rng)
    policy = cross_fitted_policy(
        learner, X, trial, judge.folds, rng, judge.scale.horizon, randomised, n_jobs, progress
    )
    return judge.evaluate(policy, [], cross_fitted=True)

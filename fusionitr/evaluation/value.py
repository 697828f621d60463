"""The value of a rule: the mean outcome if every patient were treated as it recommends."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import pandas as pd

from fusionitr.errors import InputError
from fusionitr.evaluation.judge import Judge, Options
from fusionitr.evaluation.policies import (
    cross_fitted_policy,
    fixed_policy,
)
from fusionitr.evaluation.results import Evaluation
from fusionitr.inputs.folds import as_generator, make_folds
from fusionitr.inputs.learners import final_step
from fusionitr.inputs.trial import Trial, as_trial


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
    trial = as_trial(*data, event=event, exposure=exposure, missing=_missing(rule, missing))
    sign, horizon = _sign(rule, smaller_is_better), _horizon(rule, horizon, trial)
    options = Options(method, outcome_model, propensity_model, sign, level, horizon)
    policy, unknown = fixed_policy(rule, X, trial)
    rng = as_generator(_seed(rule, random_state))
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
    trial = as_trial(*data, event=event, exposure=exposure, missing=_missing(learner, missing))
    sign, horizon = _sign(learner, smaller_is_better), _horizon(learner, horizon, trial)
    options = Options(method, outcome_model, propensity_model, sign, level, horizon)
    rng = as_generator(_seed(learner, random_state))
    judge = Judge.fit(trial, make_folds(trial, cv, rng), options, rng)
    policy = cross_fitted_policy(
        learner, X, trial, judge.folds, rng, judge.scale.horizon, randomised, n_jobs, progress
    )
    return judge.evaluate(policy, [], cross_fitted=True)


def _setting(model: Any, name: str) -> Any:
    if isinstance(model, pd.Series | pd.DataFrame):
        return None
    return getattr(final_step(model)[0], name, None)


def _missing(model: Any, missing: str | None) -> str:
    if missing is not None:
        return missing
    fills = _setting(model, "missing") == "impute" or getattr(_setting(model, "encoder"), "fill", 0)
    return "impute" if fills else "raise"


def _horizon(model: Any, horizon: float | None, trial: Trial) -> float | None:
    """A model of censored times must not be judged as if its data were complete."""
    own = _setting(model, "horizon") or _setting(model, "horizon_")
    if own is not None and trial.event is None:
        raise InputError(
            "The model is of censored times, so its value needs event=. If no time is censored, "
            "give True for every row."
        )
    return own if horizon is None else horizon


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

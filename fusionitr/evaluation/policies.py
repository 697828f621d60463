"""What each row is given: by a fixed rule, or by a rule that was learned without that row."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.covariates import as_table, listed
from fusionitr.inputs.folds import make_folds
from fusionitr.inputs.labels import encode_labels
from fusionitr.inputs.learners import advise, final_step, fit_rule, seeded
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.parallel import parallel_map
from fusionitr.inputs.trial import Trial, arm_table, as_column, check_indexes, check_sums

Policy = np.ndarray
"""(n,) arm codes, or (n, M) probabilities. The code -1 is an arm that no row received."""


def fixed_policy(rule: Any, X: Any, trial: Trial) -> tuple[Policy, list[Any]]:
    """Return the policy of a rule, and the labels it recommends that are not in the trial."""
    if hasattr(rule, "predict") or callable(rule):
        if len(trial) < trial.n_given:
            X = take_rows(X, trial.rows)
        advice, n, rows = getattr(rule, "predict", rule)(X), len(trial), slice(None)
    else:
        advice, n, rows = rule, trial.n_given, trial.rows  # type: ignore[assignment]
    check_indexes(X=X, rule=advice)
    if np.ndim(advice) == 0:
        advice = np.full(n, advice, dtype=object)
    if np.ndim(advice) == 1 or np.shape(advice)[1] == 1:
        return _codes(as_column(advice, "The rule", n)[rows], trial)
    table = arm_table(advice, trial.treatments, "The rule")
    if len(table) != n:
        raise InputError(f"The rule has {len(table):,} rows, but X has {n:,}.")
    table = table[rows]
    if (table < 0).any():
        raise InputError("The rule's probabilities must not be negative.")
    check_sums(table, "the rule's probabilities")
    return table / table.sum(axis=1, keepdims=True), []


def cross_fitted_policy(
    learner: Any,
    X: Any,
    trial: Trial,
    folds: Ints,
    rng: np.random.Generator,
    horizon: float | None,
    randomised: bool,
    n_jobs: int | None,
    progress: Callable[..., Any] | None,
) -> Policy:
    """Fit a copy of the learner without each fold, and collect its advice for that fold."""
    copies = [seeded(learner, rng) for _ in range(folds.max() + 1)]
    if not hasattr(learner, needed := "predict_proba" if randomised else "predict"):
        raise InputError(f"The learner needs {needed}, which {learner!r} lacks.")
    for copy in copies:
        _share_settings(final_step(copy)[0], trial, horizon)
    if randomised:
        check_entries(len(trial) * trial.n_arms, "The table of probabilities")
    policy = np.empty((len(trial), trial.n_arms)) if randomised else np.empty_like(trial.arm)
    tasks = [(copy, X, trial, folds == fold, randomised) for fold, copy in enumerate(copies)]
    for fold, advice in enumerate(parallel_map(_fold_policy, tasks, n_jobs, progress)):
        policy[folds == fold] = advice
    return policy


def chance_of(policy: Policy, arm: Ints) -> Floats:
    """The probability with which the policy gives each row this arm."""
    return (policy == arm).astype(float) if policy.ndim == 1 else expected(arm, policy)


def arm_shares(policy: Policy, trial: Trial) -> Floats:
    """The share of the patients to whom the policy gives each arm."""
    weight = trial.weight / trial.weight.sum()
    if policy.ndim == 1:
        return np.asarray(np.bincount(policy + 1, weight, trial.n_arms + 1)[1:], dtype=float)
    return np.asarray(weight @ policy)


def expected(policy: Policy, table: Floats) -> Floats:
    """Each row's entry of an (n, M) table, averaged over the arms that the policy gives."""
    if policy.ndim == 1:
        return np.asarray(table[np.arange(len(table)), policy])
    return np.asarray(np.einsum("ia,ia->i", policy, table))


def _share_settings(learner: Any, trial: Trial, horizon: float | None) -> None:
    """Have a learner that can fill gaps do so, and one with no horizon of its own take ours."""
    if trial.gaps is not None and getattr(learner, "missing", None) == "raise":
        learner.missing = "impute"
    if getattr(learner, "horizon", 0) is None:
        learner.horizon = horizon


def _fold_policy(learner: Any, X: Any, trial: Trial, held: Bools, randomised: bool) -> Policy:
    last = final_step(learner)[0]
    if isinstance(cv := getattr(last, "cv", None), Iterable) or hasattr(cv, "test_fold"):
        last.cv = make_folds(trial, cv)[~held]  # its own folds were given for all rows
    fit_to_trial(learner, X, trial.take(~held))
    return held_out_advice(learner, X, trial, held, randomised)


def fit_to_trial(learner: Any, X: Any, trial: Trial) -> Any:
    """Fit a learner, which is shown only the trial's rows of ``X``."""
    labels = np.fromiter(trial.treatments, dtype=object)
    if len({type(label) for label in labels}) == 1 and not isinstance(labels[0], str | tuple):
        labels = np.array(trial.treatments)
    return fit_rule(
        learner,
        take_rows(X, trial.rows),
        trial.y,
        treatment=labels[trial.arm],
        propensity=trial.propensity,
        subject=trial.subject,
        sample_weight=None if (trial.weight == 1).all() else trial.weight,
        event=trial.event,
        exposure=trial.exposure,
    )


def held_out_advice(learner: Any, X: Any, trial: Trial, held: Bools, randomised: bool) -> Policy:
    """What a learner that was fitted to the other rows gives the ``held`` ones."""
    new = take_rows(X, trial.rows[held])
    if trial.encoder.levels:
        new = _with_known_levels(new, take_rows(X, trial.rows[~held]), trial)
    if not randomised:
        codes, unknown = _codes(as_column(advise(learner, new), "predict", len(new)), trial)
        if unknown:
            raise InputError(f"The learner recommends {listed(unknown)}, which no row received.")
        return codes
    arms, options = np.unique(trial.arm[~held]), {}
    if trial.propensity_table is not None:
        odds = trial.propensity_table[held][:, arms]
        options["propensity"] = odds / odds.sum(axis=1, keepdims=True)
    table = np.zeros((len(new), trial.n_arms))
    chances = advise(learner, new, "predict_proba", **options)
    table[:, arms] = arm_table(chances, [trial.treatments[a] for a in arms], "predict_proba")
    check_sums(table, "predict_proba")
    return table


def take_rows(X: Any, rows: Ints) -> Any:
    """These rows of the user's own table or array."""
    return X[rows] if isinstance(X, np.ndarray) else as_table(X).iloc[rows]


def _with_known_levels(new: Any, seen: Any, trial: Trial) -> Any:
    """Give the commonest level to held-out rows whose own level the learner has never met."""
    table, seen = as_table(new).copy(), as_table(seen)
    for j, name in enumerate(trial.encoder.covariates):
        if name in trial.encoder.levels:
            unmet = ~(table.iloc[:, j].isin(seen.iloc[:, j]) | table.iloc[:, j].isna()).to_numpy()
            table.iloc[unmet, j] = seen.iloc[:, j].mode().iloc[0]
    return table.to_numpy() if isinstance(new, np.ndarray) else table


def _codes(advice: np.ndarray, trial: Trial) -> tuple[Ints, list[Any]]:
    labels, codes = encode_labels(advice, "The rule's arm")
    position = {label: a for a, label in enumerate(trial.treatments)}
    arms = np.array([position.get(label, -1) for label in labels], dtype=np.intp)
    return arms[codes], [label for label in labels if label not in position]

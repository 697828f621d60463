"""Fit a rule, compare its arms, value it and check it."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from fusionitr.errors import InputError
from fusionitr.evaluation import cross_fitted_value
from fusionitr.inference import ArmComparison, GroupComparison
from fusionitr.inference.adjustment import Adjusted
from fusionitr.inference.arms import compare_means
from fusionitr.inference.groups import compare_partition
from fusionitr.inference.settings import check_between, position
from fusionitr.inference.terms import Terms
from fusionitr.inputs.covariates import as_table
from fusionitr.inputs.learners import unwrap
from fusionitr.inputs.positions import positions
from fusionitr.inputs.trial import Trial, as_trial
from fusionitr.propensity import balancing_weights
from fusionitr.propensity.overlap import Overlap
from fusionitr.report import tables, text
from fusionitr.report.coefficients import group_coefficients
from fusionitr.report.outputs import Report
from fusionitr.scaf import SCAF, group_stability
from fusionitr.solvers.verification import compare

_LEVEL = 0.95
_TRANSFORMED = (
    "The covariates in this report are those that the pipeline's earlier steps give. The saved "
    "rule does not hold those steps: put new patients through them first."
)
_Result = TypeVar("_Result")


def make_report(
    model: SCAF | Pipeline,
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
    control: Any = None,
    margin: float | None = None,
    folds: int = 5,
    n_resamples: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """Fit a copy of ``model``, compare its groups and arms, cross-fit its value and verify it.

    The data are as in :meth:`SCAF.fit`, and the model's ``random_state`` seeds every step. Rows
    that the fit takes for slips of the pen are named, and left out of every step.

    If ``model`` is a pipeline that ends in a SCAF, all of it is cross-fitted for the value. The
    rest of the report, and its rule, are of the last step and the columns that reach it.

    Parameters
    ----------
    control : label, optional
        The arm that the others are compared with. By default they are compared with the best.
    margin : float, optional
        The largest difference, on the outcome's scale, that would not matter. Without one, no arms
        can be shown to be alike.
    folds, n_resamples : int
        For the rule's value, and for the groups' stability. Each fold and each resample is a
        further fit. With 0, that part is left out.
    n_jobs : int, optional
        Folds and resamples fitted at once.
    progress : bool
        Show progress bars.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 400, random_state=0)
    >>> report = make_report(SCAF(random_state=0), **data.arguments, control=1, folds=0)
    >>> report.group_comparison.pairs["differ"].tolist(), report.verification.verdict
    ([True], 'passed')
    """
    learner, given_X = model, X
    model, X = unwrap(learner, given_X, y)
    if not isinstance(model, SCAF):
        raise InputError(f"model must be a SCAF, or a pipeline that ends in one, but is {model!r}.")
    data: dict[str, Any] = {"X": X, "y": y, "treatment": treatment, "propensity": propensity}
    data |= {"subject": subject, "sample_weight": sample_weight}
    data |= {"event": event, "exposure": exposure}
    trial = as_trial(**data, missing=model.missing)
    reference = None if control is None else position(control, trial.treatments)
    control = None if reference is None else trial.treatments[reference]
    if margin is not None:
        check_between(margin, "margin")

    bar = partial(tqdm, disable=not progress, leave=False)
    with bar(total=1, bar_format="Fitting the rule"):
        fitted = clone(model).fit(**data)
    outliers = tables.outliers(fitted, trial)
    kept = ~np.isin(trial.rows, fitted.outliers_)
    if not kept.all():
        data["sample_weight"] = np.bincount(trial.rows, kept * trial.weight, trial.n_given)
        trial = trial.take(kept)

    notes = [] if learner is model else [_TRANSFORMED]

    def attempt(step: Callable[[], _Result], failure: str) -> _Result | None:
        """Data that can be fitted may be too few to split, or to compare."""
        try:
            return step()
        except InputError as error:
            notes.append(f"{failure} {error}")
            return None

    evaluation = stability = None
    shared = {"n_jobs": n_jobs, "random_state": model.random_state}
    if folds:
        watch = partial(bar, desc="Cross-fitting its value", unit="fold")
        whole = data | {"X": given_X}
        evaluation = attempt(
            partial(cross_fitted_value, learner, **whole, cv=folds, progress=watch, **shared),
            "The rule's value could not be cross-fitted. On part of the rows:",
        )
    if n_resamples:
        stability = attempt(
            partial(
                group_stability, model, **data, n_resamples=n_resamples, progress=progress, **shared
            ),
            "The groups could not be resampled. On part of the rows:",
        )
    with bar(total=1, bar_format="Comparing the arms"):
        between, against = attempt(
            partial(_comparisons, fitted, X, trial, reference, margin),
            "The arms could not be compared.",
        ) or (None, None)
    with bar(total=1, bar_format="Checking the optimum"):
        check = compare(fitted.solution_, ())
        if check.verdict == "inconclusive":  # the duality gap proves too little
            check = compare(fitted.solution_)

    patients = as_table(X).iloc[trial.rows]
    advice = fitted.predict(patients, extrapolate=True)
    given = positions(advice.tolist(), trial.treatments, "The rule")
    overlap = Overlap.find(trial) if evaluation is None else evaluation.overlap
    chance = fitted.propensity_.received[kept]
    weight = balancing_weights(trial, chance)
    by_arm = tables.arms(fitted, trial, given, weight, against).assign(
        smallest_propensity=pd.Series(chance).groupby(trial.arm).min(),
        no_overlap_share=overlap.shares,
    )
    by_group = tables.groups(by_arm, fitted.together_, stability)
    modifiers = tables.modifiers(fitted)
    ranked = modifiers["covariate"][modifiers["modifier"]].tolist()
    settings = {"model": " ".join(repr(learner).split()), "folds": folds, "resamples": n_resamples}
    asked = {"control": control, "margin": margin}
    return Report(
        model=fitted,
        trial=trial,
        X=patients,
        weight=weight,
        control=control,
        evaluation=evaluation,
        group_comparison=between,
        arm_comparison=against,
        stability=stability,
        verification=check,
        arms=by_arm,
        groups=by_group,
        modifiers=modifiers,
        coefficients=group_coefficients(fitted.rule_, trial, ranked, control),
        profiles=tables.profiles(fitted, trial, given, ranked),
        regions=tables.regions(fitted, trial),
        outliers=outliers,
        objection=overlap.objection(given),
        notes=text.cautions(by_arm, by_group) + notes,
        settings=settings | {name: value for name, value in asked.items() if value is not None},
    )


def _comparisons(
    model: SCAF, X: Any, trial: Trial, reference: int | None, margin: float | None
) -> tuple[GroupComparison, ArmComparison]:
    """``compare_groups`` and ``compare_arms``, from one adjustment for the covariates."""
    adjusted = Adjusted.of(trial, model.horizon_, model.propensity_model, model.random_state)
    return (
        compare_partition(adjusted, Terms.of(model, X, trial), model.groups_, margin, _LEVEL),
        compare_means(adjusted, reference, model.smaller_is_better, False, _LEVEL),
    )

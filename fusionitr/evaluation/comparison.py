"""Several penalties on the same data and the same folds."""

import html
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fusionitr.errors import InputError
from fusionitr.evaluation.influence import summarise
from fusionitr.evaluation.results import Evaluation
from fusionitr.evaluation.settings import missing_of, seed_of
from fusionitr.evaluation.value import cross_fitted_value
from fusionitr.inputs.folds import as_generator
from fusionitr.inputs.learners import final_step, fit_rule
from fusionitr.inputs.trial import as_trial
from fusionitr.penalties import AnyPenalty
from fusionitr.scaf import SCAF


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What :func:`compare_penalties` found.

    Attributes
    ----------
    table : DataFrame
        A row for each penalty: the held-out ``value`` of its rules and the standard error ``se``;
        the paired ``difference`` from the first penalty's value, and its ``difference se``; and
        the ``groups``, ``modifiers`` and ``seconds`` of the fit to all rows.
    models : dict from name to fitted model
        The fits to all rows.
    evaluations : dict from name to Evaluation
    """

    table: pd.DataFrame
    models: dict[Any, Any]
    evaluations: dict[Any, Evaluation]

    def __repr__(self) -> str:
        first = next(iter(self.evaluations.values()))
        direction = "smaller" if first.smaller_is_better else "larger"
        return (
            f"{self.table.to_string(float_format='{:z.3g}'.format)}\n"
            f"Values are held out, and {direction} is better.\n"
            f"Best single arm: {first.best_arm_value}"
        )

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def compare_penalties(
    penalties: Mapping[Any, AnyPenalty | None] | Iterable[AnyPenalty],
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
    model: SCAF | Pipeline | None = None,
    random_state: Any = None,
    **options: Any,
) -> Comparison:
    """Run ``SCAF`` under each penalty, and judge its rules on rows that they have not seen.

    All penalties get the same outer folds, tuning folds, and models of outcome and propensity, so
    the differences are paired. The best value in the table is flattered by having been picked.

    Parameters
    ----------
    penalties : mapping from name to penalty, or a list of penalties
        ``None`` stands for the estimator's default.
    X, y, treatment, propensity, subject, sample_weight, event, exposure
        As in ``SCAF.fit``.
    model : SCAF, or a pipeline that ends in one, optional
        Gives all the other settings. It is copied and never changed.
    **options
        For :func:`~fusionitr.cross_fitted_value`, such as ``cv``, ``method`` and ``n_jobs``.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> from fusionitr.penalties import L2Fusion, PairwiseFusion
    >>> data = make_scenario(1, 400, random_state=0)
    >>> both = {"l1": PairwiseFusion(), "l2": L2Fusion()}
    >>> found = compare_penalties(both, data.X, data.y, data.treatment, cv=2, random_state=0)
    >>> found.table["groups"].to_dict()
    {'l1': 2, 'l2': 2}
    """
    named = _named(penalties)
    data: dict[str, Any] = {"X": X, "y": y, "treatment": treatment, "propensity": propensity}
    data |= {"subject": subject, "sample_weight": sample_weight}
    data |= {"event": event, "exposure": exposure}
    template = SCAF() if model is None else clone(model)
    if not isinstance(last := final_step(template)[0], SCAF):
        raise InputError(f"model must be a SCAF, or a pipeline that ends in one, but is {model!r}.")
    trial = as_trial(**data, missing=missing_of(template, None))
    seed = int(as_generator(seed_of(template, random_state)).integers(2**31))
    if last.random_state is None:
        last.set_params(random_state=seed)

    models, evaluations, rows = {}, {}, []
    for name, penalty in named.items():
        final_step(learner := clone(template))[0].set_params(penalty=penalty)
        evaluations[name] = own = cross_fitted_value(learner, **data, random_state=seed, **options)
        began = time.perf_counter()
        models[name] = fit_rule(learner, **data)
        seconds, first = time.perf_counter() - began, next(iter(evaluations.values()))
        fitted = final_step(learner)[0]
        paired = summarise(trial, own.linearised - first.linearised, own.value.level, "")
        rows.append(
            {
                "value": own.value.estimate,
                "se": own.value.standard_error,
                "difference": paired.estimate,
                "difference se": paired.standard_error,
                "groups": len(fitted.groups_),
                "modifiers": len(fitted.modifiers_),
                "seconds": seconds,
            }
        )
    index = pd.Index(list(named), name="penalty", tupleize_cols=False)
    return Comparison(pd.DataFrame(rows, index), models, evaluations)


def _named(penalties: Any) -> dict[Any, AnyPenalty | None]:
    if not isinstance(penalties, Iterable):
        raise InputError("penalties must be a list of penalties, or a mapping from names to them.")
    if not isinstance(penalties, Mapping):
        given = list(penalties)
        penalties = {repr(penalty): penalty for penalty in given}
        if len(penalties) < len(given):
            raise InputError("Two penalties print alike. Give a mapping from names to penalties.")
    if not penalties or not all(isinstance(p, AnyPenalty | None) for p in penalties.values()):
        raise InputError(f"penalties must hold instances of Penalty, but is {penalties!r}.")
    return dict(penalties)

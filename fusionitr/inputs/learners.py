"""Fitting the scikit-learn models that users bring: seeded, weighted, and a few rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import Encoder
from fusionitr.inputs.trial import Trial


@dataclass(frozen=True)
class FittedModel:
    """A user's model, which predicts from encoded covariates whichever form it was fitted to.

    ``form`` turns them into what the model takes.
    """

    model: Any
    form: Callable[[Floats], Any] = np.asarray

    def predict(self, X: Floats) -> Floats:
        return np.ravel(self.model.predict(self.form(X)))

    def predict_proba(self, X: Floats) -> Floats:
        return np.asarray(self.model.predict_proba(self.form(X)))


def fit_model(model: Any, trial: Trial, y: Any, rng: np.random.Generator) -> FittedModel:
    """Fit a seeded copy of a regressor or classifier to a trial's covariates, with its weights.

    It gets the encoded covariates. One that refuses an array, as a pipeline does that selects
    columns by name, gets a table with the user's own columns and levels.

    Examples
    --------
    >>> from sklearn.compose import make_column_transformer
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from fusionitr.inputs.trial import as_trial
    >>> trial = as_trial({"site": list("uvuv"), "age": [1, 2, 3, 4]}, [2, 4, 6, 8], list("aabb"))
    >>> model = make_pipeline(make_column_transformer(("passthrough", ["age"])), LinearRegression())
    >>> fit_model(model, trial, trial.y, np.random.default_rng(0)).predict(trial.X)
    array([2., 4., 6., 8.])
    """
    copy = seeded(model, rng)
    try:
        return FittedModel(fit_weighted(copy, trial.X, y, trial.weight))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        as_table = partial(_decoded, encoder=trial.encoder, dtypes=trial.dtypes)
        return FittedModel(fit_weighted(copy, as_table(trial.X), y, trial.weight), as_table)


def seeded(learner: Any, rng: np.random.Generator) -> Any:
    """Return an unfitted copy in which every unset ``random_state``, however nested, is set."""
    if not hasattr(learner, "fit") or isinstance(learner, type):
        raise InputError(f"{learner!r} is not a model: an object with a fit method is needed.")
    copy, seed = clone(learner, safe=False), int(rng.integers(2**31 - 1))
    for part in _parts(copy):
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed
    return copy


def offers(model: Any, method: str) -> bool:
    """Whether a model will have this method once it is fitted.

    A stack hides it until then if its final estimator is left to the default.

    >>> from sklearn.ensemble import StackingRegressor
    >>> stack = Pipeline([("stack", StackingRegressor([]))])
    >>> hasattr(stack, "predict"), offers(stack, "predict"), offers(stack, "predict_proba")
    (False, True, False)
    """
    stacks = [part for part in _parts(model) if getattr(part, "final_estimator", 0) is None]
    return hasattr(model, method) or any(hasattr(type(stack), method) for stack in stacks)


def fit_weighted(learner: Any, X: Any, y: Any, weight: Floats) -> Any:
    """Fit our own copy with row weights. One that takes none gets whole ones as repeated rows."""
    if (weight == 1).all():
        learner.fit(X, y)
    elif (unweighted := _without_weights(learner)) is None:
        for part in _parts(learner):
            if type(part) is Pipeline:
                part.__class__ = _WeightedPipeline
        with config_context(enable_metadata_routing=False):
            learner.fit(X, y, sample_weight=weight)
    elif (weight == np.round(weight)).all():
        rows = np.repeat(np.arange(len(weight)), weight.astype(np.intp))
        learner.fit(X.take(rows, axis=0), y[rows])
    else:
        raise InputError(
            f"The rows are weighted, but {type(unweighted).__name__} takes no weights."
        )
    return learner


def final_step(learner: Any) -> tuple[Any, str]:
    """The estimator inside any pipelines and searches, and the prefix of its fit parameters.

    >>> final_step(Pipeline([("scale", "passthrough"), ("rule", "a model")]))
    ('a model', 'rule__')
    """
    if isinstance(learner, Pipeline):
        name, last = learner.steps[-1]
        last, prefix = final_step(last)
        return last, f"{name}__{prefix}"
    if _is_search(learner):
        return final_step(getattr(learner, "best_estimator_", learner.estimator))
    return learner, ""


def unwrap(model: Any, X: Any, y: Any = None) -> tuple[Any, Any]:
    """A pipeline's last step, and ``X`` as it reaches that step. Other models come back with ``X``.

    Given ``y``, copies of the earlier steps are fitted first.

    >>> from sklearn.preprocessing import StandardScaler
    >>> unwrap(Pipeline([("scale", StandardScaler()), ("rule", "a model")]), [[1], [5]], [0, 0])
    ('a model', array([[-1.],
           [ 1.]]))
    """
    while isinstance(model, Pipeline):
        front, model = model[:-1], model[-1]
        if front.steps:
            X = front.transform(X) if y is None else clone(front).fit_transform(X, y)
    return model, X


def fit_rule(learner: Any, X: Any, y: Any, **data: Any) -> Any:
    """Fit a learner of rules, or a pipeline or search of one. Data that are None are left out."""
    last, prefix = final_step(learner)
    routed = any(map(_is_search, _parts(learner))) and bool(
        get_routing_for_object(last).consumes("score", ["treatment"])
    )  # a search passes the treatment to ``score`` only under metadata routing
    given = {("" if routed else prefix) + k: v for k, v in data.items() if v is not None}
    with config_context(enable_metadata_routing=routed):
        learner.fit(X, y, **given)
    return learner


def advise(learner: Any, X: Any, method: str = "predict", **options: Any) -> Any:
    """Advice for held-out rows, which may lie outside the range that the learner has seen."""
    if "extrapolate" in signature(getattr(final_step(learner)[0], method)).parameters:
        options["extrapolate"] = True
    with config_context(enable_metadata_routing=False):
        return getattr(getattr(learner, "best_estimator_", learner), method)(X, **options)


def chunks(n: int, width: int, entries: int = 200_000) -> Iterator[slice]:
    """Split ``n`` rows so that a table of this width has about ``entries`` numbers."""
    step = max(entries // max(width, 1), 256)
    return (slice(start, start + step) for start in range(0, n, step))


class _WeightedPipeline(Pipeline):
    """Hands ``sample_weight`` to its last step, so that it can stand in an ensemble or a search."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        with config_context(enable_metadata_routing=False):
            last = {f"{self.steps[-1][0]}__sample_weight": sample_weight}
            return super().fit(X, y, **({} if sample_weight is None else last))


def _is_search(learner: Any) -> bool:
    return hasattr(learner, "refit") and hasattr(learner, "estimator")


def _parts(thing: Any) -> Iterator[Any]:
    """Yield every estimator and splitter in a model, the candidates of a search included."""
    if isinstance(thing, dict | list | tuple):
        for item in thing.values() if isinstance(thing, dict) else thing:
            yield from _parts(item)
    elif hasattr(thing, "get_n_splits") and not isinstance(thing, type):
        yield thing
    elif hasattr(thing, "get_params") and not isinstance(thing, type | FrozenEstimator):
        yield thing
        yield from _parts(thing.get_params(deep=False))


def _without_weights(model: Any) -> Any:
    """The model, or the first of those to which it passes its weights, that takes none."""
    if isinstance(model, Pipeline):
        inner = [model.steps[-1][1]]
    elif hasattr(model, "named_estimators"):  # voting and stacking
        inner = [*model.named_estimators.values(), getattr(model, "final_estimator", None)]
    elif has_fit_parameter(model, "sample_weight"):
        return None
    else:
        inner = [
            getattr(model, name) for name in ("estimator", "regressor") if hasattr(model, name)
        ]
        kinds = [parameter.kind for parameter in signature(model.fit).parameters.values()]
        if not inner or Parameter.VAR_KEYWORD not in kinds:
            return model
    found = (_without_weights(each) for each in inner if hasattr(each, "fit"))
    return next((each for each in found if each is not None), None)


def _decoded(X: Floats, encoder: Encoder, dtypes: tuple[Any, ...]) -> pd.DataFrame:
    """The table whose encoding is ``X``. Numbers are floats, and categories have their own type."""
    columns, blocks = {}, encoder.blocks
    for j, name in enumerate(encoder.covariates):
        block = X[:, blocks == j]
        if name in encoder.levels:
            declared = isinstance(dtypes[j], pd.CategoricalDtype)
            levels = pd.array(encoder.levels[name], dtype="category" if declared else dtypes[j])
            codes = (block @ np.arange(1, block.shape[1] + 1)).astype(int)
            columns[name] = levels[codes % len(levels)]  # a lone level has a column of its own
        else:
            columns[name] = block[:, 0]
    return pd.DataFrame(columns)

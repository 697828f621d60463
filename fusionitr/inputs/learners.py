"""Fitting the scikit-learn models that users bring: seeded, weighted, and a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats


def seeded(learner: Any, rng: np.random.Generator) -> Any:
    """Return an unfitted copy in which every unset ``random_state``, however nested, is set."""
    if not hasattr(learner, "fit") or isinstance(learner, type):
        raise InputError(f"{learner!r} is not a model: an object with a fit method is needed.")
    copy = clone(learner, safe=False)
    seed = int(rng.integers(2**31 - 1))
    for name, value in (copy.get_params() if hasattr(copy, "get_params") else {}).items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            copy.set_params(**{name: seed})
    return copy


def fit_weighted(learner: Any, X: Any, y: Any, weight: Floats) -> Any:
    """Fit with row weights. A model that takes none gets whole weights as repeated rows."""
    if (weight == 1).all():
        learner.fit(X, y)
        return learner
    prefix, last = "", learner
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        prefix += f"{name}__"
    if has_fit_parameter(last, "sample_weight"):
        learner.fit(X, y, **{f"{prefix}sample_weight": weight})
    elif (weight == np.round(weight)).all():
        rows = np.repeat(np.arange(len(weight)), weight.astype(np.intp))
        learner.fit(X[rows], y[rows])
    else:
        raise InputError(f"The rows are weighted, but {type(last).__name__} takes no weights.")
    return learner


def chunks(n: int, width: int, entries: int = 200_000) -> Iterator[slice]:
    """Split ``n`` rows so that a table of this width has about ``entries`` numbers."""
    step = max(entries // max(width, 1), 256)
    return (slice(start, start + step) for start in range(0, n, step))

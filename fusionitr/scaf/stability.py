"""How sure the groups are."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Ints
from fusionitr.inputs.folds import as_generator, shuffled_subjects
from fusionitr.inputs.learners import unwrap
from fusionitr.inputs.parallel import parallel_map
from fusionitr.inputs.trial import Trial, as_trial
from fusionitr.scaf.estimator import SCAF
from fusionitr.scaf.pipeline import run
from fusionitr.scaf.settings import Settings, within

SHARE = 0.75
"""The share of the subjects in each resample."""


def group_stability(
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
    n_resamples: int = 50,
    progress: bool = False,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """For each pair of arms, the share of resamples in which they are in one group.

    Each resample holds three quarters of the subjects, or of the rows, and reruns the model's
    whole method, tuning included. It is drawn without replacement, because a repeated
    row would pass for a second patient and make the arms look more different than they are. A pair
    counts only the fitted resamples that hold both arms, and is NaN if there are none.

    Parameters
    ----------
    model : SCAF, or a pipeline that ends in one
        Only its settings are used, so it need not be fitted. A pipeline's earlier steps are fitted
        once, to all rows.
    random_state : int, optional
        By default the model's.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 600, random_state=0)
    >>> table = group_stability(SCAF(random_state=0), data.X, data.y, data.treatment, n_resamples=3)
    >>> table.loc[5, [4, 10]].tolist()
    [1.0, 0.0]
    """
    model, X = unwrap(model, X, y)
    if not isinstance(model, SCAF):
        raise InputError(f"model must be a SCAF, or a pipeline that ends in one, but is {model!r}.")
    if not within(n_resamples, Integral, 1):
        raise InputError(f"n_resamples must be a whole number from 1, but is {n_resamples!r}.")
    settings = Settings.of(clone(model).set_params(n_jobs=1))
    rows = (X, y, treatment, propensity, subject, sample_weight)
    trial = as_trial(*rows, event=event, exposure=exposure, missing=settings.missing)
    rng = as_generator(model.random_state if random_state is None else random_state)
    tasks = [(trial, settings, seed) for seed in rng.integers(2**63, size=n_resamples)]
    bar = partial(tqdm, desc="Resamples", disable=not progress)
    together, both = np.zeros((2, trial.n_arms, trial.n_arms))
    results = list(parallel_map(_resample, tasks, n_jobs, bar))
    if not (found := [result for result in results if not isinstance(result, InputError)]):
        raise InputError(f"No resample can be fitted. {results[0]}")
    for labels, present in found:
        both += (pairs := np.outer(present, present))
        together += pairs & (labels[:, None] == labels)
    arms = pd.Index(trial.treatments, tupleize_cols=False)
    return pd.DataFrame(together / np.where(both, both, np.nan), arms, arms)


def _resample(trial: Trial, settings: Settings, seed: int) -> tuple[Ints, Bools] | InputError:
    rng = np.random.default_rng(seed)
    place = shuffled_subjects(trial, rng)
    part = trial.take(place < SHARE * (place.max() + 1))
    try:
        return run(part, settings, rng).fit.labels, part.arm_sizes > 0
    except InputError as error:  # as when the resample holds no event
        return error

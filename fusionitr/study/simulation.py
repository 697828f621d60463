"""A simulation study in one call."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from fusionitr.datasets import Sample
from fusionitr.errors import InputError
from fusionitr.inputs.learners import final_step, fit_rule, seeded
from fusionitr.study.fingerprints import PACKAGE
from fusionitr.study.results import KEYS, Study
from fusionitr.study.running import run_tasks

Measure = Callable[[Any, Sample], float]

_MEASURES = ("regret", "misclassification", "recovery", "rand_index", "groups", "seconds")
_warm: set[tuple[str, str]] = set()  # the estimators and worlds that this process has fitted


def simulation_study(
    estimators: Mapping[str, Any],
    worlds: Mapping[str, Any],
    sizes: int | Sequence[int] | None = None,
    runs: int = 100,
    *,
    measures: Mapping[str, Measure] | None = None,
    new_patients: int = 10_000,
    random_state: int = 0,
    folder: str | Path | None = None,
    sources: Iterable[str | Path] = (PACKAGE,),
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Study:
    """Fit every estimator in every world at every size, and score it against the truth.

    Runs are paired: for one seed, all estimators see the same trial and the same new patients.

    Parameters
    ----------
    estimators : dict by name
        Unfitted models, which are copied, seeded and given ``fit(**sample.arguments)``. Or
        functions from a :class:`~fusionitr.datasets.Sample` to a fitted model or a rule.
    worlds : dict by name
        Each a :class:`~fusionitr.datasets.World`, or anything with its ``sample(n, random_state)``.
    sizes : int or list of ints, optional
        The rows of a trial. They may be left out if each world has its own ``n``.
    runs, random_state : int
        The seeds are ``random_state`` and the ``runs - 1`` numbers after it.
    measures : dict by name, optional
        Further columns: functions from the fitted model and the sample to a number.
    new_patients : int
        How many each rule is scored on.
    folder, sources, n_jobs, progress
        As in :func:`run_tasks`. With a folder, a study resumes, and can be extended with further
        estimators, worlds, sizes or runs at the cost of those alone.

    Examples
    --------
    >>> from fusionitr.datasets import scenario
    >>> rules = {"oracle": lambda data: data.world.best, "first": lambda _: lambda X: [1] * len(X)}
    >>> study = simulation_study(rules, {"two groups": scenario(1)}, sizes=100, runs=3)
    >>> study.summary()["regret", "mean"].round().tolist()
    [0.0, 2.0]
    """
    for name, given in (("estimators", estimators), ("worlds", worlds)):
        if not isinstance(given, Mapping) or not given:
            raise InputError(f"{name} must be a dict with at least one entry, by name.")
    for name, number, least in (("runs", runs, 1), ("random_state", random_state, 0)):
        if not isinstance(number, int | np.integer) or number < least:
            raise InputError(f"{name} must be a whole number from {least}, but is {number!r}.")
    if taken := set(measures or ()) & {*KEYS, *_MEASURES}:
        raise InputError(f"Every study has the columns {sorted(taken)}; name a measure otherwise.")
    trials = [(name, n) for name, world in worlds.items() for n in _sizes(sizes, name, world)]
    keys = list(product(range(random_state, random_state + runs), trials, estimators))
    tasks = [
        (name, estimators[name], world, worlds[world], n, seed, new_patients, measures or {})
        for seed, (world, n), name in keys
    ]
    rows = run_tasks(_run, tasks, folder=folder, sources=sources, n_jobs=n_jobs, progress=progress)
    return Study(pd.DataFrame(rows))


def _sizes(sizes: Any, name: str, world: Any) -> list[int]:
    if sizes is not None:
        return list(dict.fromkeys(np.ravel(sizes).tolist()))
    if not hasattr(world, "n"):
        raise InputError(f"sizes is needed, since the world {name!r} has no size of its own.")
    return [world.n]


def _run(
    name: str,
    estimator: Any,
    world_name: str,
    world: Any,
    n: int,
    seed: int,
    new_patients: int,
    measures: Mapping[str, Measure],
) -> dict[str, Any]:
    try:
        if (name, world_name) not in _warm:  # so that loading and compiling code are not timed
            _fit(estimator, world.sample(n, seed), seed)
            _warm.add((name, world_name))
        data = world.sample(n, seed)
        start = time.perf_counter()
        model = _fit(estimator, data, seed)
        seconds = time.perf_counter() - start
        score = data.world.score(model, new_patients, random_state=2**40 + seed)
        return {
            **dict(zip(KEYS, (world_name, n, name, seed), strict=True)),
            "regret": score.regret,
            "misclassification": score.misclassification,
            **_recovery(getattr(final_step(model)[0], "groups_", None), data.groups),
            "seconds": seconds,
            **{column: measure(model, data) for column, measure in measures.items()},
        }
    except Exception as error:
        error.add_note(f"In the run of {name!r} in {world_name!r}, with n={n} and seed {seed}.")
        raise


def _fit(estimator: Any, data: Sample, seed: int) -> Any:
    if callable(estimator) and not hasattr(estimator, "fit"):
        return estimator(data)
    return fit_rule(seeded(estimator, np.random.default_rng([seed, 1])), **data.arguments)


def _recovery(found: list[list[Any]] | None, truth: list[list[int]]) -> dict[str, float]:
    """How well the groups match the truth, over the arms that the trial holds."""
    if found is None:
        return dict.fromkeys(["recovery", "rand_index", "groups"], np.nan)
    ours, true = ({arm: k for k, arms in enumerate(g) for arm in arms} for g in (found, truth))
    index = float(adjusted_rand_score([true[arm] for arm in ours], list(ours.values())))
    return {"recovery": float(index == 1), "rand_index": index, "groups": len(found)}

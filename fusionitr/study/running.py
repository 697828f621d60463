"""Many runs of one function: in parallel, with progress, and resumed after an interruption."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from fusionitr.inputs.parallel import parallel_map
from fusionitr.study.fingerprints import PACKAGE, environment, fingerprint


def run_tasks(
    function: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    *,
    folder: str | Path | None = None,
    sources: Iterable[str | Path] = (PACKAGE,),
    n_jobs: int | None = None,
    progress: bool | None = None,
    label: str | None = None,
) -> list[Any]:
    """Return ``function(*task)`` for each task, in order. Each is given one thread.

    Parameters
    ----------
    folder : path, optional
        Each finished run is kept here. It is reused only while the task, the user's code that the
        function and the task can reach, the libraries' versions and ``sources`` are unchanged.
        Runs are kept as pickles, so use only a folder that you trust.
    sources : paths
        Files, and folders of Python files, on which the runs depend: by default, this package.
    n_jobs : int, optional
        As in joblib. Inside ``joblib.parallel_config(backend="dask")``, runs go to the cluster.
    progress : bool, optional
        Whether to show a bar, named ``label``. By default, in a terminal or a notebook.

    Examples
    --------
    >>> run_tasks(pow, [(2, 3), (3, 2)])
    [8, 9]
    """
    tasks = list(tasks)
    paths = {} if folder is None else _paths(function, tasks, Path(folder), sources)
    results = {k: joblib.load(path) for k, path in paths.items() if path.exists()}
    todo = [k for k in range(len(tasks)) if k not in results]
    hidden = None if progress is None else not progress
    finished = parallel_map(_on_one_thread, [(function, tasks[k]) for k in todo], n_jobs)
    watched = tqdm(finished, label, len(tasks), initial=len(results), disable=hidden)
    for k, result in zip(todo, watched, strict=True):
        results[k] = result
        if paths:
            partial = paths[k].with_suffix(f".{os.getpid()}")
            joblib.dump(result, partial)
            partial.replace(paths[k])
    return [results[k] for k in range(len(tasks))]


def _paths(
    function: Callable[..., Any], tasks: list[tuple[Any, ...]], folder: Path, sources: Iterable[Any]
) -> dict[int, Path]:
    """The file of each task, named by all that its result depends on."""
    shared = [environment(sources), fingerprint(function)]
    arguments = {id(argument): argument for task in tasks for argument in task}
    digests = {key: fingerprint(argument) for key, argument in arguments.items()}
    folder.mkdir(parents=True, exist_ok=True)
    return {
        k: folder / joblib.hash(shared + [digests[id(argument)] for argument in task])
        for k, task in enumerate(tasks)
    }


def _on_one_thread(function: Callable[..., Any], task: tuple[Any, ...]) -> Any:
    with threadpool_limits(1):
        return function(*task)

"""Running tasks through joblib, on any of its backends."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def parallel_map(
    function: Callable[..., Result],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None = None,
    progress: Callable[..., Any] | None = None,
) -> Iterator[Result]:
    """Yield ``function(*task)`` for each task, in order, under the caller's scikit-learn settings.

    ``progress`` is a function such as ``tqdm``, called as ``progress(results, total=...)``. The
    multiprocessing backend needs a function that pickles, and returns all results at the end.

    Examples
    --------
    >>> list(parallel_map(pow, [(2, 3), (3, 2)]))
    [8, 9]
    """
    calls = [delayed(function)(*task) for task in tasks]
    streams = get_active_backend()[0].supports_return_generator
    results = Parallel(n_jobs, return_as="generator" if streams else "list")(calls)
    return iter(progress(results, total=len(calls)) if progress else results)

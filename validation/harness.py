"""What the studies share: their options, resumable parallel runs, and tables."""

import argparse
import hashlib
import importlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from tqdm import tqdm

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT.parent / "shared" / "data"


def options(description: str | None) -> argparse.ArgumentParser:
    """A parser with the options of every study; a study adds its own."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="a few small runs, to see it work")
    parser.add_argument("--n-jobs", type=int, default=1, help="worker processes")
    parser.add_argument("--dask", metavar="ADDRESS", help="run on this Dask scheduler")
    parser.add_argument("--out", type=Path, default=ROOT / "validation" / "results")
    return parser


@dataclass(frozen=True)
class Study:
    """One study's output folder and workers."""

    folder: Path
    n_jobs: int = 1
    dask: str | None = None

    @classmethod
    def from_options(cls, name: str, args: argparse.Namespace) -> "Study":
        folder = args.out / (f"{name}-quick" if args.quick else name)
        folder.mkdir(parents=True, exist_ok=True)
        return cls(folder, args.n_jobs, args.dask)

    def run(
        self,
        function: Callable[..., Any],
        tasks: Iterable[tuple[Any, ...]],
        sources: Sequence[str] = ("fusionitr",),
        label: str | None = None,
    ) -> list[Any]:
        """Return ``function(*task)`` for each task, in order, on one thread each.

        A finished run is kept on disk and reused until the function's own file, or one of the
        files and folders in ``sources``, changes.
        """
        function = _importable(function)
        code = _fingerprint([Path(inspect.getfile(function)), *(ROOT / name for name in sources)])
        store = self.folder / "runs" / f"{function.__name__}-{code}"
        store.mkdir(parents=True, exist_ok=True)
        runs = [(store / joblib.hash(task), task) for task in tasks]
        todo = {path: task for path, task in runs if not path.exists()}
        with self._workers() as parallel:
            results = parallel(joblib.delayed(_on_one_thread)(function, *r) for r in todo.items())
            progress = tqdm(
                results,
                desc=label or function.__name__,
                initial=len(runs) - len(todo),
                total=len(runs),
                disable=None,
            )
            for path, result in progress:
                joblib.dump(result, path.with_suffix(".part"))
                path.with_suffix(".part").replace(path)
        return [joblib.load(path) for path, _ in runs]

    def table(self, name: str, table: pd.DataFrame) -> None:
        """Print a table and save it as CSV."""
        table.to_csv(self.folder / f"{name}.csv")
        print(f"\n{name}\n{table.to_string(float_format='{:.4g}'.format)}")

    def figure(self, name: str, figure: Figure) -> None:
        """Save a figure as PNG and close it."""
        figure.savefig(self.folder / f"{name}.png", dpi=120)
        pyplot.close(figure)

    @contextmanager
    def _workers(self) -> Iterator[joblib.Parallel]:
        if self.dask is None:
            yield joblib.Parallel(self.n_jobs, return_as="generator_unordered")
            return
        from distributed import Client

        with Client(self.dask), joblib.parallel_config(backend="dask"):
            yield joblib.Parallel(-1, return_as="generator_unordered")


def _importable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under ``python -m``, the same function from the module's own name, for workers to import."""
    if function.__module__ == "__main__" and (spec := function.__globals__["__spec__"]):
        return getattr(importlib.import_module(spec.name), function.__name__)
    return function


def _on_one_thread(function: Callable[..., Any], path: Path, task: tuple[Any, ...]) -> Any:
    with threadpool_limits(1):
        return path, function(*task)


def _fingerprint(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]

"""The command line of the studies: their options, and where their runs and results go."""

import argparse
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import fusionitr.study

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
        """:func:`fusionitr.study.run_tasks`, with this folder and these workers."""
        with self._running(sources) as settings:
            label = label or function.__name__
            return fusionitr.study.run_tasks(_importable(function), tasks, label=label, **settings)

    def simulate(
        self, *args: Any, sources: Sequence[str] = ("fusionitr",), **kwargs: Any
    ) -> fusionitr.study.Study:
        """:func:`fusionitr.study.simulation_study`, with this folder and these workers."""
        with self._running(sources) as settings:
            return fusionitr.study.simulation_study(*args, **kwargs, **settings)

    def table(self, name: str, table: pd.DataFrame) -> None:
        """Print a table and save it as CSV."""
        table.to_csv(self.folder / f"{name}.csv")
        print(f"\n{name}\n{table.to_string(float_format='{:.4g}'.format)}")

    def figure(self, name: str, figure: Figure) -> None:
        """Save a figure as PNG and close it."""
        figure.savefig(self.folder / f"{name}.png", dpi=120)
        pyplot.close(figure)

    @contextmanager
    def _running(self, sources: Sequence[str]) -> Iterator[dict[str, Any]]:
        settings = {"folder": self.folder / "runs", "sources": [ROOT / name for name in sources]}
        if self.dask is None:
            yield settings | {"n_jobs": self.n_jobs}
            return
        from distributed import Client

        with Client(self.dask), joblib.parallel_config(backend="dask"):
            yield settings | {"n_jobs": -1}


def _importable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under ``python -m``, the same function from the module's own name, for workers to import."""
    if function.__module__ == "__main__" and (spec := function.__globals__["__spec__"]):
        return getattr(importlib.import_module(spec.name), function.__name__)
    return function

"""The commands as a shell runs them, start-up included, and the reader beside pandas."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusionitr import read_table
from fusionitr.datasets import make_scenario
from fusionitr.files import write_table
from validation.benchmarks.cases import Case
from validation.harness import ROOT

ROLES = ("--outcome", "y", "--treatment", "treatment")
REPLACE = ("--force", "--out")


def cases(quick: bool) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as name:
        folder, rule = Path(name), Path(name, "fit")
        yield Case("fusionitr --help", "", partial(_run, "--help"))
        yield Case("fusionitr demo", "600 rows", partial(_run, "demo", *REPLACE, folder / "demo"))
        for rows in (600,) if quick else (600, 1_000_000):
            file, size = folder / f"trial-{rows}.csv", f"{rows:,} rows, 20 arms"
            write_table(make_scenario(3, rows, random_state=0).to_frame().round(6), file)
            peers = {
                "pandas": partial(pd.read_csv, file),
                "pandas with pyarrow": partial(pd.read_csv, file, engine="pyarrow"),
            }
            yield Case("read_table", size, partial(read_table, file), peers, _same_numbers)
            fit = partial(_run, "fit", file, *ROLES, *REPLACE, rule)
            if rows == 600 and not quick:
                yield Case("fusionitr fit", size, fit)
            once = partial(fit, "--folds", 0, "--resamples", 0)
            yield Case("fusionitr fit, no refits", size, once)
            if not rule.exists():  # the case above may have been skipped
                once()
            predict = partial(_run, "predict", rule, file, *REPLACE, folder / "new.csv")
            yield Case("fusionitr predict", size, predict)
            yield Case("fusionitr verify", size, partial(_run, "verify", file, *ROLES))


def _run(*arguments: Any) -> None:
    """Run a command with Python's bytecode cache on, as it is for an installed package."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "fusionitr", *map(str, arguments)]
    subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True)


def _same_numbers(tables: dict[str, pd.DataFrame]) -> set[str]:
    return {name for name, table in tables.items() if np.allclose(table, tables["pandas"])}

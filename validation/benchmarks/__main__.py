"""Time fusionitr and its peers in one run, on one thread each, at equal accuracy.

Run it on an idle machine. A peer that misses the accuracy is marked and still counts, which can
only lower our ratio. If fusionitr is inaccurate, the command fails.
"""

import importlib
import os
import platform
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from validation.benchmarks.cases import Case, race
from validation.harness import Study, options

AREAS = [
    "fusion",
    "group_lasso",
    "penalties",
    "losses",
    "estimator",
    "evaluation",
    "allocation",
    "commands",
]
THREADS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"]


def measure(case: Case, seconds: float) -> Iterator[dict[str, Any]]:
    """One row for each contestant."""
    times, accurate = race(case, seconds)
    tqdm.write(f"{case.job}, {case.size}: {times}")
    for name, spent in times.items():
        row = {"job": case.job, "size": case.size, "who": name, "seconds": spent}
        yield row | {"accurate": name in accurate}


def summarise(times: pd.DataFrame) -> pd.DataFrame:
    """For each case, our time beside that of the fastest peer."""
    ours = times.query("who == 'fusionitr'").set_index(["job", "size"])
    peers = times.query("who != 'fusionitr'").sort_values("seconds")
    peers["who"] += np.where(peers["accurate"], "", ", inaccurate")
    fastest = peers.groupby(["job", "size"])[["who", "seconds"]].first()
    table = ours[["seconds"]].join(fastest.set_axis(["peer", "peer seconds"], axis=1))
    return table.assign(ratio=table["peer seconds"] / table["seconds"])


def draw(summary: pd.DataFrame) -> Figure:
    raced = summary.dropna(subset="ratio")[::-1]
    figure, ax = pyplot.subplots(figsize=(12, 1.2 + 0.3 * len(raced)), layout="constrained")
    labels = [f"{job}: {size}" for job, size in raced.index]
    bars = ax.barh(labels, raced["ratio"] - 1, left=1)
    notes = [f"{row.ratio:.3g} ({row.peer})" for row in raced.itertuples()]
    ax.bar_label(bars, notes, padding=3, fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="times faster than the fastest peer")
    ax.set_xlim(min(raced["ratio"].min(), 1) / 30, 300 * raced["ratio"].max())
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--areas", nargs="+", choices=AREAS, default=AREAS)
    args = parser.parse_args()
    study, rows = Study.from_options("benchmarks", args), []
    os.environ.update(dict.fromkeys(THREADS, "1"))
    print(platform.platform(), f"Python {platform.python_version()}")
    for area in args.areas:
        cases = importlib.import_module(f"validation.benchmarks.{area}").cases(args.quick)
        with threadpool_limits(1):
            for case in tqdm(cases, desc=area, unit=" cases", disable=None):
                rows += measure(case, 0.1 if args.quick else 1.0)

    times = pd.DataFrame(rows)
    study.table("times", times.set_index(["job", "size", "who"]))
    study.table("summary", summary := summarise(times))
    if len(ratios := summary["ratio"].dropna()):
        means = np.exp(np.log(ratios).groupby("job", sort=False).mean())
        study.table("geometric means", means.to_frame())
        study.figure("ratios", draw(summary))
    if len(times.query("who == 'fusionitr' and not accurate")):
        sys.exit("fusionitr missed the accuracy of a case; see the table of times.")


if __name__ == "__main__":
    main()

"""The default fit, tuning included, and its recommendations, beside EconML's DRPolicyForest.

Run on its own, this module measures how the fit grows with the rows and with the arms.
"""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from fusionitr import SCAF
from fusionitr.datasets import Sample, World, make_scenario
from validation.benchmarks.cases import Case, Timed, in_environment
from validation.harness import DATA
from validation.pdx import load

PEER = "EconML DRPolicyForest"


def cases(quick: bool) -> Iterator[Case]:
    for n, patients in [(600, 600)] if quick else [(600, 600), (10_000, 200_000)]:
        data, size = make_scenario(3, n, random_state=0), f"n = {n:,}, 20 arms, 10 covariates"
        new = make_scenario(3, patients, random_state=1).X
        peer = cache(partial(forest, data, new.to_numpy()))
        fitting = {PEER: peer}
        predicting = {PEER: lambda peer=peer: Timed(peer().result)}
        yield Case("SCAF().fit", size, partial(fit, data), {} if quick else fitting)
        predict = partial(fit(data).predict, new)
        yield Case("predict", f"{patients:,} rows", predict, {} if quick else predicting)
    if quick:
        return
    if (folder := DATA / "pdx_crc").is_dir():
        mice = load(folder, "paper", "all 20", "y", 93)
        mice["subject"] = load(folder, "blind", "all 20", "y", 93)["subject"]
        yield Case("SCAF().fit", "PDX", partial(SCAF(random_state=0).fit, **mice))
    data = make_scenario(3, 600, random_state=0)
    published = partial(SCAF.as_published(random_state=0).fit, data.X, data.y, data.treatment)
    yield Case("SCAF.as_published().fit", "n = 600, 20 arms, 10 covariates", published)
    for n, arms in ((100_000, 100), (1_000_000, 100), (50_000, 500)):
        size = f"n = {n:,}, {arms} arms, 20 covariates"
        yield Case("SCAF().fit", size, partial(fit, separated(n, arms)))


def fit(data: Sample) -> SCAF:
    return SCAF(random_state=0).fit(data.X, data.y, data.treatment)


def forest(data: Sample, new: np.ndarray) -> Timed:
    """The seconds that the peer takes to fit and, as the result, to predict."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trial.npz")
        np.savez(file, X=data.X.to_numpy(), y=data.y, treatment=data.treatment, new=new)
        script = Path(__file__).with_name("estimator_peer.py")
        return in_environment("econml", ["econml==0.17.0"], script, file)


def separated(n: int, arms: int) -> Sample:
    """Scenario 3's five groups, with more arms in each and 20 covariates."""
    groups = make_scenario(3, 1).world.coef[::4]
    return World(np.pad(np.repeat(groups, arms // 5, axis=0), ((0, 0), (0, 10)))).sample(n, 0)


def growth(n: int, arms: int) -> dict[str, Any]:
    """Processor seconds, the peak of added memory over the input's size, and exact recovery."""
    data, start = separated(n, arms), time.process_time()
    recovered = fit(data).groups_ == data.groups
    seconds = time.process_time() - start
    tracemalloc.start()
    fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = data.X.to_numpy().nbytes + data.y.nbytes + data.treatment.nbytes
    return {"seconds": round(seconds, 2), "memory": round(peak / size, 2), "recovered": recovered}


if __name__ == "__main__":
    fit(make_scenario(3, 600, random_state=0))  # compiles
    for n, arms in ((100_000, 100), (1_000_000, 100), (50_000, 500)):
        print(f"{n:,} rows, {arms} arms:", growth(n, arms), flush=True)

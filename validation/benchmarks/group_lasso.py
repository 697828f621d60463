"""The group-lasso path against adelie and skglm, data preparation included."""

import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from fusionitr import LeastSquares, lambda_grid, solve_path
from fusionitr.penalties import GroupLasso
from validation.benchmarks.cases import Case, Timed, in_environment
from validation.benchmarks.problems import Data, Judge, simulated

SHAPES = [(600, 20, 11), (847, 20, 94), (20000, 50, 30)]
PEERS = {"adelie": "adelie==1.1.52", "skglm": "skglm==0.5"}


def cases(quick: bool) -> Iterator[Case]:
    for shape in SHAPES[: 1 if quick else None]:
        yield path_case(simulated(*shape), [] if quick else list(PEERS))


def path_case(data: Data, peers: list[str]) -> Case:
    """Thirty lambdas down to a hundredth of the largest, which is adelie's default range."""
    lams = lambda_grid(LeastSquares(*data), GroupLasso(), ratio=1e-2)
    judge = Judge(LeastSquares(*data), GroupLasso(), lams)

    def ours() -> np.ndarray:
        return solve_path(LeastSquares(*data), GroupLasso(), lams).coefs

    @cache
    def peer(name: str) -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            file, allowed = Path(folder, "problem.npz"), judge.allowed(judge.objectives(ours()))
            np.savez(file, **data._asdict(), lams=lams, allowed=allowed)
            script = Path(__file__).with_name("group_lasso_peers.py")
            return in_environment("group-lasso", list(PEERS.values()), script, name, file)

    return Case("group-lasso path", data.size, ours, {p: partial(peer, p) for p in peers}, judge)

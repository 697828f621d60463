"""Penalties that have only an expression, against the same call with ``solver="clarabel"``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fusionitr import SCAF, LeastSquares, solve_path
from fusionitr.penalties import L2Fusion, Penalty
from fusionitr.solvers import Path
from validation.benchmarks.cases import Case
from validation.benchmarks.formulas import HELD_OUT, TUNED, L1Pairs, L2Pairs
from validation.benchmarks.problems import Data, Judge, simulated

SHAPES = [(300, 10, 3), (1500, 25, 6), (3000, 15, 20), (6000, 100, 4)]
"""None of these was used to choose the solver's constants."""


def cases(quick: bool) -> Iterator[Case]:
    for shape in SHAPES[: 1 if quick else None]:
        for kind in TUNED + HELD_OUT:
            if shape[1] < 100 or kind not in (L1Pairs, L2Pairs):  # Clarabel would take minutes
                yield case(simulated(*shape), kind())
    if not quick:
        yield tuned_l2_case()


def tuned_l2_case() -> Case:
    """Here the peer is our own default, and the ratio is below 1."""
    X, y, treatment = data = simulated(6000, 200, 5)

    def fit(penalty: Penalty | None) -> SCAF:
        return SCAF(penalty, random_state=0).fit(X[:, 1:], y, treatment)

    return Case(
        "tuned l2 fusion", data.size, partial(fit, L2Fusion()), {"SCAF()": partial(fit, None)}
    )


def case(data: Data, penalty: Penalty) -> Case:
    """Both start from the rows and the expression, and find their own grids.

    We are judged at Clarabel's lambdas, where we solve again off the clock.
    """

    def path(solver: str, lams: np.ndarray | None = None) -> Path:
        return solve_path(LeastSquares(*data), penalty, lams, solver)

    def accurate(paths: dict[str, Path]) -> set[str]:
        theirs = paths["Clarabel"]
        judge = Judge(theirs.loss, penalty.cached(), theirs.lams)
        return judge({"fusionitr": path("auto", theirs.lams).coefs, "Clarabel": theirs.coefs})

    size, peers = f"{penalty!r}: {data.size}", {"Clarabel": partial(path, "clarabel")}
    return Case("expression path", size, partial(path, "auto"), peers, accurate)

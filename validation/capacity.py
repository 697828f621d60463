"""The assignment under capacities against the same linear program in SciPy's HiGHS."""

import time

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

from fusionitr.capacity import assign
from validation.harness import Study, options

ARMS = 30
PATIENCE = 90
"""Seconds after which HiGHS is stopped; the difference in value is then missing."""
CASES = {"three arms limited": (3, 0.005), "every arm limited": (ARMS, 0.04)}
"""How many of the most wanted arms have a capacity, and its share of the patients."""


def compare(patients: int, limited: int, share: float) -> dict[str, float]:
    """Seconds of processor time for each, and the relative difference in value."""
    rng = np.random.default_rng(16)
    gains = rng.normal(size=(patients, 4)) @ rng.normal(size=(4, ARMS)) + rng.normal(size=ARMS)
    wanted = np.argsort(-np.bincount(gains.argmax(axis=1), minlength=ARMS))[:limited]
    size = int(share * patients)
    assign(gains[:10], range(ARMS))  # compiles

    start = time.process_time()
    ours = assign(gains, range(ARMS), dict.fromkeys(wanted.tolist(), size))
    middle = time.process_time()
    by_arm = sparse.kron(np.ones((1, patients)), sparse.eye(ARMS, format="csr")[wanted])
    one_each = sparse.kron(sparse.eye(patients), np.ones((1, ARMS)))
    built = time.process_time()
    rows = by_arm, np.full(limited, size), one_each, np.ones(patients)
    theirs = linprog(-gains.ravel(), *rows, options={"time_limit": PATIENCE})
    return {
        "assign": middle - start,
        "HiGHS": time.process_time() - built,
        "difference in value": abs(ours.value * patients / -(theirs.fun or np.nan) - 1),
    }


def main() -> None:
    args = options(__doc__).parse_args()
    sizes = (300,) if args.quick else (1_000, 10_000, 100_000)
    rows = {(name, n): compare(n, *case) for n in sizes for name, case in CASES.items()}
    Study.from_options("capacity", args).table("seconds", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()

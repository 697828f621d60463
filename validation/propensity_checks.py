"""How often right propensities are refused, wrong ones caught, and a randomised arm given a region.

Each run draws its size (60 to 5,000 rows), its number of arms and the strength of its confounding.
The command fails if over 1% of any kind of clean trial is stopped.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from fusionitr import InputError
from fusionitr.inputs.trial import as_trial
from fusionitr.propensity import estimate_propensity
from fusionitr.propensity.overlap import find_regions
from validation.harness import Study, options

CLEAN = ("randomised", "confounded", "skewed", "adaptive", "clustered", "some arms", "table")
WRONG = ("one arm's chance", "late arm, unequal ratios")
SOURCES = ["fusionitr/inputs", "fusionitr/propensity"]


def run(kind: str, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    n = int(np.exp(rng.uniform(np.log(60), np.log(5000))))
    arms = rng.choice([2, 2, 3, 4, 6, 10, 20]) if kind in CLEAN else 2 + WRONG.index(kind)
    arms += 2 * (kind == "some arms")
    subject = np.arange(n) // (8 if kind == "clustered" else 1)
    X = rng.normal(size=(n, 3))[subject]
    if kind == "skewed":
        X = np.exp(X) - 1
    logits = np.tile(rng.normal(0, 0.4, arms), (n, 1))
    if kind == "adaptive":
        logits += np.cumsum(rng.normal(0, n**-0.5, (n, arms)), axis=0)
    elif kind == "late arm, unequal ratios":
        logits[: n // 2, -1] = -np.inf
    elif kind != "randomised":
        logits += X @ rng.normal(0, rng.uniform(0.1, 0.8), (3, arms))
    table = np.maximum(softmax(logits, axis=1), 1e-12)
    arm = (logits + rng.gumbel(size=(n, arms))[subject]).argmax(axis=1)
    given = table[:, 1] if kind == "one arm's chance" else table[np.arange(n), arm]
    rows = arm >= 2 * (kind == "some arms")
    if len(np.unique(arm[rows])) < 2:
        return {"kind": kind}
    data = (X[rows], rng.normal(size=n)[rows], arm[rows])
    found: dict[str, Any] = {"kind": kind, "stopped": False, "rows": n}
    if kind == "randomised":
        found["regions"] = bool(find_regions(as_trial(*data)))
    try:
        propensity = pd.DataFrame(table) if kind == "table" else given[rows]
        estimate_propensity(as_trial(*data, propensity, subject[rows]))
    except InputError:
        found["stopped"] = True
    return found


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each kind of trial")
    parser.add_argument("--first-seed", type=int, default=10_000)
    args = parser.parse_args()
    study, seeds = (
        Study.from_options("propensity_checks", args),
        range(5 if args.quick else args.runs),
    )
    tasks = [(kind, args.first_seed + k) for kind in CLEAN + WRONG for k in seeds]
    runs = pd.DataFrame(study.run(run, tasks, SOURCES)).set_index("kind").astype(float)
    runs["stopped, from 500 rows"] = runs["stopped"].where(runs.pop("rows") >= 500)
    table = runs.groupby("kind", sort=False).mean()
    study.table("propensity_checks", table)
    if not args.quick and (table.loc[list(CLEAN), "stopped"] > 0.01).any():
        sys.exit("Over 1% of a kind of clean trial was stopped.")


if __name__ == "__main__":
    main()

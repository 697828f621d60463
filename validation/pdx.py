"""The colorectal xenograft study (Gao et al. 2015) as Ma, Zeng and Liu (2022) analyse it.

Their protocol splits by mouse and uses 93 biomarkers that Rashid et al. chose on these outcomes,
so it leaks twice. The blind protocol splits by tumour line and uses the genes of largest variance.
The data are not distributed with the project; docs/results-paper.md describes the files.
"""

from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone

from fusionitr.evaluation import cross_fitted_value
from validation import pdx_figures
from validation.harness import DATA, Study, options
from validation.rivals import ESTIMATORS

BEST = "BYL719 + binimetinib"
METHODS = ["default", "published", "ridge", "lasso", "angle-based", "random forest"]
ARMS = ["all 20", "13 single"]
PROTOCOLS = ["paper", "blind"]
OUTER_FOLDS, INNER_FOLDS = 6, 3
KEYS = ["protocol", "arms", "method"]


def load(folder: Path, protocol: str, arms: str, outcome: str, width: int) -> dict[str, Any]:
    """The arguments of ``fit``. Nearly every line received every treatment, once."""
    mice = pd.read_csv(folder / "mice.csv").query("treatment != 'untreated'")
    mice = mice.dropna(subset=outcome)
    if arms == "13 single":
        mice = mice.query("treatment_type == 'single'")
    file = "lines_screened_on_outcome.csv" if protocol == "paper" else "lines_rna.csv"
    lines = pd.read_csv(folder / file, index_col="line").iloc[:, :width]
    return {
        "X": lines.loc[mice["line"]].set_axis(mice.index),
        "y": mice[outcome],
        "treatment": mice["treatment"],
        "propensity": 1 / mice["treatment"].nunique(),
        "subject": None if protocol == "paper" else mice["line"],
    }


def model(method: str, seed: int) -> Any:
    tuning = {} if method == "default" else {"cv": INNER_FOLDS}
    return clone(ESTIMATORS[method]).set_params(random_state=seed, **tuning)


def held_out(data: dict[str, Any], method: str, seed: int) -> dict[str, Any]:
    """The normalised IPW value over one split into six folds, each held out in turn."""
    found = cross_fitted_value(
        model(method, seed),
        **data,
        method="normalised",
        cv=OUTER_FOLDS,
        randomised=method == "published",
        random_state=seed,
    )
    return {
        "value": found.value.estimate,
        "value se": found.value.standard_error,
        "best arm": found.best_arm_value.estimate,
        "best arm se": found.best_arm_value.standard_error,
        "gain": found.gain.estimate,
        "gain se": found.gain.standard_error,
    }


def whole(data: dict[str, Any], method: str, seed: int) -> dict[str, Any]:
    """A fit to all mice: its groups, and the group that it most recommends."""
    fit = model(method, seed).fit(**data)
    chances = pd.Series(fit.predict_proba(data["X"]).mean(axis=0), fit.treatments_)
    top = max(fit.groups_, key=lambda group: chances[group].sum())
    return {
        "groups": len(fit.groups_),
        "modifiers": len(fit.modifiers_),
        "BYL+BIN alone": [BEST] in fit.groups_,
        "given BYL+BIN": chances.get(BEST),
        "BYL+BIN by predict": (fit.predict(data["X"]) == BEST).mean(),
        "top group's share": chances[top].sum(),
        "top group": ", ".join(top) if len(top) <= 4 else f"{len(top)} arms",
        "fit": fit,
    }


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--data", type=Path, default=DATA / "pdx_crc")
    parser.add_argument("--repeats", type=int, help="splits into six folds (default 3)")
    parser.add_argument("--outcome", choices=["y", "y_minus_untreated"], default="y")
    parser.add_argument("--width", type=int, help="covariates used (default 93)")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    args = parser.parse_args()
    if not (args.data / "mice.csv").is_file():
        parser.error(f"{args.data} holds no mice.csv; give the data's folder with --data")
    study, width = Study.from_options("pdx", args), args.width or (4 if args.quick else 93)
    seeds = range(10_000, 10_000 + (args.repeats or (1 if args.quick else 3)))
    data = {(p, a): load(args.data, p, a, args.outcome, width) for p in PROTOCOLS for a in ARMS}

    def collect(function: Any, methods: list[str]) -> pd.DataFrame:
        tables = []
        for method in methods:
            keys = [(*case, method, seed) for seed in seeds for case in data]
            tasks = [(data[key[:2]], *key[2:]) for key in keys]
            rows = study.run(function, tasks, label=f"{function.__name__}, {method}")
            tables.append(
                pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=[*KEYS, "seed"]))
            )
        return pd.concat(tables).sort_index(level=KEYS[:2], ascending=False, sort_remaining=False)

    study.figure("outcomes", pdx_figures.outcomes(data["paper", "all 20"]))
    values = collect(held_out, args.methods)
    study.table("values", values.groupby(KEYS, sort=False).mean())
    study.figure("values", pdx_figures.values(values))
    if fused := [method for method in METHODS[:2] if method in args.methods]:
        fits = collect(whole, fused)
        study.table("fits", fits.drop(columns="fit"))
        first = fits["fit"].xs(seeds[0], level="seed")
        for (protocol, method), models in first.groupby(["protocol", "method"]):
            study.figure(f"trees-{protocol}-{method}", pdx_figures.trees(models))
        if "published" in fused:
            study.figure("tuning", pdx_figures.tuning(fits["fit"].xs("published", level=2)))


if __name__ == "__main__":
    main()

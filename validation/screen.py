"""A drug screen in which every cell line met every drug, so that a rule's true value is known.

The data are GDSC's (Iorio et al., 2016): ``lines.csv.gz`` and ``responses.csv.gz`` in the folder
``--data``. Each drug is standardised, and in a second version gets a mean of standard deviation
0.3. A trial reveals 1, 3 or all drugs of each training line, and held-out lines judge the rule.
"""

from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LassoCV, RidgeCV

from fusionitr import SCAF
from fusionitr.evaluation import RidgeRule
from validation.harness import DATA, Study, options

FOLDS = 5
PER_ARM = {
    "per-arm ridge": lambda: RidgeCV(np.geomspace(1e-1, 1e4, 16)),
    "per-arm lasso": lambda: LassoCV(alphas=15, eps=0.03, cv=3, tol=1e-2),
    "per-arm forest": lambda: RandomForestRegressor(
        60, min_samples_leaf=3, max_features=0.2, random_state=0
    ),
}
RIVALS = ("RidgeRule", *PER_ARM, "boosting")


@cache
def load(folder: Path, means: bool, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The lines' covariates, and their responses to every drug."""
    X = pd.read_csv(folder / "lines.csv.gz", index_col="line")
    Y = pd.read_csv(folder / "responses.csv.gz", index_col="line").loc[X.index]
    shift = np.random.default_rng([seed, 1]).normal(0, 0.3, Y.shape[1])
    return X, (Y - Y.mean()) / Y.std() + means * shift


def trial(X: pd.DataFrame, Y: pd.DataFrame, drugs: int, rng: np.random.Generator) -> dict[str, Any]:
    """The arguments of ``fit``, with this many drugs of each line revealed."""
    arm = rng.random(Y.shape).argsort(axis=1)[:, :drugs].ravel()
    line = np.repeat(np.arange(len(X)), drugs)
    rows = {"X": X.iloc[line].reset_index(drop=True), "y": Y.to_numpy()[line, arm]}
    return rows | {"treatment": Y.columns.to_numpy()[arm], "subject": line}


def predictions(method: str, data: dict[str, Any], new: np.ndarray, arms: pd.Index) -> np.ndarray:
    """A scikit-learn rival's predicted responses, from covariates that are already indicators."""
    X, y, arm = data["X"].to_numpy(float), data["y"], arms.get_indexer(data["treatment"])
    if method in PER_ARM:
        fits = [PER_ARM[method]().fit(X[arm == a], y[arm == a]) for a in range(len(arms))]
        return np.column_stack([fit.predict(new) for fit in fits])
    model = HistGradientBoostingRegressor(categorical_features=[0], random_state=0)
    model.fit(np.column_stack([arm, X]), y)
    return np.column_stack([model.predict(np.insert(new, 0, a, 1)) for a in range(len(arms))])


def value(method: str, folder: Path, means: bool, drugs: int, seed: int) -> float:
    """The mean response of a fold's lines to the drugs that a rule gives them."""
    X, Y = load(folder, means, seed // FOLDS)
    held = np.random.default_rng(seed // FOLDS).permutation(len(X)) % FOLDS == seed % FOLDS
    if method not in ("SCAF", "RidgeRule"):
        X = pd.get_dummies(X, dtype=float)
    data = trial(X[~held], Y[~held], drugs, np.random.default_rng([seed, 2]))
    if method in ("SCAF", "RidgeRule"):
        model = (SCAF if method == "SCAF" else RidgeRule)(random_state=seed).fit(**data)
        known = X["tissue"].where(X["tissue"].isin(data["X"]["tissue"]), X["tissue"].mode()[0])
        given = Y.columns.get_indexer(model.predict(X.assign(tissue=known)[held]))
    else:
        given = predictions(method, data, X[held].to_numpy(), Y.columns).argmax(axis=1)
    return float(Y.to_numpy()[held, given].mean())


def grouping(folder: Path, means: bool, seed: int) -> dict[str, Any]:
    """With all drugs revealed, the shares of same-target pairs and of others in one group."""
    X, Y = load(folder, means, seed)
    model = SCAF(group_by="slopes" if means else "effects", random_state=seed)
    model.fit(**trial(X, Y, Y.shape[1], np.random.default_rng(seed)))
    group = {drug: k for k, drugs in enumerate(model.groups_) for drug in drugs}
    pairs = [
        (a.split(":")[0] == b.split(":")[0], group[a] == group[b]) for a, b in combinations(Y, 2)
    ]
    same, together = np.transpose(pairs)
    return {"same target": together[same].mean(), "others": together[~same].mean()}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--data", type=Path, default=DATA / "gdsc")
    parser.add_argument("--repeats", type=int, default=3, help="of five folds, with 1 or 3 drugs")
    args = parser.parse_args()
    study, values = Study.from_options("screen", args), {}
    for method in ("SCAF", *RIVALS):
        for means, drugs in [
            (m, d) for m in (False, True) for d in ((1,) if args.quick else (1, 3, 24))
        ]:
            runs = 1 if args.quick else FOLDS * (1 if drugs == 24 else args.repeats)
            tasks = [(method, args.data, means, drugs, seed) for seed in range(runs)]
            sources = ["fusionitr"] if method == "SCAF" else ["fusionitr/evaluation/baselines"]
            values[means, drugs, method] = np.mean(study.run(value, tasks, sources, method))
    study.table("values", pd.Series(values).rename_axis(["means", "drugs", None]).unstack())
    found = study.run(
        grouping, [(args.data, means, 0) for means in (False, True)[: 2 - args.quick]]
    )
    study.table("groups", pd.DataFrame(found).rename_axis("means"))


if __name__ == "__main__":
    main()

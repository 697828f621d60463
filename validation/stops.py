"""How often ``fit`` stops on a clean trial, and how often on one with a fault planted in it.

    python -m validation.stops [--runs N] [--seed N]

Trials have 60 to 2,000 rows, 2 to 20 arms, and covariates and outcomes of many shapes. Half are
confounded. They are read from a file with no option but the outcome and the treatment.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from fusionitr import InputError
from fusionitr.cli.fit import fit
from fusionitr.cli.source import read_source
from fusionitr.files import open_table

SHAPES = {
    "normal": lambda rng, n: rng.normal(rng.normal(0, 30), rng.lognormal(1), n).round(2),
    "age": lambda rng, n: rng.normal(60, 14, n).clip(18, 99).round(),
    "change": lambda rng, n: (rng.standard_t(3, n) * rng.lognormal(2)).round(),
    "lab": lambda rng, n: rng.lognormal(rng.uniform(0, 7), rng.uniform(0.3, 1.5), n).round(),
    "count": lambda rng, n: rng.negative_binomial(1, 1 / (1 + rng.lognormal(1)), n),
    "gift": lambda rng, n: (rng.random(n) < 0.2) * 5 * np.ceil(5 * rng.pareto(1.3, n)),
    "flag": lambda rng, n: 1 * (rng.random(n) < rng.uniform(0.03, 0.5)),
    "score": lambda rng, n: rng.binomial(10, rng.uniform(0.1, 0.9), n),
}


def clean_trial(rng: np.random.Generator) -> pd.DataFrame:
    n = int(np.exp(rng.uniform(np.log(60), np.log(2000))))
    arms = min(rng.choice([2, 3, 4, 6, 10, 20]), n // 10)
    shapes = rng.choice(list(SHAPES), rng.integers(3, 13))
    table = pd.DataFrame({f"{shape}{j}": SHAPES[shape](rng, n) for j, shape in enumerate(shapes)})
    z = (table.iloc[:, :3].rank(pct=True).to_numpy() - 0.5) * 12**0.5
    z = np.sign(z) if rng.random() < 0.3 else z  # treatment follows thresholds
    slopes = rng.normal(0, rng.choice([0, 0, 0, 0.3, 0.6, 0.6]), (3, arms))  # of the log odds
    arm = (z @ slopes + rng.gumbel(size=(n, arms))).argmax(axis=1)
    y = np.sort(SHAPES[rng.choice(list(SHAPES))](rng, n))
    benefit = z[:, 0] * (1 + arm % 2) / 2 + rng.normal(size=n)
    site = rng.choice(["north", "south", "east"], n)
    return table.assign(id=range(n), site=site, arm=arm, y=y[benefit.argsort().argsort()])


def with_faults(table: pd.DataFrame, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    noise, first = rng.normal(size=len(table)), table["arm"] == table["arm"][0]
    return {
        "clean": table,
        "one -999": table.assign(y=table["y"].mask(table.index == 5, -999)),
        "9999 in 2% of rows": table.assign(y=table["y"].mask(table.index % 50 == 5, 9999)),
        "measured later, 2 SD": table.assign(later=noise + 2 * first),
        "measured later, 1 SD": table.assign(later=noise + first),
    }


def stop(table: pd.DataFrame, path: Path) -> str | None:
    table.to_csv(path, index=False)
    given = fit.make_context("fit", [str(path), "--outcome", "y", "--treatment", "arm"]).params
    try:
        read_source(open_table(path), given)
    except InputError as error:
        return str(error)
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="the first tenth also get faults")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    tried, stopped = Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for run in range(arguments.runs):
            rng = np.random.default_rng([arguments.seed, run])
            tables = with_faults(clean_trial(rng), rng)
            for fault in list(tables)[: None if run < arguments.runs / 10 else 1]:
                message = stop(tables[fault], Path(folder, "trial.csv"))
                tried[fault] += 1
                stopped[fault] += message is not None
                if message and fault == "clean":
                    print(f"run {run}: {message}")
    for fault, count in tried.items():
        print(f"{fault}: stopped {stopped[fault]} of {count}")


if __name__ == "__main__":
    main()

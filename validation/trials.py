"""What ``SCAF()`` finds in two randomised trials, and whether its rule beats the best single arm.

ACTG 175 (Hammer et al. 1996) has 4 arms and 2,139 patients. The letters of Karlan and List (2007)
have 37 arms, 50,083 donors and almost no signal. The data are not distributed with the project.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from fusionitr import SCAF, cross_fitted_value
from validation.harness import DATA, Study, options
from validation.simulation import FIRST_SEED, sources

BASELINE = "age wtkg hemo homo drugs karnof oprior z30 preanti str2 race gender symptom cd40 cd80"
DONOR = (
    "hpa freq years mrm2 dormant female couple nonlit cases perbush red0 redcty pwhite pblack "
    "page18_39 ave_hh_sz median_hhincome powner psch_atlstba pop_propurban"
)
TRIALS = {
    "ACTG 175, CD4 change": ("actg175/patients.csv", "y", BASELINE),
    "letters, gave": ("charitable/donors.csv.gz", "gave", DONOR),
    "letters, amount": ("charitable/donors.csv.gz", "amount", DONOR),
}


def load(folder: Path, name: str, rows: int | None = None) -> dict[str, Any]:
    """The arguments of ``fit``, from the complete rows."""
    file, outcome, covariates = TRIALS[name]
    table = pd.read_csv(folder / file, nrows=rows).dropna(subset=[outcome, *covariates.split()])
    return {
        "X": table[covariates.split()],
        "y": table[outcome],
        "treatment": table["treatment"],
        "propensity": table.get("propensity", 1 / 4),
    }


def run(data: dict[str, Any], seed: int) -> dict[str, Any]:
    model = SCAF(random_state=seed).fit(**data)
    found = cross_fitted_value(SCAF(), **data, random_state=seed)
    return {
        "rows": len(data["y"]),
        "groups": model.groups_ if len(model.treatments_) <= 4 else len(model.groups_),
        "modifiers": model.modifiers_,
        "value": str(found.value),
        "best single arm": f"{found.best_arm}: {found.best_arm_value}",
        "gain": str(found.gain),
    }


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds actg175 and charitable")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    args = parser.parse_args()
    if absent := [file for file, *_ in TRIALS.values() if not (args.data / file).is_file()]:
        parser.error(f"{args.data} holds no {absent[0]}; give the data's folder with --data")
    study = Study.from_options("trials", args)
    tasks = [(load(args.data, name, 2_000 if args.quick else None), args.seed) for name in TRIALS]
    found = study.run(run, tasks, [*sources("default"), "fusionitr/evaluation"])
    study.table("trials", pd.DataFrame(found, list(TRIALS)).stack().to_frame("found"))


if __name__ == "__main__":
    main()

"""What ``SCAF()`` finds in four randomised trials, and whether its rule beats the best single arm.

They are ACTG 175 (Hammer et al. 1996), the letters of Karlan and List (2007), Tennessee STAR (Word
et al. 1990) and the colon cancer trial of Moertel et al. (1990). The data are not distributed with
the project.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from fusionitr import SCAF, cross_fitted_value
from validation.harness import DATA, Study, options
from validation.simulation import FIRST_SEED

BASELINE = "age wtkg hemo homo drugs karnof oprior z30 preanti str2 race gender symptom cd40 cd80"
DONOR = (
    "hpa freq years mrm2 dormant female couple nonlit cases perbush red0 redcty pwhite pblack "
    "page18_39 ave_hh_sz median_hhincome powner psch_atlstba pop_propurban"
)
PUPIL = "gender ethnicity birth lunchk schoolk degreek experiencek"
COLON = "sex age obstruct perfor adhere nodes differ extent surg node4"
ACTG, LETTERS = "actg175/patients.csv", "charitable/donors.csv.gz"
TRIALS = {
    "ACTG 175, CD4 change": (ACTG, BASELINE, {"y": "y"}),
    "ACTG 175, time to event": (ACTG, BASELINE, {"y": "days", "event": "cens"}),
    "letters, gave": (LETTERS, DONOR, {"y": "gave", "propensity": "propensity"}),
    "letters, amount": (LETTERS, DONOR, {"y": "amount", "propensity": "propensity"}),
    "STAR, mathematics": (
        "star/pupils.csv.gz",
        PUPIL,
        {"y": "mathk", "treatment": "stark", "subject": "schoolidk"},
    ),
    "colon, death": (
        "colon/patients.csv",
        COLON,
        {"y": "time", "treatment": "rx", "event": "status"},
    ),
}


def load(folder: Path, name: str, rows: int | None = None) -> dict[str, Any]:
    """The arguments of ``fit``, from the rows that have an outcome."""
    file, covariates, roles = TRIALS[name]
    table = pd.read_csv(folder / file, nrows=rows).dropna(subset=roles["y"])
    table = table.query("etype == 2") if "etype" in table else table  # deaths, not recurrences
    roles = {"treatment": "treatment"} | roles
    return {"X": table[covariates.split()]} | {
        role: table[column] for role, column in roles.items()
    }


def run(data: dict[str, Any], seed: int) -> dict[str, Any]:
    model = SCAF(missing="impute", random_state=seed).fit(**data)
    found = cross_fitted_value(model, **data, random_state=seed)
    return {
        "rows": len(data["y"]),
        "groups": model.groups_ if len(model.treatments_) <= 4 else len(model.groups_),
        "modifiers": model.modifiers_,
        "most given": pd.Series(model.predict(data["X"]))
        .value_counts(normalize=True)
        .head(2)
        .round(2)
        .to_dict(),
        "value": str(found.value),
        "best single arm": f"{found.best_arm}: {found.best_arm_value}",
        "gain": str(found.gain),
    }


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds the trials' folders")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    args = parser.parse_args()
    if absent := [file for file, *_ in TRIALS.values() if not (args.data / file).is_file()]:
        parser.error(f"{args.data} holds no {absent[0]}; give the data's folder with --data")
    study = Study.from_options("trials", args)
    tasks = [(load(args.data, name, 2_000 if args.quick else None), args.seed) for name in TRIALS]
    found = study.run(run, tasks)
    study.table("trials", pd.DataFrame(found, list(TRIALS)).stack().to_frame("found"))


if __name__ == "__main__":
    main()

"""The estimator that the options of ``fit`` describe."""

from pathlib import Path
from typing import Any

import pandas as pd

from fusionitr import penalties
from fusionitr.cli import options
from fusionitr.errors import InputError
from fusionitr.files import Reading, TableFile, open_table
from fusionitr.files.names import find_name
from fusionitr.files.trial import select
from fusionitr.scaf import SCAF

BETWEEN_CLASSES = 0.1
"""The weight of a pair of arms from different classes, which may then still merge."""


def build_model(file: TableFile, treatment: pd.Series, given: dict[str, Any]) -> SCAF:
    """An unfitted estimator. What is known of the arms becomes its penalty."""
    settings = {name: given[name] for name in ("loss", "effects", "horizon", "group_by")}
    return (SCAF.as_published if given["published"] else SCAF)(
        penalty=_penalty(file, treatment, given),
        missing="impute" if given["impute"] else "raise",
        n_groups=given["groups"],
        smaller_is_better=given["smaller_is_better"],
        random_state=given["seed"],
        **{name: value for name, value in settings.items() if value is not None},
    )


def _penalty(file: TableFile, arm: pd.Series, given: dict[str, Any]) -> penalties.Penalty | None:
    arms = arm.drop_duplicates().tolist()
    if given["doses"]:
        ladders = [_ladder(typed, arms) for typed in given["doses"]]
        ladders += [[one] for one in arms if not any(one in ladder for ladder in ladders)]
        if given["dose_response"] == "monotone":
            return penalties.Monotone(ladders)
        return penalties.Trend(ladders, order=0 if given["dose_response"] == "steps" else 1)
    if given["factors"]:
        return penalties.Factorial(_factors(file, select(file, given["factors"]), arm))
    if given["classes"]:
        classes = _classes(given["classes"], arms, Reading(file.reading.encoding))
        return penalties.GraphFusion(penalties.class_graph(classes, BETWEEN_CLASSES))
    return None


def _ladder(typed: str, arms: list[Any]) -> Any:
    """Arms in order, as in ``low,high``, or with their doses, as in ``low=10,high=40``."""
    words = options.labels((typed,))
    if all("=" in word and word not in map(str, arms) for word in words):
        doses = options.numbers_by_name(options.split(tuple(words)))
        return {options.arm(word, arms): dose for word, dose in doses.items()}
    ladder = [options.arm(word, arms) for word in words]
    doses = pd.to_numeric(pd.Series(ladder), errors="coerce")  # numbers are their own doses
    in_order = doses.notna().all() and doses.is_monotonic_increasing
    return dict(zip(ladder, doses, strict=True)) if in_order else ladder


def _factors(file: TableFile, names: list[str], arm: pd.Series) -> pd.DataFrame:
    """Each arm's level of each factor."""
    by_arm = pd.concat([file.labels(name)[arm.index] for name in names], axis=1).groupby(arm)
    for name, counts in by_arm.nunique().items():
        if (counts != 1).any():
            raise InputError(
                f"The factor {name!r} must have one level in each arm, but has "
                f"{counts[counts != 1].iloc[0]} in the arm {counts.index[counts != 1][0]}."
            )
    return by_arm.first()


def _classes(path: Path, arms: list[Any], reading: Reading) -> dict[Any, Any]:
    """Each arm's class, from the first two columns of a table."""
    table = open_table(path, reading)
    if len(table.names) < 2 or (listed := table.text(table.names[0]).fillna("")).duplicated().any():
        raise InputError(f"{path.name} must list each arm once, with its class in the next column.")
    classes = dict(zip(listed, table.labels(table.names[1]), strict=True))
    try:
        return {arm: classes[find_name(str(arm), list(classes), "arm")] for arm in arms}
    except InputError as error:
        raise InputError(f"{path.name}: {error} Its first row must be a header.") from None

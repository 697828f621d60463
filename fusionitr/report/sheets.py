"""The tables that the page and the terminal share, with their numbers written out."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from fusionitr.report.coefficients import AVERAGE
from fusionitr.report.findings import Findings
from fusionitr.report.ratios import NAMES
from fusionitr.report.words import interval, named, number, p_value, probability, rounded

Cell = tuple[str, str]
"""A number, and its interval or nothing."""


@dataclass(frozen=True)
class Sheet:
    """Named rows, and columns of numbers under their headings."""

    corner: str
    names: list[str]
    columns: list[tuple[str, list[Cell]]]

    @classmethod
    def of(cls, corner: str, names: Any, columns: list[tuple[str, list[Cell]]]) -> "Sheet":
        """The sheet without its empty columns."""
        filled = [column for column in columns if any(value for value, _ in column[1])]
        return cls(corner, list(map(str, names)), filled)

    @property
    def rows(self) -> list[tuple[str, list[Cell]]]:
        return [(name, [c[k] for _, c in self.columns]) for k, name in enumerate(self.names)]


def arms(found: Findings) -> Sheet:
    """Each arm's outcome, and its comparison with the control or the best; the best arm first."""
    order = ["estimated_value", "mean_outcome"]
    table = found.arms.sort_values(order, ascending=found.model.smaller_is_better)
    alike = partial(rounded, width=(table["upper"] - table["lower"]).max())
    columns = [
        ("Group", _cells(table, "group")),
        ("Rows", _cells(table, "rows")),
        ("Events", _cells(table, "events")),
        ("Observed", _cells(table, "mean_outcome", alike)),
        ("Adjusted", _cells(table, "estimated_value", alike)),
        ("Difference", _intervals(table, "difference")),
        ("p", _cells(table, "p_value", p_value)),
        (NAMES.get(found.trial.kind, ""), _intervals(table, "ratio", "ratio_lower", "ratio_upper")),
    ]
    return Sheet.of("Arm", table["arm"], columns)


def pairs(found: Findings, groups: int, terms: int) -> Sheet:
    """Each two of so many leading groups: their difference on average, and in so many slopes."""
    if (compared := found.group_comparison) is None:
        return Sheet("", [], [])
    shown, name = found.leading(groups), partial(named, groups=found.model.groups_)
    known = compared.pairs.dropna(subset="difference")
    table = known[known["first"].isin(shown) & known["second"].isin(shown)]
    slopes = table[["first", "second"]].merge(compared.slopes).groupby("term", sort=False)
    columns = [
        ("Average difference", _intervals(table, "difference")),
        *((f"Slope on {t}", _intervals(rows, "difference")) for t, rows in islice(slopes, terms)),
        ("p", _cells(table, "p_value", p_value)),
    ]
    return Sheet.of(
        "", (f"{name(p.first)} less {name(p.second)}" for p in table.itertuples()), columns
    )


def modifiers(found: Findings) -> Sheet:
    """The covariates by importance."""
    table = found.modifiers
    columns = [
        ("Importance", _cells(table, "importance", "{:.3g}".format)),
        ("Probability", _cells(table, "probability", probability)),
    ]
    return Sheet.of("Covariate", table["covariate"], columns)


def coefficients(found: Findings, groups: int, terms: int) -> Sheet:
    """So many terms of so many leading groups. A control that is on its own has nothing to show."""
    shown = [arms for arms in found.leading(groups) if arms != (found.control,)]
    tables = {arms: rows[:terms] for arms, rows in found.coefficients.groupby("arms", sort=False)}
    names = [
        "Average patient" if term == AVERAGE else term + f", per {per:g}" * (per != 1)
        for term, per in tables[shown[0]][["term", "per"]].itertuples(index=False)
    ]
    partition = found.model.groups_
    columns = [(named(arms, partition), _intervals(tables[arms], "estimate")) for arms in shown]
    return Sheet.of("", names, columns)


def _cells(table: pd.DataFrame, column: str, written: Any = number) -> list[Cell]:
    return [(written(value), "") for value in table.get(column, [])]


def _intervals(
    table: pd.DataFrame, middle: str, low: str = "lower", high: str = "upper"
) -> list[Cell]:
    return [interval(*row) for row in table.reindex(columns=[middle, low, high]).to_numpy(float)]

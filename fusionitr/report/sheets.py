"""The tables that the page and the terminal share, with their numbers written out."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from fusionitr.report.coefficients import AVERAGE, RATIOS
from fusionitr.report.findings import Findings
from fusionitr.report.ratios import NAMES
from fusionitr.report.words import interval, named, number, p_value, probability, ratio, rounded

_MOST_TERMS = 200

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
    alike = partial(rounded, width=_width(table))
    ratios = table.reindex(columns=["ratio", "ratio_lower", "ratio_upper"]).to_numpy()
    columns = [
        ("Group", _cells(table, "group")),
        ("Rows", _cells(table, "rows")),
        ("Events", _cells(table, "events")),
        ("Observed", _cells(table, "mean_outcome", alike)),
        ("Adjusted", _cells(table, "estimated_value", alike)),
        ("Difference", _differences(table)),
        ("p", _cells(table, "p_value", p_value)),
        (NAMES.get(found.trial.kind, ""), [ratio(*row) for row in ratios]),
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
        ("Average difference", _differences(table)),
        *((f"Slope on {t}", _differences(rows)) for t, rows in islice(slopes, terms)),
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


def coefficients(found: Findings, groups: int) -> Sheet:
    """The terms of so many leading groups. A control that is on its own has nothing to show."""
    shown = [arms for arms in found.leading(groups) if arms != (found.control,)]
    tables = {
        arms: rows[:_MOST_TERMS] for arms, rows in found.coefficients.groupby("arms", sort=False)
    }
    names = [
        "Average patient" if term == AVERAGE else term + f", per {per:g}" * (per != 1)
        for term, per in tables[shown[0]][["term", "per"]].itertuples(index=False)
    ]
    written, columns = ratio if found.model.rule_.link.kind in RATIOS else interval, []
    for arms in shown:
        rows = tables[arms][["estimate", "lower", "upper"]].to_numpy()
        columns.append((named(arms, found.model.groups_), [written(*row) for row in rows]))
    return Sheet.of("", names, columns)


def _cells(table: pd.DataFrame, column: str, written: Any = number) -> list[Cell]:
    return [(written(value), "") for value in table.get(column, [])]


def _differences(table: pd.DataFrame) -> list[Cell]:
    rows, width = table[["difference", "lower", "upper"]].to_numpy(), _width(table)
    return [interval(difference, lower, upper, width) for difference, lower, upper in rows]


def _width(table: pd.DataFrame) -> float:
    """The mean width of the intervals, for which all of a column is rounded."""
    return float((table["upper"] - table["lower"]).mean())

"""The report for a terminal: the page's findings, with its long tables cut short."""

import math
import textwrap
from collections.abc import Iterator, Mapping

from fusionitr.inputs.covariates import counted
from fusionitr.report import sheets, text
from fusionitr.report.claims import claims
from fusionitr.report.findings import Findings
from fusionitr.report.words import named, percent, probability, several

_WIDTH = 96
_MOST_ROWS = 20
_MOST_GROUPS = 3  # side by side


def summary(found: Findings) -> str:
    """Its paragraphs, of which the empty ones are left out."""
    scale, simultaneous = found.model.rule_.link.scale, "with simultaneous 95% intervals"
    other = "the best arm" if found.control is None else named([found.control])
    against = f" against {other}, {simultaneous}" * bool(found.arm_comparison)
    sets = found.coefficients["arms"].nunique()
    some = f" ({_MOST_GROUPS} of {sets:,} shown)" * (sets > _MOST_GROUPS)
    notes = [line for note in text.regions(found) + found.notes for line in _wrapped(note, "  - ")]
    paragraphs = [
        _source(found),
        [line for alarm in text.alarms(found) for line in _wrapped(alarm)],
        [
            *_wrapped(text.finding(found)),
            *_facts({heading.capitalize(): claim for heading, claim in claims(found).items()}),
            *_wrapped(text.rule(found)),
        ],
        ["The fit", *_facts(text.facts(found.model))],
        _groups(found),
        _table(f"Each arm's {scale}{against}", sheets.arms(found)),
        _table(f"Between groups, {simultaneous}{some}", sheets.pairs(found, _MOST_GROUPS, 0)),
        _table(text.coefficients(found) + some, sheets.coefficients(found, _MOST_GROUPS)),
        [*_wrapped(text.verdict(found)), *_facts(text.values(found))],
        ["Check of the solver", *_wrapped(text.certificate(found), "  ")],
        notes and ["Notes", *notes],
    ]
    return "\n\n".join(filter(None, map("\n".join, paragraphs)))


def _source(found: Findings) -> Iterator[str]:
    if found.source is None:
        return
    yield found.source.description
    for role, columns in found.source.columns.groupby("role", sort=False):
        label = str(role).capitalize()
        for reading, alike in columns.groupby("reading", sort=False):
            yield from _facts(
                {label: several(alike["column"], 30) + f" ({reading})" * bool(reading)}
            )
            label = ""


def _groups(found: Findings) -> Iterator[str]:
    if len(found.groups) == len(found.arms):
        return
    yield "Groups"
    for group in found.groups.nlargest(_MOST_ROWS, "recommended_share").sort_index().itertuples():
        facts = [counted(group.rows, "row"), f"recommended to {percent(group.recommended_share)}"]
        if not math.isnan(group.probability_together):
            facts.append(f"alike with probability {probability(group.probability_together)}")
        if not math.isnan(group.together):
            facts.append(f"together in {percent(group.together)} of resamples")
        members = {f"Group {group.group}": several(group.arms, 30), "": f"({'; '.join(facts)})"}
        yield from _facts(members)
    yield from _more(len(found.groups))


def _table(title: str, sheet: sheets.Sheet) -> Iterator[str]:
    if not sheet.columns:
        return
    rows = [[sheet.corner, *(heading for heading, _ in sheet.columns)]] + [
        [name, *(value + f" ({limits})" * bool(limits) for value, limits in cells)]
        for name, cells in sheet.rows[:_MOST_ROWS]
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    yield from _wrapped(title)
    for name, *cells in rows:
        yield "  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
    yield from _more(len(sheet.names))


def _more(rows: int) -> list[str]:
    return [f"  and {rows - _MOST_ROWS:,} more, which the page lists"] * (rows > _MOST_ROWS)


def _facts(facts: Mapping[str, str]) -> list[str]:
    return [line for label, fact in facts.items() for line in _wrapped(fact, f"  {label:<19} ")]


def _wrapped(words: str, start: str = "") -> list[str]:
    return textwrap.TextWrapper(_WIDTH, start, " " * len(start), break_on_hyphens=False).wrap(words)

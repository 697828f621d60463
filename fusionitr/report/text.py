"""The report in words: the sentences that the page and the terminal share, and the summary."""

import math
import textwrap
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from fusionitr.report.analysis import Report

_WIDTH = 96
_MOST_GROUPS = 20


def count(number: float, noun: str) -> str:
    """A number with its noun.

    >>> count(1, "arm"), count(1200, "row")
    ('1 arm', '1,200 rows')
    """
    return f"{number:,.0f} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    """A share, never rounded to all or to none.

    >>> [percent(share) for share in (0, 0.001, 0.5, 0.999, float("nan"))]
    ['0%', '<1%', '50%', '>99%', '']
    """
    if math.isnan(share):
        return ""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 - 1e-12 else f"{share:.0%}"


def several(items: Any, most: int = 12) -> str:
    """Labels or names, cut short if they are many."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def finding(report: "Report") -> str:
    """What the fit found."""
    model = report.model
    arms, groups = len(model.treatments_), len(model.groups_)
    given = report.arms.loc[report.arms["recommended_share"] > 0, "arm"].tolist()
    if groups == 1:
        return (
            f"No difference was found among the {arms:,} arms: they form one group. The rule gives "
            f"everyone {given[0]}, only because no arm has more rows."
        )
    found = f"The {arms:,} arms fall into {groups:,} groups."
    if groups == arms:
        found = f"None of the {arms:,} arms were grouped, which does not show that they all differ."
    if len(given) == 1:
        rule = f"The rule gives {given[0]} to every one of these rows."
    else:
        rule = f"Which is best depends on {several(model.modifiers_, 6)}."
    return f"{found} {rule}"


def cautions(model: Any, groups: "pd.DataFrame") -> list[str]:
    """What a reader must know about the fit."""
    notes = []
    if model.thin_arms_:
        notes.append(f"Too few rows to place with confidence: {several(model.thin_arms_, 30)}.")
    if loose := groups.loc[groups["together"] < 0.5, "group"].tolist():
        notes.append(
            "Unstable groups, whose arms were together in under half of the resamples: "
            f"{several(loose)}."
        )
    return notes


def verdict(report: "Report") -> str:
    """Whether the rule is worth having."""
    if report.evaluation is None:
        return "The rule's value was not estimated."
    if not report.evaluation.value.defined:
        return f"The rule's value is undefined: {report.evaluation.value.reason}."
    gain = report.evaluation.gain
    if gain.reason:
        return f"The rule cannot be compared with the best single arm: {gain.reason}."
    if gain.lower == gain.upper == 0:
        return "On held-out rows the rule is the same as giving everyone the best single arm."
    if gain.lower > 0 or gain.upper < 0:
        side = "better" if gain.lower > 0 else "worse"
        return f"On held-out rows the rule does {side} than giving everyone the best single arm."
    return "On held-out rows the rule is not shown to beat giving everyone the best single arm."


def certificate(report: "Report") -> str:
    """Whether the convex problem behind the groups was solved."""
    check = report.verification
    solution = check.solution
    state = "converged" if solution.converged else "did NOT converge"
    own = f"{solution.solver} {state}, with optimality residual {solution.kkt_residual:.1e}."
    gap = f" Relative objective gap {check.gap:.1e}." if check.accurate else ""
    return f"{check.summary}{gap} The solver {own}"


def summary(report: "Report") -> str:
    """The report for a terminal."""
    model, lines = report.model, []

    def add(label: str, words: Any) -> None:
        start, indent = f"  {label:<19} ", " " * 22
        wrapper = textwrap.TextWrapper(_WIDTH, start, indent, break_on_hyphens=False)
        lines.append(wrapper.fill(str(words)))

    if report.source is not None:
        lines.append(report.source.description)
        for role, columns in report.source.columns.groupby("role", sort=False):
            label = str(role).capitalize()
            for reading, alike in columns.groupby("reading", sort=False):
                add(label, several(alike["column"].tolist(), 30) + f" ({reading})" * bool(reading))
                label = ""
        lines.append("")
    lines.append(textwrap.fill(finding(report), _WIDTH))
    for label, fact in model.summary().facts.items():
        add(label, fact)
    lines += ["", "Groups"]
    for group in (
        report.groups.nlargest(_MOST_GROUPS, "recommended_share").sort_index().itertuples()
    ):
        facts = [count(group.rows, "row"), f"recommended to {percent(group.recommended_share)}"]
        if not math.isnan(group.together):
            facts.append(f"together in {percent(group.together)} of resamples")
        add(f"Group {group.group}", several(group.arms, 30))
        add("", f"({'; '.join(facts)})")
    if len(report.groups) > _MOST_GROUPS:
        add("", f"and {len(report.groups) - _MOST_GROUPS:,} more, which the report lists")
    lines += ["", textwrap.fill(verdict(report), _WIDTH)]
    if (judged := report.evaluation) is not None:
        add("Value of the rule", judged.value if judged.value.defined else "undefined")
        add("Best single arm", f"{judged.best_arm_value}; on all rows it is {judged.best_arm}")
        add("Gain", judged.gain if judged.gain.defined else "undefined")
    lines += ["", "Check against the reference", *_indented(certificate(report), "  ")]
    if report.notes:
        lines += ["", "Notes", *(line for note in report.notes for line in _indented(note, "  - "))]
    return "\n".join(lines)


def _indented(words: str, start: str) -> list[str]:
    indent = " " * len(start)
    return textwrap.wrap(
        words, _WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )

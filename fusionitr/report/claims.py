"""What the tests show: which arms differ, which are alike, and which are not told apart."""

from functools import partial
from itertools import combinations, product
from typing import Any

from fusionitr.inference import ArmComparison, GroupComparison
from fusionitr.report.findings import Findings
from fusionitr.report.words import named, p_value, several

_MOST = 4  # pairs, groups or arms that one claim names


def claims(found: Findings) -> dict[str, str]:
    """The three statements by their headings, or none if the arms could not be compared."""
    groups, arms = found.group_comparison, found.arm_comparison
    if groups is None or arms is None:
        return {}
    partition = found.model.groups_
    return {
        "shown to differ": _differ(groups, arms, partition),
        "shown to be alike": _alike(groups, partition),
        "not told apart": _open(groups, arms, partition),
    }


def _differ(groups: GroupComparison, arms: ArmComparison, partition: list[list[Any]]) -> str:
    name, pairs = partial(named, groups=partition), groups.pairs
    shown, kind = pairs[pairs["differ"]], _kind(partition)
    parts = [f"{name(p.first)} from {name(p.second)} ({_p(p.p_value)})" for p in shown.itertuples()]
    if 1 < len(shown) == len(pairs):
        parts = [f"every two of the {len(partition)} {kind}"]
    elif len(shown) > _MOST:
        parts = [f"{len(shown):,} of the {len(pairs):,} pairs of {kind}"]
    other = "the best arm" if arms.control is None else named([arms.control])
    for side, labels in _sides(arms).items():
        who = several((named([label]) for label in labels), last=" and ")
        who = f"{len(labels):,} arms" if len(labels) > _MOST else who
        parts.append(f"on average, {who} {'is' if len(labels) == 1 else 'are'} {side} than {other}")
    if parts:
        return "; ".join(parts)
    if groups.p_value < 1 - groups.level:
        return f"some of the arms, though it is not shown which ({_p(groups.p_value)})"
    return f"none ({_p(groups.p_value)} for any difference among the arms)"


def _alike(groups: GroupComparison, partition: list[list[Any]]) -> str:
    if groups.margin is None:
        return "none, since no margin was given"
    if not (alike := _equivalent(groups)):
        return f"none, at the margin of {groups.margin:g}"
    return f"{_within(alike, partition)}, to within {groups.margin:g}"


def _open(groups: GroupComparison, arms: ArmComparison, partition: list[list[Any]]) -> str:
    """The groups and pairs of groups of which nothing is shown, beyond single arms' averages."""
    other = arms.best if arms.control is None else arms.control
    told = {frozenset((arm, other)) for labels in _sides(arms).values() for arm in labels}
    alike, pairs = _equivalent(groups), groups.pairs
    members = {(g,): combinations(g, 2) for g in map(tuple, partition) if g not in alike}
    members |= {two: product(*two) for two in map(tuple, pairs[~pairs["differ"]].to_numpy()[:, :2])}
    settled = {key: [frozenset(two) in told for two in each] for key, each in members.items()}
    left = [key for key, each in settled.items() if not all(each)]
    inside, between = [key[0] for key in left if len(key) == 1], [k for k in left if len(k) == 2]

    parts = [" from ".join(named(g, partition) for g in two) for two in between[: _MOST + 1]]
    if 1 < len(between) == len(pairs):
        parts = [f"any two of the {len(partition)} {_kind(partition)}"]
    elif len(between) > _MOST:
        parts = [f"{len(between):,} of the {len(pairs):,} pairs of {_kind(partition)}"]
    parts += [_within(inside, partition)] if inside else []
    if not parts:
        return "none"
    beyond = ", except as above" * any(any(settled[key]) for key in left)
    return f"{'; '.join(parts)}{beyond}. That does not show them to be alike"


def _sides(arms: ArmComparison) -> dict[str, list[Any]]:
    """The arms whose simultaneous intervals exclude 0, under "better" and "worse"."""
    above, below = arms.arms["lower"] > 0, arms.arms["upper"] < 0
    better, worse = (below, above) if arms.smaller_is_better else (above, below)
    sides = {"better": arms.arms.index[better].tolist(), "worse": arms.arms.index[worse].tolist()}
    return {side: labels for side, labels in sides.items() if labels}


def _equivalent(groups: GroupComparison) -> list[tuple[Any, ...]]:
    return [row.group for row in groups.within.itertuples() if row.equivalent]


def _within(chosen: list[tuple[Any, ...]], partition: list[list[Any]]) -> str:
    if len(partition) == 1:
        return "any two arms"
    if len(chosen) == len(partition):
        return "the arms within each group"
    return f"the arms within {several((named(g, partition) for g in chosen), _MOST, ' and ')}"


def _kind(partition: list[list[Any]]) -> str:
    return "groups" if max(map(len, partition)) > 1 else "arms"


def _p(value: float) -> str:
    return f"p = {p_value(value)}".replace("= <", "< ")

"""The sentences that the page and the terminal share."""

from collections import Counter
from typing import Any

import pandas as pd

from fusionitr.inputs.covariates import counted
from fusionitr.report.coefficients import RATIOS
from fusionitr.report.findings import Findings
from fusionitr.report.words import interval, named, number, percent, several


def finding(found: Findings) -> str:
    """The groups of the fit."""
    groups, arms = found.model.groups_, len(found.model.treatments_)
    if len(groups) == 1:
        return f"The fit puts all {arms:,} arms in one group."
    if len(groups) == arms:
        return f"The fit groups none of the {arms:,} arms."
    listing = f": {several((named(g, groups) for g in groups), last=' and ')}" if arms <= 4 else ""
    return f"The fit puts the {arms:,} arms in {len(groups):,} groups{listing}."


def rule(found: Findings) -> str:
    """Who gets what."""
    model, given = found.model, found.given
    first = named([given.index[0]])
    if not model.rule_.coef.any():
        return f"The rule prefers {first} only because no arm has more rows."
    start = "The rule gives"
    if len(model.groups_) == 1:
        start = "The rule still leans to the arm that is likelier to be best, and gives"
    if len(given) == 1:
        return f"{start} {first} to every one of these patients."
    shares = [f"{named([arm])} to {percent(share)}" for arm, share in given.items()]
    if len(given) > 4:
        shares[3:] = [f"{len(given) - 3:,} other arms to {percent(given.iloc[3:].sum())}"]
    by = several(found.modifiers["covariate"][found.modifiers["modifier"]], 5, " and ")
    depending = f" Which is best depends on {by}." * bool(by)
    return f"{start} {several(shares, last=' and ')} of these patients.{depending}"


def verdict(found: Findings) -> str:
    """Whether the rule is worth having. The value is of the folds' rules, which may differ."""
    if (judged := found.evaluation) is None:
        return "The rule's value was not estimated."
    if not judged.value.defined:
        return f"Refitted without each fold, the rule's value is undefined: {judged.value.reason}."
    if len(found.given) == 1:
        share = dict(judged.recommended_shares.items())[arm := found.given.index[0]]
        others = (
            f" Refitted without each fold, it gives {named([arm])} to {percent(share)} of them."
        )
        return "A rule of one arm gains nothing by tailoring." + others * bool(share < 1 - 1e-9)
    gain, refitted = judged.gain, "Refitted without each fold and judged on it, the rule"
    if gain.reason:
        return f"The rule cannot be compared with the best single arm: {gain.reason}."
    if gain.lower == gain.upper == 0:
        return f"{refitted} is the same as giving everyone the best single arm."
    does = "does better than" if gain.lower > 0 else "does worse than"
    does = "is not shown to beat" if gain.lower <= 0 <= gain.upper else does
    size, limits = interval(gain.estimate, gain.lower, gain.upper)
    gained = f"gain {size}; 95% interval {limits}"
    return f"{refitted} {does} giving everyone the best single arm ({gained})."


def values(found: Findings) -> dict[str, str]:
    """The cross-fitted values, by what they are the values of."""
    if (judged := found.evaluation) is None:
        return {}
    chosen = Counter(judged.best_arms).most_common()
    arms = several(f"{named([arm])} in {counted(times, 'fold')}" for arm, times in chosen)
    return {
        "The folds' rules": str(judged.value) if judged.value.defined else "undefined",
        "Their single arms": f"{judged.best_arm_value}: {arms}",
        "Gain": str(judged.gain) if judged.gain.defined else "undefined",
    }


def facts(model: Any) -> dict[str, str]:
    """The model's own summary, less what :func:`certificate` says."""
    return {k: fact for k, fact in model.summary().facts.items() if k not in ("Solver", "Verified")}


def coefficients(found: Findings) -> str:
    """What the coefficients are."""
    ratio = RATIOS.get(found.model.rule_.link.kind, "effect")
    other = "the mean of the arms" if found.control is None else named([found.control])
    intervals = ", with 95% posterior intervals" * (found.model.rule_.draws is not None)
    return f"The model's {ratio}s against {other}{intervals}"


def regions(found: Findings) -> list[str]:
    """Where the rule never gives an arm."""
    return [
        f"The rule never gives {named([arm])} where {where} ({percent(share)} of these patients), "
        "since almost none of them received it."
        for arm, where, share in found.regions.itertuples(index=False)
    ]


def alarms(found: Findings) -> list[str]:
    """What must be seen to before the report is relied on."""
    sentences = []
    if found.verification.verdict == "failed":
        sentences.append("The solver's answer failed its check. Do not rely on this fit.")
    if found.objection:
        sentences.append(f"Do not use this rule as it stands. Its value is {found.objection}.")
    slips = [
        (
            f"the row at position {at}"
            if found.source is None
            else f"row {found.source.rows[at]} of the file"
        )
        + f" ({named([arm])}, outcome {number(outcome)})"
        for at, arm, outcome in found.outliers.itertuples(index=False)
    ]
    if slips:
        sentences.append(
            "Left out of the whole analysis as a slip of the pen, being far beyond every other "
            f"outcome: {several(slips)}. Check the data."
        )
    return sentences


def cautions(arms: pd.DataFrame, groups: pd.DataFrame) -> list[str]:
    """What a reader must know about the fit."""
    notes, unknown = [], arms["estimated_value"].isna()
    if len(thin := arms["arm"][arms["thin"]]):
        notes.append(f"Too few rows to place with confidence: {several(thin, 30)}.")
    if unknown.any() and not unknown.all():
        notes.append(
            "Not compared over all patients, being all but closed to some of them or not followed "
            f"up to the horizon: {several(arms['arm'][unknown], 30)}."
        )
    if len(loose := groups.loc[groups["together"] < 0.5, "group"]):
        notes.append(
            "Unstable groups, whose arms were together in under half of the resamples: "
            f"{several(loose)}."
        )
    return notes


def verified(model: Any) -> str:
    """What the check of ``solution_`` speaks of."""
    if model.method_ == "averaging":
        return (
            "This is the convex solution behind the tree. The coefficients are a posterior mean, "
            "which the check does not cover."
        )
    refit = "an unpenalised refit of its groups, which the check does not cover"
    return f"The coefficients are {refit if model.refitted_ else 'this convex solution'}."


def certificate(found: Findings) -> str:
    """Whether the convex problem was solved, and what that covers."""
    return f"{found.verification.summary} {verified(found.model)}"

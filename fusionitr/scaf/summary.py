"""A fitted estimator, described for a statistician."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.inputs.covariates import counted, listed

_MOST_COLUMNS = _MOST_MODIFIERS = 8
_COEFFICIENTS = {
    "logit": "log odds ratios",
    "log": "log rate ratios",
    "survival": "log hazard ratios",
}


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Labelled facts, a table with a row for each group, and cautions."""

    facts: dict[str, str]
    groups: pd.DataFrame
    notes: list[str]
    singletons: bool = False

    def __repr__(self) -> str:
        width = max(map(len, self.facts)) + 2
        facts = [_wrapped(label.ljust(width), text) for label, text in self.facts.items()]
        members = [_wrapped(f"Group {g}: ", arms) for g, arms in self.groups.iloc[:, 0].items()]
        table = self.groups.iloc[:, 1:]
        if self.singletons:
            members, table = [], table.set_axis(pd.Index(self.groups.iloc[:, 0], name="arm"))
        numbers = table.to_string(float_format=_number, max_cols=_MOST_COLUMNS)
        notes = [_wrapped("- ", note) for note in self.notes]
        return "\n\n".join("\n".join(part) for part in (facts, members, [numbers], notes) if part)

    def _repr_html_(self) -> str:
        facts = "".join(
            f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in self.facts.items()
        )
        with pd.option_context("display.max_colwidth", None):
            groups = self.groups.to_html(float_format=_number)
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        body = f"<dl>{facts}</dl>{groups}<ul>{notes}</ul>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def summarise(model: Any) -> Summary:
    """Describe a fitted :class:`~fusionitr.SCAF`."""
    rule, solution = model.rule_, model.solution_
    rows, arms = _number(model.arm_sizes_.sum()), len(model.treatments_)
    better = "smaller" if rule.smaller_is_better else "larger"
    facts = {
        "Data": f"{rows} rows, {arms} arms, {counted(model.n_features_in_, 'covariate')}",
        "Outcome": f"{rule.link.scale}; {better} is better",
        "Method": _method(model),
        "Groups": f"{len(model.groups_)}{_sureness(model)}",
        "Modifiers": _modifiers(model),
        "Main effect": _main_effect(model),
        "Propensities": f"{model.propensity_}{'; rows balanced' if model.balanced_ else ''}",
        "Solver": f"{solution.solver} at lambda {solution.lam:.3g}, "
        + ("converged" if solution.converged else "NOT CONVERGED"),
        "Verified": _verified(model),
    }
    return Summary(facts, _groups(model), _notes(model), len(model.groups_) == arms)


def _method(model: Any) -> str:
    if model.method_ == "averaging":
        return f"the averaging model, loss {model._loss_name}; the tree's cut by {model.criterion_}"
    return f"the path method, loss {model._loss_name}; lambda by {model.criterion_}"


def _sureness(model: Any) -> str:
    """The least sure pair within a group, and between groups."""
    if model.together_ is None:
        return ""
    together, group = model.together_.to_numpy(), model.rule_.group
    same = group[:, None] == group
    within, between = together[same & ~np.eye(len(group), dtype=bool)], together[~same]
    claims = [f"at least {within.min():.2f} within a group"] if len(within) else []
    claims += [f"at most {between.max():.2f} between groups"] if len(between) else []
    return f"; the probability that two arms are alike is {', and '.join(claims)}"


def _modifiers(model: Any) -> str:
    """By importance, with their probabilities."""
    ranked = [name for name in model.importance_.index if name in model.modifiers_]
    chance = model.modifier_probability_
    shown = [
        f"{name} (importance {_number(model.importance_[name])}"
        + (")" if chance is None else f", probability {chance[name]:.2f})")
        for name in ranked[:_MOST_MODIFIERS]
    ]
    more = f" and {len(ranked) - len(shown)} more" if len(ranked) > len(shown) else ""
    return ", ".join(shown) + more or "none"


def _main_effect(model: Any) -> str:
    parts = [counted(len(model.rule_.terms), "curved term")] * bool(model.rule_.terms)
    parts += [] if isinstance(model.main_effect, str) else [type(model.main_effect).__name__]
    return ", plus ".join(["linear", *parts])


def _verified(model: Any) -> str:
    """What the duality gap of ``solution_`` proves, and what it leaves open."""
    solution = model.solution_
    gap = solution.duality_gap / solution.problem.scale(solution.objective)
    what = "the convex solution" if model.method_ == "path" else "the tree's convex solution"
    if not np.isfinite(gap):
        return f"nothing: {what} has no duality gap. Run verify to compare it with a conic solver"
    claim = f"{what} is within {max(gap, 1e-16):.0e} of its optimum, by its duality gap."
    if solution.history:
        claim += " The penalty is concave, so that is the optimum of its last convex problem."
    if model.method_ == "averaging":
        return f"{claim} The coefficients are a posterior mean, which that does not cover."
    return claim + (" The coefficients are a refit of its groups." if model.refitted_ else "")


def _groups(model: Any) -> pd.DataFrame:
    """Each group's arms, rows, and mean coefficients on the intercept and the modifiers."""
    rule, sizes = model.rule_, model.arm_sizes_.to_numpy()
    member = np.array([np.isin(rule.group, g) for g in dict.fromkeys(rule.group.tolist())]) * sizes
    counts = {"arms": [", ".join(map(str, g)) for g in model.groups_], "rows": member.sum(axis=1)}
    ranked = [name for name in model.importance_.index if name in model.modifiers_]
    columns = list(dict.fromkeys([0, *(j for name in ranked for j in rule.columns_of(name))]))
    coef = member / member.sum(axis=1, keepdims=True) @ rule.coef[:, columns]
    table = pd.DataFrame(coef, columns=[rule.columns[j] for j in columns])
    index = pd.RangeIndex(1, len(member) + 1, name="group")
    return pd.concat([pd.DataFrame(counts), table], axis=1).set_index(index)


def _notes(model: Any) -> list[str]:
    rule = model.rule_
    kind = _COEFFICIENTS.get(rule.link.kind, "effects")
    notes = [f"Coefficients are {kind} relative to the mean of the arms, in the data's units."]
    if len(np.unique(rule.coef, axis=0)) > len(model.groups_):
        notes[0] += " A group's are the mean of its arms', which differ: see coef_."
    if len(model.groups_) == 1:
        notes.append("No groups of arms were told apart. That does not show them equal.")
    if others := [name for name in rule.modifiers if name not in model.modifiers_]:
        notes.append(f"The rule also leans a little on {listed(others)}.")
    if model.thin_arms_:
        notes.append(f"Too few rows to place with confidence: {listed(model.thin_arms_, 30)}.")
    if model.outliers_:
        notes.append(
            f"Left out as slips, being far beyond every other outcome: the rows at positions "
            f"{listed(model.outliers_)}. Check them."
        )
    if closed := [model.treatments_[a] for a in sorted({region.arm for region in rule.regions})]:
        notes.append(f"{listed(closed)}: not given to kinds of patient who never received it.")
    notes.append("These rows chose the rule, so they cannot value it: use cross_fitted_value.")
    return notes


def _wrapped(head: str, text: str) -> str:
    indents: dict[str, Any] = {"initial_indent": head, "subsequent_indent": " " * len(head)}
    return fill(text, 96, break_long_words=False, break_on_hyphens=False, **indents)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"

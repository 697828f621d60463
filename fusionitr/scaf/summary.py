"""A fitted estimator, described for a statistician."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import pandas as pd

from fusionitr.inputs.covariates import listed
from fusionitr.scaf.candidates import Kind
from fusionitr.scaf.design import Design

_MOST_COLUMNS = 8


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


def summarise(model: Any, design: Design) -> Summary:
    """Describe a fitted :class:`~fusionitr.SCAF`."""
    rule, solution = model.rule_, model.solution_
    kind = model.tuning_.loc[model.tuning_["chosen"], "fit"].item()
    rows, arms = _number(model.arm_sizes_.sum()), len(model.treatments_)
    state = "converged" if solution.converged else "NOT CONVERGED"
    facts = {
        "Data": f"{rows} rows, {arms} arms, {model.n_features_in_} covariates",
        "Outcome": f"{'smaller' if rule.smaller_is_better else 'larger'} is better",
        "Groups": str(len(model.groups_)),
        "Modifiers": ", ".join(model.modifiers_) or "none",
        "Main effect": _main_effect(design),
        "Fit": kind,
        "Tuning": model.criterion_ + ", with the marginal likelihood" * _weighs_evidence(model),
        "Propensities": f"{model.propensity_}{'; rows balanced' if model.balanced_ else ''}",
        "Solver": f"{solution.solver} at lambda {solution.lam:.3g}, {state}",
    }
    return Summary(facts, _groups(model), _notes(model), len(model.groups_) == arms)


def _weighs_evidence(model: Any) -> bool:
    return bool(model.criterion == "auto" and model.tuning_["lam"].isna().sum() > 1)


def _main_effect(design: Design) -> str:
    if design.regressor is not None:
        return f"linear, plus {type(design.regressor).__name__}"
    count = len(design.terms)
    return f"linear, plus {count} curved term{'s' * (count > 1)}" if count else "linear"


def _groups(model: Any) -> pd.DataFrame:
    """Each group's arms, rows, and coefficients on the intercept and the modifiers."""
    rule = model.rule_.on_modifiers()
    position = {label: a for a, label in enumerate(model.treatments_)}
    members = [[position[label] for label in group] for group in model.groups_]
    sizes = model.arm_sizes_.to_numpy()
    counts = pd.DataFrame(
        {
            "arms": [", ".join(map(str, group)) for group in model.groups_],
            "rows": [sizes[arms].sum() for arms in members],
        }
    )
    columns = [model.coef_.columns[0], *rule.encoder.columns]
    coef = pd.DataFrame(rule.coef[[arms[0] for arms in members]], columns=columns)
    index = pd.RangeIndex(1, len(members) + 1, name="group")
    return pd.concat([counts, coef], axis=1).set_index(index)


def _notes(model: Any) -> list[str]:
    notes = ["Coefficients are effects relative to the mean of the arms, in the data's units."]
    if len(model.groups_) == 1:
        notes.append("No difference between the arms was found. That does not show them equal.")
    elif len(model.groups_) == len(model.treatments_):
        notes.append(_why_ungrouped(model))
    if model.thin_arms_:
        notes.append(f"Too few rows to place with confidence: {listed(model.thin_arms_, 30)}.")
    if model.tuning_.loc[model.tuning_["chosen"], "fit"].item() != Kind.PENALISED:
        notes[0] += " They were fitted anew, and differ from those of the convex solution."
    if model.searched_:
        notes.append(
            "The groups were found by a search, and the tree's weights were built from them, so "
            "the tree is no evidence for them. See initial_tree_ and group_stability."
        )
    notes.append("These rows chose the rule, so they cannot value it: use cross_fitted_value.")
    return notes


def _why_ungrouped(model: Any) -> str:
    """Why every arm stands alone, judged against the grouped fit that the choice weighed."""
    tuning, note = model.tuning_, "Each arm keeps its own coefficients."
    chosen = tuning[tuning["chosen"]].iloc[0]
    kinds = [Kind.NO_MODIFIERS] if chosen["fit"] == Kind.MEANS else [Kind.GROUPS, Kind.GROUPS_REFIT]
    rivals = tuning[tuning["fit"].isin(kinds)]
    count = rivals["n_groups"].max()
    if not 1 < count < len(model.treatments_):
        return note
    if model.criterion == "auto" and rivals["score"].min() < chosen["score"]:
        reason = "had less held-out error, but was too uncertain to let it change the rule"
    else:
        reason = "scored no better"
    return f"{note} The likeliest grouping {reason}. To group the arms, fit with n_groups={count}."


def _wrapped(head: str, text: str) -> str:
    indents: dict[str, Any] = {"initial_indent": head, "subsequent_indent": " " * len(head)}
    return fill(text, 96, break_long_words=False, break_on_hyphens=False, **indents)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"

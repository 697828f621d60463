"""The report's tables of numbers. Groups are numbered from 1, in the order of ``groups_``."""

from typing import Any

import numpy as np
import pandas as pd

from fusionitr.inference import ArmComparison
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.covariates import Encoder
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.censoring import kaplan_meier
from fusionitr.report.ratios import NAMES, arm_ratios

_COMPARED = ["mean", "difference", "lower", "upper", "p_value"]


def arms(
    model: Any, trial: Trial, given: Ints, weight: Floats, compared: ArmComparison | None
) -> pd.DataFrame:
    """Each arm's size, outcome and comparison, and the share of the rows that the rule gives it."""
    labels = trial.treatments
    table = pd.DataFrame({"arm": labels, "group": _numbers(model), "rows": trial.arm_sizes})
    table = table.assign(**_observed(trial, model.horizon_))
    found = pd.DataFrame() if compared is None else compared.arms.reset_index(drop=True)
    table = table.join(found.reindex(columns=_COMPARED).astype(float))
    if compared is not None and trial.kind in NAMES:
        picked = compared.control is None
        reference = labels.index(compared.best if picked else compared.control)
        table = table.join(
            arm_ratios(trial, weight, reference, picked)[table["difference"].notna()]
        )
    return table.rename(columns={"mean": "estimated_value"}).assign(
        recommended_share=np.bincount(given, trial.weight, len(labels)) / trial.weight.sum(),
        effective_rows=np.bincount(trial.arm, weight),
        thin=[label in model.thin_arms_ for label in labels],
    )


def groups(
    by_arm: pd.DataFrame, together: pd.DataFrame | None, stability: pd.DataFrame | None
) -> pd.DataFrame:
    """Each group's size and share, and how sure it is under the posterior and across resamples.

    ``together`` is a mean over its pairs of arms, and ``with_others`` the largest over the pairs
    of one of its arms and one outside.
    """
    rows = []
    for number, members in by_arm.groupby("group"):
        inside = (by_arm["group"] == number).to_numpy()
        rows.append(
            {
                "group": number,
                "arms": members["arm"].tolist(),
                "rows": members["rows"].sum(),
                "recommended_share": members["recommended_share"].sum(),
                "given": members.loc[members["recommended_share"] > 0, "arm"].tolist(),
                **_sureness(together, inside, "probability_"),
                **_sureness(stability, inside, ""),
            }
        )
    return pd.DataFrame(rows)


def modifiers(model: Any) -> pd.DataFrame:
    """The covariates on which the effects depend at all, the most important first."""
    chance = model.modifier_probability_
    table = model.importance_.to_frame().assign(probability=np.nan if chance is None else chance)
    table = table[table.index.isin(model.rule_.modifiers)]
    return table.assign(modifier=table.index.isin(model.modifiers_)).reset_index(names="covariate")


def profiles(model: Any, trial: Trial, given: Ints, ranked: list[str]) -> pd.DataFrame:
    """The mean of each modifier's columns among the rows given each group."""
    encoder, group = trial.encoder, _numbers(model)[given]
    blocks = [np.flatnonzero(encoder.blocks == encoder.covariates.index(name)) for name in ranked]
    kept, means = [j for block in blocks for j in block], {}
    for number in np.unique(group).tolist():
        weight = trial.weight * (group == number)
        means[number] = (weight @ trial.X)[kept] / weight.sum()
    return pd.DataFrame(means, index=np.array(encoder.columns, dtype=object)[kept]).T


def regions(model: Any, trial: Trial) -> pd.DataFrame:
    """Where the rule never gives an arm, and the share of the patients who are there."""
    rows = [
        (
            trial.treatments[region.arm],
            " and ".join(_condition(trial.encoder, *side) for side in region.bounds),
            np.average(region.contains(trial.X), weights=trial.weight),
        )
        for region in model.rule_.regions
    ]
    return pd.DataFrame(rows, columns=["arm", "where", "share"])


def outliers(model: Any, trial: Trial) -> pd.DataFrame:
    """The position, arm and outcome of each row that the fit took for a slip of the pen."""
    rows = np.flatnonzero(np.isin(trial.rows, model.outliers_))
    labels = [trial.treatments[a] for a in trial.arm[rows]]
    return pd.DataFrame({"position": trial.rows[rows], "arm": labels, "outcome": trial.y[rows]})


def _observed(trial: Trial, horizon: float | None) -> dict[str, Any]:
    """Each arm's crude mean, proportion, rate or Kaplan-Meier mean survival, and its events."""

    def total(values: Any) -> np.ndarray:
        return np.bincount(trial.arm, trial.weight * values)

    if trial.event is not None and horizon is not None:
        parts = rows_by_arm(trial.arm, trial.n_arms)
        curves = (kaplan_meier(trial.y[r], trial.event[r], trial.weight[r]) for r in parts)
        return {"events": total(trial.event), "mean_outcome": [c.mean(horizon) for c in curves]}
    if trial.exposure is not None:
        return {"events": total(trial.y), "mean_outcome": total(trial.y) / total(trial.exposure)}
    events = {"events": total(trial.y == trial.y.max())} if trial.kind == "binary" else {}
    return events | {"mean_outcome": total(trial.y) / trial.arm_sizes}


def _sureness(table: pd.DataFrame | None, inside: Bools, prefix: str) -> dict[str, float]:
    shares = np.full((len(inside),) * 2, np.nan) if table is None else table.to_numpy()
    within = pd.Series(shares[np.ix_(inside, inside)][np.triu_indices(inside.sum(), 1)])
    between = pd.Series(shares[np.ix_(inside, ~inside)].ravel())
    return {f"{prefix}together": within.mean(), f"{prefix}with_others": between.max()}


def _condition(encoder: Encoder, column: int, low: float, high: float) -> str:
    name, covariate = encoder.columns[column], encoder.covariates[encoder.blocks[column]]
    if covariate in encoder.levels:
        return f"{covariate} is {'not ' * (high < np.inf)}{name[len(covariate) + 1 :]}"
    sides = [f"above {low:.6g}"] * (low > -np.inf) + [f"at most {high:.6g}"] * (high < np.inf)
    return f"{name} is {' and '.join(sides)}"


def _numbers(model: Any) -> Ints:
    return np.asarray(pd.factorize(model.rule_.group)[0] + 1)

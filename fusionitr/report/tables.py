"""The report's tables. Groups are numbered from 1, in the order of ``groups_``."""

from typing import Any

import numpy as np
import pandas as pd

from fusionitr.evaluation import Evaluation
from fusionitr.inputs.trial import Trial
from fusionitr.propensity import balancing_weights


def arms(model: Any, trial: Trial, given: np.ndarray, judged: Evaluation | None) -> pd.DataFrame:
    """Each arm's size, outcome, overlap, and the share of the rows that the rule gives it."""
    labels, sizes, chance = trial.treatments, trial.arm_sizes, model.propensity_.received
    recommended = np.bincount(pd.Index(labels).get_indexer(given), trial.weight, len(labels))
    return pd.DataFrame(
        {
            "arm": labels,
            "group": list(map(_numbers(model).get, labels)),
            "rows": sizes,
            "mean_outcome": np.bincount(trial.arm, trial.weight * trial.y) / sizes,
            "estimated_value": np.nan if judged is None else judged.arm_values.to_numpy(),
            "recommended_share": recommended / recommended.sum(),
            "smallest_propensity": pd.Series(chance).groupby(trial.arm).min(),
            "effective_rows": np.bincount(trial.arm, balancing_weights(trial, chance)),
            "thin": [label in model.thin_arms_ for label in labels],
        }
    )


def groups(by_arm: pd.DataFrame, stability: pd.DataFrame | None) -> pd.DataFrame:
    """Each group's size and share, and how often its arms stayed together or joined others.

    ``together`` is the mean over its pairs of arms, and ``with_others`` the largest over the
    pairs of one of its arms and one outside.
    """
    rows = []
    for number, members in by_arm.groupby("group"):
        inside = (by_arm["group"] == number).to_numpy()
        shares = np.full((len(inside),) * 2, np.nan) if stability is None else stability.to_numpy()
        pairs = shares[np.ix_(inside, inside)][np.triu_indices(len(members), 1)]
        others = shares[np.ix_(inside, ~inside)]
        rows.append(
            {
                "group": number,
                "arms": members["arm"].tolist(),
                "rows": members["rows"].sum(),
                "recommended_share": members["recommended_share"].sum(),
                "given": members.loc[members["recommended_share"] > 0, "arm"].tolist(),
                "together": pd.Series(pairs).mean(),
                "with_others": pd.Series(others.ravel()).max(),
            }
        )
    return pd.DataFrame(rows)


def profiles(model: Any, trial: Trial, given: np.ndarray) -> pd.DataFrame:
    """The mean of each modifier's columns among the rows given each group."""
    encoder, group = trial.encoder, pd.Series(given).map(_numbers(model)).to_numpy()
    kept = np.isin(encoder.covariates, model.modifiers_)[encoder.blocks]
    means = {}
    for number in np.unique(group).tolist():
        weight = trial.weight * (group == number)
        means[number] = (weight @ trial.X)[kept] / weight.sum()
    return pd.DataFrame(means, index=np.array(encoder.columns, dtype=object)[kept]).T


def _numbers(model: Any) -> dict[Any, int]:
    return {arm: number for number, group in enumerate(model.groups_, 1) for arm in group}

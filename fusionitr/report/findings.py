"""What an analysis found, as the data from which its words, tables and pictures are made."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from fusionitr.evaluation import Evaluation
from fusionitr.files.trial import TrialFile
from fusionitr.inference import ArmComparison, GroupComparison
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.trial import Trial
from fusionitr.scaf import SCAF
from fusionitr.solvers import Verification


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The attributes of a :class:`~fusionitr.report.Report`, which describes them.

    ``trial`` holds the rows that were analysed, ``X`` their covariates as they were given, and
    ``weight`` the weights that balance the arms.
    """

    model: SCAF
    trial: Trial
    X: pd.DataFrame
    weight: Floats
    control: Any
    evaluation: Evaluation | None
    group_comparison: GroupComparison | None
    arm_comparison: ArmComparison | None
    stability: pd.DataFrame | None
    verification: Verification
    arms: pd.DataFrame
    groups: pd.DataFrame
    modifiers: pd.DataFrame
    coefficients: pd.DataFrame
    profiles: pd.DataFrame
    regions: pd.DataFrame
    outliers: pd.DataFrame
    objection: str | None
    notes: list[str]
    settings: dict[str, Any]
    source: TrialFile | None = None

    @property
    def given(self) -> pd.Series:
        """The share of the patients who are given each arm that any are, the largest first."""
        shares = self.arms.set_index("arm")["recommended_share"]
        return shares[shares > 0].sort_values(ascending=False, kind="stable")

    def leading(self, most: int) -> list[tuple[Any, ...]]:
        """The groups to show if not all fit: the control's, then the most given, then the largest.

        If there is one group, its arms take their place.
        """
        sets = list(dict.fromkeys(self.coefficients["arms"]))

        def rank(arms: tuple[Any, ...]) -> tuple[bool, float, float]:
            own = self.arms[self.arms["arm"].isin(arms)]
            return self.control not in arms, -own["recommended_share"].sum(), -own["rows"].sum()

        first = sorted(sets, key=rank)[:most]
        return [arms for arms in sets if arms in first]

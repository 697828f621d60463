"""What an evaluation reports."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.inputs.arrays import Ints
from fusionitr.propensity import Propensities
from fusionitr.propensity.overlap import Overlap
from fusionitr.propensity.scale import Scale

METHODS = {
    "dr": "doubly robust",
    "normalised": "normalised inverse-probability weighting",
    "ipw": "inverse-probability weighting",
}


@dataclass(frozen=True)
class Estimate:
    """A number with its standard error and interval.

    What the data cannot give is NaN, and ``reason`` says why.

    >>> print(Estimate(1.23456, 0.0512, 1.134, 1.335))
    1.235 (standard error 0.051; 95% interval 1.134 to 1.335)
    """

    estimate: float = np.nan
    standard_error: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    level: float = 0.95
    reason: str | None = None

    @property
    def defined(self) -> bool:
        return not np.isnan(self.estimate)

    def __str__(self) -> str:
        if not self.defined:
            return f"undefined: {self.reason}"
        if self.reason:
            return f"{self.estimate:.4g} (no interval: {self.reason})"
        scale = (
            max(self.standard_error, (self.upper - self.lower) / 8, 1e-10 * abs(self.estimate))
            or 1.0
        )
        digits = max(1 - int(np.floor(np.log10(scale))), 0)
        estimate, error, lower, upper = (
            f"{number:z,.{digits}f}"
            for number in (self.estimate, self.standard_error, self.lower, self.upper)
        )
        interval = f"{100 * self.level:g}% interval {lower} to {upper}"
        return f"{estimate} (standard error {error}; {interval})"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The value of a rule, beside that of giving everyone the best single arm.

    Attributes
    ----------
    value, best_arm_value : Estimate
        Mean outcomes: for a count the rate, and for a censored time the mean survival up to
        ``horizon``. Each fold's single arm is chosen on the other folds.
    gain : Estimate
        Their paired difference, positive when the rule is the better.
    best_arms : list
        The single arm of each fold.
    best_arm : label
        The single arm that all rows together choose.
    arm_values : Series
        The value of each arm, or NaN if it lacks overlap. The best of these is flattered by
        having been picked.
    recommended_shares : Series
        The share of patients to whom the rule gives each arm.
    n_followed : int
        The rows that received what the rule recommends, or may recommend.
    effective_sample_size : float
        Kish's size of those rows under their weights; a subject counts once.
    overlap : Overlap
        Who had almost no chance of an arm; ``overlap.shares`` has their share for each arm.
    folds : (n,) array
        The fold of each row of positive weight.
    """

    value: Estimate
    best_arm_value: Estimate
    gain: Estimate
    best_arm: Any
    best_arms: list[Any]
    arm_values: pd.Series
    recommended_shares: pd.Series
    n_followed: int
    effective_sample_size: float
    propensities: Propensities
    overlap: Overlap
    scale: Scale
    method: str
    smaller_is_better: bool
    cross_fitted: bool
    folds: Ints
    linearised: Any  # the value's influence on each row, for paired differences between rules

    @property
    def horizon(self) -> float | None:
        """The time up to which survival is averaged, if the outcome is censored."""
        return self.scale.horizon

    def to_frame(self) -> pd.DataFrame:
        """The three estimates as a table."""
        rows = {"rule": self.value, "best single arm": self.best_arm_value, "gain": self.gain}
        table = pd.DataFrame(list(rows.values()), index=list(rows))
        return table[["estimate", "standard_error", "lower", "upper"]]

    def __repr__(self) -> str:
        folds = len(self.best_arms)
        rule = (
            f"learned afresh without each of {folds} folds"
            if self.cross_fitted
            else "taken as fixed; if it was learned from these rows, its value is overstated"
        )
        direction = "smaller" if self.smaller_is_better else "larger"
        agreeing = self.best_arms.count(self.best_arm)
        facts = {
            "Value of the rule": self.value,
            "Best single arm": self.best_arm_value,
            "Gain over that arm": self.gain,
            "Values are": self.scale,
            "Rule": rule,
            "Single arm": f"{self.best_arm} on all rows, and in {agreeing} of {folds} folds",
            "Method": f"{METHODS[self.method]}; {direction} outcomes are better",
            "Followed the rule": f"{self.n_followed:,} of {len(self.folds):,} rows; "
            f"effective sample size {self.effective_sample_size:,.0f}",
            "Propensities": self.propensities,
        }
        return "\n".join(f"{name:<20}{fact}" for name, fact in facts.items())

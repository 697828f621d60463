"""Every arm against a control, or against the best, with simultaneous intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fusionitr.evaluation.results import Estimate
from fusionitr.inference.adjustment import Adjusted
from fusionitr.inference.multiplicity import LargestT
from fusionitr.inference.regression import Fits, assuming_equal_variance
from fusionitr.inference.settings import arm_index, check_between, position
from fusionitr.inference.winner import winners_luck
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.trial import as_trial


@dataclass(frozen=True, eq=False, repr=False)
class ArmComparison:
    """The result of :func:`compare_arms`.

    Attributes
    ----------
    arms : DataFrame
        By arm: its adjusted ``mean``, and its ``difference`` from the control or the best arm, with
        a ``standard_error`` and a simultaneous interval, ``lower`` to ``upper``. Against a control
        there is an adjusted ``p_value``, and the control's own row has only its mean. Against the
        best, ``could_be_best`` says whether the interval reaches 0.
    control : label or None
    best : label
        The arm with the best estimated mean.
    best_mean : Estimate
        Its mean, allowing for its having been picked.
    best_difference : Estimate or None
        Likewise its difference from the control, if there is one and it is not itself the best.
    level, smaller_is_better, horizon
    """

    arms: pd.DataFrame
    control: Any
    best: Any
    best_mean: Estimate
    best_difference: Estimate | None
    level: float
    smaller_is_better: bool
    horizon: float | None

    @property
    def title(self) -> str:
        """What the differences are."""
        what = "mean" if self.horizon is None else f"mean survival up to {self.horizon:g}"
        other = "the best arm" if self.control is None else self.control
        return f"Difference from {other} in {what}"

    def __repr__(self) -> str:
        lines = [
            f"{self.title}, with simultaneous {100 * self.level:g}% intervals",
            self.arms.to_string(float_format="{:.3g}".format, na_rep="", max_rows=60),
            f"Allowing for its having come first, {self.best} has a mean of {self.best_mean}.",
        ]
        if self.best_difference is not None:
            lines.append(f"It differs from {self.control} by {self.best_difference}.")
        return "\n".join(lines)


def compare_arms(
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
    control: Any = None,
    smaller_is_better: bool = False,
    horizon: float | None = None,
    missing: str = "raise",
    equal_variance: bool = False,
    propensity_model: Any = None,
    level: float = 0.95,
    random_state: Any = 0,
) -> ArmComparison:
    """Compare the mean outcomes that the arms would have if each were given to everyone.

    The data are as in :meth:`SCAF.fit`; ``X`` may be None, for no adjustment. With probability
    ``level``, all the intervals in the table cover at once.

    Parameters
    ----------
    control : label, optional
        Each arm is compared with it (Dunnett, 1955). Without one, each is compared with the arm
        that is truly best, whichever that is (Edwards and Hsu, 1983).
    smaller_is_better, horizon, missing, propensity_model
        As in :class:`SCAF`.
    equal_variance : bool
        Assume that the noise is the same in every arm, as the textbook test does.
    random_state : int
        Seeds the folds of the outcome and propensity models.

    Examples
    --------
    >>> y, arm = [1, 2, 3, 2, 3, 4, 7, 8, 9], np.repeat(["placebo", "low", "high"], 3)
    >>> found = compare_arms(None, y, arm, control="placebo", equal_variance=True)
    >>> found.arms.loc["high", ["difference", "lower", "upper"]].round(1).tolist()
    [6.0, 3.7, 8.3]
    """
    check_between(level, "level", 1)
    X = np.empty((np.size(y), 0)) if X is None else X
    options = {"event": event, "exposure": exposure, "missing": missing}
    trial = as_trial(X, y, treatment, propensity, subject, sample_weight, **options)
    reference = None if control is None else position(control, trial.treatments)
    adjusted = Adjusted.of(trial, horizon, propensity_model, random_state)
    return compare_means(adjusted, reference, smaller_is_better, equal_variance, level)


def compare_means(
    adjusted: Adjusted,
    reference: int | None,
    smaller_is_better: bool,
    equal_variance: bool,
    level: float,
) -> ArmComparison:
    """:func:`compare_arms` for a trial that is already adjusted, with the control's position."""
    trial = adjusted.trial
    means, alpha, sign = adjusted.means, 1 - level, -1.0 if smaller_is_better else 1.0
    if equal_variance:
        means = assuming_equal_variance(means, max(means.most_df + 1 - trial.n_arms, 1))
    best = int(np.nanargmax(sign * means.estimate[:, 0]))

    if reference is None:
        table = _against_best(means, best, sign, alpha)
    else:
        table = _against_control(means, reference, alpha)
    table[["difference", "standard_error", "lower", "upper"]] *= adjusted.unit
    mean = adjusted.centre + adjusted.unit * means.estimate[:, 0]
    table.insert(0, "mean", adjusted.scale.clip(mean))

    def picked(control: int | None) -> Estimate:
        if control is not None and not adjusted.identified[control]:
            return Estimate(level=level, reason="the control's mean is not identified")
        error, found = _picked(means, best, control, sign, alpha)
        found *= adjusted.unit
        if control is None:
            found = adjusted.scale.clip(adjusted.centre + found)
        estimate, lower, upper = found.tolist()
        return Estimate(estimate, error * adjusted.unit, lower, upper, level)

    return ArmComparison(
        table.set_axis(arm_index(trial.treatments)),
        None if reference is None else trial.treatments[reference],
        trial.treatments[best],
        picked(None),
        None if reference in (None, best) else picked(reference),
        level,
        smaller_is_better,
        adjusted.scale.horizon,
    )


def _against_control(means: Fits, control: int, alpha: float) -> pd.DataFrame:
    """Dunnett's intervals, each with its own degrees of freedom.

    Two differences covary through the control. Taking the least of those covariances for all is
    exact for independent arms, and otherwise errs on the safe side.
    """
    arms = np.arange(len(means.estimate))
    others = np.delete(arms, control)
    found = means.differences(others, np.full(len(others), control))
    estimate, error, df = found.estimate[:, 0], found.error[:, 0], found.df[:, 0]
    V = means.sandwich[:, 0, :, 0]
    shared = (V - V[control] - V[control, :, None] + V[control, control])[np.ix_(others, others)]
    loadings = np.sqrt(max(shared.min(), 0)) / error[~np.isnan(error)]
    largest = LargestT(loadings)
    reach = largest.critical(alpha, df) * error
    table = _table(estimate, error, estimate - reach, estimate + reach)
    table["p_value"] = largest.p_value(estimate / error, df)
    return table.set_axis(others).reindex(arms)


def _against_best(means: Fits, best: int, sign: float, alpha: float) -> pd.DataFrame:
    """Each interval spans those against every arm that could be the best.

    The intervals against the true best arm hold at once by Bonferroni's bound, and if they do,
    that arm is among the contenders: those that no arm is shown to beat.
    """
    arms = len(means.estimate)
    found = means.differences(*np.indices((arms, arms)).reshape(2, -1))
    lead, error, df = (
        v.reshape(arms, arms) for v in (sign * found.estimate, found.error, found.df)
    )
    reach = -stdtrit(df, alpha / 2 / (arms - 1)) * error
    contenders = ~np.isnan(lead[:, best]) & ~(lead + reach < 0).any(axis=1)
    worst = (lead - reach)[:, contenders].min(axis=1)
    nearest = np.minimum((lead + reach)[:, contenders].max(axis=1), 0)
    lower, upper = np.sort([sign * worst, sign * nearest], axis=0) + 0.0
    table = _table(sign * lead[:, best] + 0.0, error[:, best], lower, upper)
    return table.assign(could_be_best=~(nearest < 0))


def _picked(
    means: Fits, best: int, control: int | None, sign: float, alpha: float
) -> tuple[float, Floats]:
    """The standard error, then the estimate and limits, of the best arm's mean or difference.

    Coming first makes an arm's error larger, never smaller. So the limit on the favourable side is
    the usual one, and that on the other side holds for all arms at once, by Bonferroni's bound.
    """
    known = np.flatnonzero(~np.isnan(means.estimate[:, 0]))
    arms = np.arange(len(means.estimate))
    own = means.each() if control is None else means.differences(arms, 0 * arms + control)
    estimate, error, df = (values[best, 0] for values in (own.estimate, own.error, own.df))
    covariance = means.pooled[known, 0][:, known, 0] * error**2 / own.pooled[best, 0, 0]
    place = None if control is None else int(np.searchsorted(known, control))
    luck = winners_luck(sign * means.estimate[known, 0], covariance, place)
    tails = np.array([alpha / 2 / (len(known) - (control is not None)), 1 - alpha / 2])
    limits = np.sort(estimate + sign * error * stdtrit(df, tails))
    return float(error), np.array([np.clip(estimate - sign * luck * error, *limits), *limits])


def _table(difference: Floats, error: Floats, lower: Floats, upper: Floats) -> pd.DataFrame:
    columns = {"difference": difference, "standard_error": error, "lower": lower, "upper": upper}
    return pd.DataFrame(columns)

"""A world in which a pilot's fit is the truth, for planning the next trial."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr
from sklearn.base import clone

from fusionitr.datasets import Sample, Score, World
from fusionitr.datasets.scores import advice_of
from fusionitr.inference.regression import subject_correlation
from fusionitr.inference.settings import arm_index, fitted_trial
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import as_table
from fusionitr.inputs.folds import as_generator
from fusionitr.inputs.learners import final_step, fit_rule, unwrap
from fusionitr.inputs.limits import check_size
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.censoring import kaplan_meier
from fusionitr.propensity.scale import on_scale


@dataclass(frozen=True, eq=False, repr=False)
class PilotWorld:
    """The pilot's patients, with fitted means as their true ones. See :func:`pilot_world`.

    Attributes
    ----------
    model : fitted SCAF
    pilot : Trial
    means : (n, M) array
        Of each of the pilot's rows under each arm. They are equal within each of ``groups``.
    residual : (n,) array
        On the outcome's scale.
    """

    model: Any
    pilot: Trial
    means: Floats
    residual: Floats

    def __repr__(self) -> str:
        sizes = f"{len(self.pilot):,} rows, {self.pilot.n_arms} arms in {len(self.groups)} groups"
        return f"PilotWorld({sizes})"

    @property
    def groups(self) -> list[list[Any]]:
        return list(self.model.groups_)

    def sample(self, n: int, random_state: Any = None) -> Sample:
        """Resample the pilot's subjects, randomise them in its proportions and draw outcomes."""
        check_size(rows=n, columns=self.pilot.X.shape[1])
        pilot, rng = self.pilot, as_generator(random_state)
        own = np.arange(len(pilot)) if pilot.subject is None else pilot.subject
        sizes = np.bincount(own)
        odds = np.bincount(own, pilot.weight) / sizes
        drawn = rng.choice(len(sizes), n, p=odds / odds.sum())
        drawn = drawn[: np.searchsorted(np.cumsum(sizes[drawn]), n) + 1]
        subject = np.repeat(np.arange(len(drawn)), sizes[drawn])[:n]
        place = np.arange(n) - np.searchsorted(subject, subject)
        rows = np.argsort(own, kind="stable")[(np.cumsum(sizes) - sizes)[drawn[subject]] + place]

        shares = pilot.arm_sizes / pilot.weight.sum()
        arm = rng.choice(pilot.n_arms, n, p=shares)
        if len(np.unique(own * pilot.n_arms + pilot.arm)) == len(sizes):  # one arm a subject
            arm = arm[subject]
        shared = subject_correlation(pilot, self.residual)
        common, alone = rng.standard_normal((2, n))
        rank = ndtr(np.sqrt(shared) * common[subject] + np.sqrt(1 - shared) * alone)
        return Sample(
            X=self._covariates.iloc[rows].reset_index(drop=True),
            treatment=arm_index(pilot.treatments).to_numpy()[arm],
            propensity=shares[arm],
            world=cast(World, self),
            subject=None if pilot.subject is None else subject,
            **self._outcomes(self.means[rows, arm], rank, rng),
        )

    def score(self, rule: Any, n: int = 0, random_state: Any = None) -> Score:
        """Score a rule on all of the pilot's rows. They are the population, so none is drawn."""
        advice = advice_of(rule, self._covariates)
        arm = arm_index(self.pilot.treatments).get_indexer(advice)
        return Score.of(self.means, arm, self.pilot.weight, self.model.smaller_is_better)

    @property
    def _covariates(self) -> pd.DataFrame:
        """Encoded, so that a trial too small to hold every level can still advise on them all."""
        return pd.DataFrame(self.pilot.X, columns=self.pilot.encoder.columns)

    def _outcomes(self, mean: Floats, rank: Floats, rng: np.random.Generator) -> dict[str, Any]:
        """Outcomes with these means, at these quantiles of their distributions."""
        pilot = self.pilot
        if pilot.event is not None:
            horizon = self.model.horizon_
            rates = np.geomspace(1e3, 1e-4, 400) / horizon
            time = -np.log1p(-rank) / np.interp(mean, -np.expm1(-rates * horizon) / rates, rates)
            follow_up = kaplan_meier(pilot.y, ~pilot.event, pilot.weight)
            lost = np.searchsorted(1 - follow_up.survival[:-1], rng.random(len(mean)))
            end = follow_up.times[lost]
            return {"y": np.minimum(time, end), "event": time <= end}
        if pilot.exposure is not None:
            exposure = rng.choice(pilot.exposure, len(mean), p=pilot.weight / pilot.weight.sum())
            fitted = self.means[np.arange(len(pilot)), pilot.arm] * pilot.exposure
            excess = pilot.weight @ ((pilot.y - fitted) ** 2 - fitted) / (pilot.weight @ fitted**2)
            size = 1 / max(float(excess), 1e-6)
            y = stats.nbinom.ppf(rank, size, size / (size + exposure * np.maximum(mean, 0)))
            return {"y": y, "exposure": exposure}
        if pilot.kind == "binary":
            low, high = pilot.y.min(), pilot.y.max()
            return {"y": np.where(rank < (mean - low) / (high - low), high, low)}
        noise = self.residual - np.average(self.residual, weights=pilot.weight)
        return {"y": mean + np.quantile(noise, rank, weights=pilot.weight, method="inverted_cdf")}


def pilot_world(
    model: Any,
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
) -> PilotWorld:
    """Take a fit as the truth, for :func:`plan_trial` or :func:`simulation_study`.

    Each group's arms are given the mean of their predicted outcomes. Noise is resampled from the
    residuals; responses are Bernoulli, counts negative binomial, and survival times exponential,
    censored as in the pilot. A subject's rows are correlated as the pilot's residuals are.

    Parameters
    ----------
    model : SCAF, or a pipeline that ends in one
        If it is not fitted yet, a copy is fitted to the pilot.
    X, y, treatment, propensity, subject, sample_weight, event, exposure
        The pilot, as in :meth:`SCAF.fit`.

    Examples
    --------
    >>> from fusionitr import SCAF
    >>> from fusionitr.datasets import make_scenario
    >>> pilot_world(SCAF(random_state=0), **make_scenario(1, 300, 0).arguments).sample(1000, 0)
    Sample(1,000 patients from PilotWorld(300 rows, 10 arms in 2 groups))
    """
    data = {"treatment": treatment, "propensity": propensity, "subject": subject}
    data |= {"sample_weight": sample_weight, "event": event, "exposure": exposure}
    if not hasattr(final_step(model)[0], "rule_"):
        model = fit_rule(clone(model), X, y, **data)
    model, X = unwrap(model, X)
    pilot = fitted_trial(model, X, y, **data)
    means = model.predict_outcome(as_table(X).iloc[pilot.rows])
    own = means[np.arange(len(pilot)), pilot.arm]
    for members in model.groups_:
        arms = arm_index(pilot.treatments).get_indexer(members)
        means[:, arms] = np.average(means[:, arms], 1, pilot.arm_sizes[arms], keepdims=True)
    return PilotWorld(model, pilot, means, on_scale(pilot, model.horizon_)[0].y - own)

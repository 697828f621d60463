"""Arms' means and groups' slopes, adjusted for covariates, on the outcome's scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.evaluation.outcomes import cross_fit_outcomes
from fusionitr.inference.regression import Fits, regress
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.folds import as_generator, make_folds
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial
from fusionitr.propensity import balancing_weights, fold_propensity
from fusionitr.propensity.overlap import MATERIAL, Overlap
from fusionitr.propensity.scale import Scale, on_scale, unfollowed_shares


@dataclass(frozen=True)
class Adjusted:
    """A trial with a plain outcome, weights that balance its arms, and an outcome model.

    ``modelled`` is the (n, M) table of cross-fitted outcomes. The outcome and the table are in
    multiples of ``unit``, the outcome's standard deviation, and measured from ``centre``. An arm
    is not ``identified`` if it was closed to some patients, or not followed up to the horizon.
    """

    trial: Trial
    scale: Scale
    weight: Floats
    modelled: Floats
    identified: Bools
    centre: float
    unit: float

    @classmethod
    def of(
        cls, trial: Trial, horizon: float | None, propensity_model: Any, random_state: Any
    ) -> "Adjusted":
        check_entries(len(trial) * trial.n_arms, "The table of modelled outcomes")
        given, (trial, scale) = trial, on_scale(trial, horizon)
        unseen = np.maximum(Overlap.find(trial).shares, unfollowed_shares(given, scale.horizon))
        if np.count_nonzero(identified := unseen < MATERIAL) < 2:
            raise InputError(
                "No two arms can be compared over all patients: the others were all but closed to "
                "some patients, or their follow-up ended well before the horizon."
            )
        if not np.ptp(trial.y):
            raise InputError("The outcome is the same in every row, so it has no standard error.")
        centre = float(np.average(trial.y, weights=trial.weight))
        unit = float(np.sqrt(np.average((trial.y - centre) ** 2, weights=trial.weight)))
        trial = replace(trial, y=(trial.y - centre) / unit)
        rng = as_generator(random_state)
        folds = make_folds(trial, 5, rng)
        propensity = fold_propensity(trial, propensity_model, folds, rng).received
        modelled = np.zeros((len(trial), trial.n_arms))
        if np.ptp(trial.X, axis=0).any():
            for fold, model in enumerate(cross_fit_outcomes(trial, folds, None, rng)):
                modelled[folds == fold] = model(trial.X[folds == fold])
        weight = balancing_weights(trial, propensity)
        return cls(trial, scale, weight, modelled, identified, centre, unit)

    @property
    def sizes(self) -> Floats:
        """Each arm's effective number of rows, or 0 if it is not identified."""
        return np.where(self.identified, np.bincount(self.trial.arm, self.weight), 0.0)

    @cached_property
    def means(self) -> Fits:
        """Each arm's mean, were it given to everyone: the modelled mean plus the mean residual.

        This is the doubly robust (augmented inverse-probability weighted) estimate.
        """
        trial, rows = self.trial, np.arange(len(self.trial))
        residual = replace(trial, y=trial.y - self.modelled[rows, trial.arm])
        one = np.ones((len(trial), 1))
        fits = regress(
            residual, self.weight, trial.arm, trial.n_arms, one, self._event_size, self.modelled
        )
        return replace(fits, estimate=np.where(self.identified[:, None], fits.estimate, np.nan))

    def lines(self, group: Ints, terms: Floats) -> Fits:
        """The intercept and slopes on ``terms`` of each group of arms, up to a common function."""
        rows, part = self.identified[self.trial.arm], self._less_baseline
        design = np.column_stack([np.ones(len(part)), terms[rows]])
        sets, count = group[part.arm], group.max() + 1
        return regress(part, self.weight[rows], sets, count, design, self._event_size)

    @cached_property
    def _less_baseline(self) -> Trial:
        """The identified arms' rows, less each patient's modelled mean over the arms."""
        baseline = self.modelled @ self.sizes / self.sizes.sum()
        return replace(self.trial, y=self.trial.y - baseline).take(self.identified[self.trial.arm])

    @property
    def _event_size(self) -> float:
        return float(np.nan_to_num(self.scale.unit)) / self.unit

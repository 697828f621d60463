"""A whole fit, from checked rows: what the two methods have in common, and then one of them."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.learners import FittedModel
from fusionitr.inputs.trial import Trial
from fusionitr.losses import LeastSquares
from fusionitr.propensity import Propensities, estimate_propensity
from fusionitr.scaf.averaging.pilot import Pilot
from fusionitr.scaf.averaging.readings import average
from fusionitr.scaf.fit import Fit
from fusionitr.scaf.outcome import Outcome, slips
from fusionitr.scaf.path.method import follow_path
from fusionitr.scaf.settings import Settings


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fit, and what went before it. ``regressor`` comes with its factor in the predictor."""

    fit: Fit
    outcome: Outcome
    propensities: Propensities
    balanced: bool
    slips: Ints
    regressor: tuple[FittedModel, float] | None


def run(trial: Trial, settings: Settings, rng: np.random.Generator) -> Analysis:
    """Settle the columns and the weights by a pilot, then average or follow the path."""
    if (total := trial.weight.sum()) < min(trial.n_arms + 1, len(trial)):
        raise InputError(
            f"sample_weight counts rows, but sums to {total:.3g} for {trial.n_arms} arms. Rescale "
            "it to sum to the number of patients."
        )
    if trial.copies is not trial.weight:  # survey weights, worth Kish's effective sample size
        trial = replace(trial, weight=trial.weight * total / (trial.weight @ trial.weight))
    outcome = Outcome.of(trial, settings.loss, settings.horizon)
    averaging = not settings.for_the_path
    folds = 5 if isinstance(settings.cv, Integral) else settings.cv
    propensities = estimate_propensity(trial, settings.propensity_model, folds, random_state=0)
    received, given = propensities.received, trial.rows
    slipped = slips(trial) if averaging and outcome.loss is LeastSquares else given[:0]
    if len(slipped):
        kept = np.delete(np.arange(len(trial)), slipped)
        trial, received = trial.take(kept), received[kept]
        outcome = Outcome.of(trial, settings.loss, None)

    pilot, regressor = Pilot(outcome, settings), None
    pilot.settle()
    if not settings.named_main:
        regressor = pilot.learn_main(settings.main_effect, rng)
    balanced = bool(settings.balance) and pilot.balance(received, always=settings.balance is True)
    if averaging:
        pilot.weigh_noise()
        pilot.free_vertices()
        fit = average(pilot, settings, rng)
    else:
        fit = follow_path(pilot, received, settings, rng)
    if regressor is not None:
        regressor = (regressor[0], regressor[1] * fit.learned)
    return Analysis(fit, outcome, propensities, balanced, given[slipped], regressor)

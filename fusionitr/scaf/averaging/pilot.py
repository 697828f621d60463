"""Short runs of the averaging model, whose residuals settle the terms and the rows' weights.

They use the same random numbers every time, so what they settle depends on the data alone.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.folds import make_folds, shuffled_rows
from fusionitr.inputs.learners import FittedModel, fit_model
from fusionitr.inputs.table import Table
from fusionitr.kernels.gibbs_model import Data, Prior
from fusionitr.losses import LeastSquares
from fusionitr.propensity import balancing_weights
from fusionitr.propensity.misfit import assigned_by_more, weights_matter
from fusionitr.propensity.strata import randomisation_strata
from fusionitr.scaf import noise, subjects
from fusionitr.scaf.averaging.chain import Chain, Posterior
from fusionitr.scaf.averaging.curves.jumps import place_jumps
from fusionitr.scaf.averaging.curves.search import find_terms
from fusionitr.scaf.averaging.prior import BESIDE_A_SQUARE, covariate_odds, make_prior
from fusionitr.scaf.averaging.rows import Layout
from fusionitr.scaf.outcome import Outcome
from fusionitr.scaf.settings import Settings

_SWEEPS = 25  # of each of a run's three stages: with the arms apart, settling, and measuring
_MOST_ROUNDS = 8
_SETTLED = 0.15  # a root mean square move of the predictor, in standard deviations of the noise


class Pilot:
    """The weighted least-squares problem that stands for the trial, revised round by round.

    A row's weight is its ``frequency``, which may balance the arms' patients, times its
    ``information`` under the loss, its ``precision`` and its subject's ``discount``.
    ``response`` is the loss's working response at the predictor ``eta``, ``offset`` a regressor's
    part of that, and ``unit`` the variance by which the priors are scaled.
    """

    def __init__(self, outcome: Outcome, settings: Settings) -> None:
        self.outcome, trial = outcome, outcome.trial
        self.by_slopes = settings.group_by == "slopes"
        self.curved_main = settings.main_effect == "auto"
        self.curved_effects = settings.effects == "auto"
        self.table = self.lines = Table.of(trial, outcome.unit_free)
        self.log_odds = covariate_odds(self.table) + (0.0 if settings.screening else np.inf)
        self.frequency, self.precision = trial.weight, np.ones(len(trial))
        self.discount, self.affinity = np.ones(len(trial)), np.zeros((trial.n_arms,) * 2)
        self.eta, self.offset = outcome.start(), np.zeros(len(trial))
        self.response, self.information = outcome.working(self.eta)
        variance = float(np.cov(self.response, ddof=0, aweights=trial.weight))
        self.unit = self.total = 1.0 if outcome.has_link else variance or 1.0
        self.strata, subject = randomisation_strata(trial), trial.subject
        if self.strata is not None:  # they take effects as subjects do, or with them
            both = self.strata + (0 if subject is None else subject * (self.strata.max() + 1))
            subject = np.unique(both, return_inverse=True)[1]
        self.chain = Chain.start(Layout(self.table, subject), self.unit)
        self.rng = np.random.default_rng(0)

    @property
    def weight(self) -> Floats:
        return self.frequency * self.information * self.precision * self.discount

    @property
    def strata_effects(self) -> Floats:
        """For each row, the mean effect of its period of randomisation."""
        if self.strata is None:
            return np.zeros(len(self.eta))
        means = np.bincount(self.strata, self.posterior.subjects) / np.bincount(self.strata)
        return means[self.strata]

    def problem(self) -> tuple[Data, Prior]:
        """What the sampler is given."""
        rows = float(np.sum(self.frequency * self.discount))
        data = self.chain.layout.data(self.response - self.offset, self.weight, rows)
        scale = (self.unit, self.outcome.has_dispersion)
        prior = make_prior(self.table, self.log_odds, *scale, self.by_slopes)
        return data, prior._replace(affinity=self.affinity[np.ix_(*[self.table.arms] * 2)])

    def fitted(self, posterior: Posterior) -> Floats:
        return self.table.predictor(posterior.coef) + posterior.subjects + self.offset

    def settle(self) -> None:
        """Fit and revise, until no more terms are called for and the weights stand still."""
        apart = True
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            data, prior = self.problem()
            if apart:
                self.chain.run(data, prior, _SWEEPS, self.rng, regroup=False)
            self.chain.run(data, prior, _SWEEPS, self.rng)
            self.posterior = self.chain.run(data, prior, _SWEEPS, self.rng)
            self._place_jumps()
            moved = self._expand(self.fitted(self.posterior))
            apart = rounds_left > 0 and moved < 3 * _SETTLED and self._add_terms()
            if not apart and moved < _SETTLED:
                return

    def _place_jumps(self) -> None:
        posterior = self.posterior
        residual, weight = self.response - self.fitted(posterior), self.weight / posterior.noise
        terms = place_jumps(self.table, posterior.coef, residual, weight)
        if terms != self.table.terms:
            self.table = self.lines.with_terms(terms)
            self.chain.layout = replace(self.chain.layout, table=self.table)

    def _expand(self, fitted: Floats) -> float:
        """Move the loss's expansion towards the fit, and return how much the problem changed."""
        trial, step, moved = self.outcome.trial, fitted - self.eta, 0.0
        self.eta = self.eta + (np.arcsinh(step) if self.outcome.has_link else step)
        if not self.outcome.has_link:
            self.unit = max(self.posterior.noise, 1e-2 * self.total)
        if self.outcome.loss is not LeastSquares:
            self.response, self.information = self.outcome.working(self.eta)
            moved = float(np.sqrt(np.average(step**2, weights=self.weight) / self.unit))
        if trial.subject is not None:
            moved = max(moved, self._weigh_subjects())
        return moved

    def _weigh_subjects(self) -> float:
        """Revise discounts and affinities. Returns the change in the log of a standard error."""
        trial, cluster = self.outcome.trial, self.posterior.groups[-1]
        before, residual = trial.weight @ self.discount, self.response - self.eta
        self.discount = np.minimum(
            subjects.discount(trial, np.arange(trial.n_arms), residual, self.information),
            subjects.discount(trial, cluster, residual, self.information),
        )
        self.affinity = subjects.affinity(trial, cluster, residual * np.sqrt(self.information))
        return abs(float(np.log(trial.weight @ self.discount / before))) / 2

    def _add_terms(self) -> bool:
        in_main, in_effects = self.curved_main, self.curved_effects
        if not (in_main or in_effects):
            return False
        rows = (self.response - self.eta, self.weight / self.posterior.noise)
        found = find_terms(self.table, self.log_odds, self.posterior, *rows, in_main, in_effects)
        if found:
            self.table = self.table.with_terms(list(found))
            odds = list(found.values()) if in_effects else [-np.inf] * len(found)
            self.log_odds = np.append(self.log_odds, odds)
            self.chain = self.chain.widened(self.table)
        return bool(found)

    def weigh_noise(self) -> None:
        """Give noisier rows less weight."""
        if not self.outcome.has_dispersion:
            return
        residual, variance = (self.response - self.eta) * np.sqrt(self.information), np.ones(1)
        if self.outcome.has_link:  # a count, whose information is its mean
            variance = noise.overdispersion(residual, self.information, self.frequency)
        main, influence = self.table.matrix @ self.posterior.main, self.posterior.influence
        self.precision = noise.precisions(self.table, residual / variance**0.5, main, influence)
        self.precision /= variance

    def free_vertices(self) -> None:
        """Favour the straight line of each covariate whose square is likely to be a modifier."""
        table, first = self.table, len(self.table.covariates) - len(self.table.terms)
        for block, term in enumerate(table.terms, first):
            if [f.shape for f in term.factors] == ["square"] and self.posterior.modifies[
                block
            ] > 0.5:
                self.log_odds[table.covariates.index(table.covariates[block])] += BESIDE_A_SQUARE

    def balance(self, propensity: Floats, always: bool) -> bool:
        """Weight the arms' patients to be alike, if they are not and the model fails without it."""
        trial, posterior = self.outcome.trial, self.posterior
        balancing = balancing_weights(trial, propensity)
        if np.allclose(balancing, trial.weight):
            return False
        likely = np.flatnonzero(posterior.modifies[self.table.block] > 0.5)
        columns = np.union1d([0], likely[np.argsort(-posterior.effect[likely].std(axis=1))][:10])
        residual = self.response - self.eta
        always |= trial.propensity is not None and assigned_by_more(self.table, propensity)
        if always or weights_matter(self.table, columns, propensity, residual, self.weight):
            self.frequency = balancing
            self.settle()
        return self.frequency is balancing

    def learn_main(self, regressor: Any, rng: np.random.Generator) -> tuple[FittedModel, float]:
        """Fit a user's regressor to the residuals. Returns it, and the share of it that holds up.

        Training rows get out-of-fold predictions, because a flexible learner's own residuals would
        have lost part of the arms' effects.
        """
        order = shuffled_rows(self.outcome.trial, rng)
        trial, information = (
            replace(self.outcome.trial, weight=self.frequency).take(order),
            self.information[order],
        )
        residual = information * (self.response - self.eta)[order]  # the score, under a link
        residual = residual.round(9)  # or units would settle a tree's ties
        folds, learned = make_folds(trial, 4, rng), np.empty(len(order))
        for fold in range(folds.max() + 1):
            model = fit_model(regressor, trial.take(folds != fold), residual[folds != fold], rng)
            learned[folds == fold] = model.predict(trial.X[folds == fold])
        weighted = trial.weight * learned
        share = float(
            np.clip(weighted @ residual / (weighted @ (information * learned) + 1e-300), 0, None)
        )
        share = min(share, 2 / information.mean())
        self.offset[order] = share * learned
        self.settle()
        return fit_model(regressor, trial, residual, rng), share

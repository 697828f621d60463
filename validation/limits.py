"""The Bayes rule of a recipe with jumps, which no method can expect to beat."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, solve_triangular

from fusionitr.datasets import Sample
from fusionitr.inputs.arrays import Floats
from validation.rivals import Advice
from validation.worlds import CURVES, JUMPS, Recipe

_REACH = 0.5  # how far from its true place a jump may be, for all that the rule knows
_TRIES = 8  # Metropolis steps a sweep, for each term; the partition has four times as many
_BURN_IN = 20


@dataclass(frozen=True)
class BayesRule:
    """The best arm by the posterior mean, under the very prior that the recipe draws from.

    It is told the noise, the sizes of the groups and of the effects, and the number and shape of
    the terms. It must find the arms in each group, the covariate of each term, and the places of
    the jumps. Like the oracle it fits a linear main effect. Its chain starts at the true structure,
    so slow mixing would flatter it.
    """

    recipe: Recipe
    sweeps: int = 400

    def __call__(self, data: Sample) -> Advice:
        chain, draws = _Chain(self.recipe, data), []
        for _ in range(self.sweeps):
            chain.draw_coefficients()
            chain.swap_arms()
            chain.move_terms()
            draws.append((chain.terms, chain.coef[chain.group]))

        def advice(X: pd.DataFrame) -> np.ndarray:
            z = np.asfortranarray(X)
            total = sum(_columns(terms, z) @ coef.T for terms, coef in draws[_BURN_IN:])
            return np.argmax(total, axis=1) + 1

        return advice


@dataclass(frozen=True)
class _Term:
    """A curve of one covariate, with its ``jumps`` moved by ``shifts``."""

    covariate: int
    jumps: Floats
    shifts: Floats
    levels: Floats

    def __call__(self, z: Floats) -> Floats:
        return self.levels[np.searchsorted(self.jumps + self.shifts, z[:, self.covariate])]

    def proposed(self, covariates: int, rng: np.random.Generator) -> "_Term":
        """Another covariate, or one jump moved. Each proposal is as likely as its reverse."""
        if rng.random() < 0.25:
            return replace(self, covariate=rng.integers(covariates))
        shifts = self.shifts.copy()
        shifts[rng.integers(len(shifts))] += rng.normal() * _REACH * 0.003 ** rng.random()
        return replace(self, shifts=shifts) if abs(shifts).max() < _REACH else self


def _columns(terms: list[_Term], z: Floats) -> Floats:
    return np.column_stack([np.ones(len(z)), *(term(z) for term in terms)])


class _Chain:
    """Gibbs and Metropolis steps, under normal noise of variance 1."""

    def __init__(self, recipe: Recipe, data: Sample) -> None:
        self.rng, self.spread = np.random.default_rng(0), recipe.effect
        self.z, self.y, self.arm = np.asfortranarray(data.X), data.y, data.treatment - 1
        self.shared = np.column_stack([np.ones(len(self.z)), self.z])
        group = {arm: k for k, arms in enumerate(data.groups) for arm in arms}
        self.group = np.array([group[arm] for arm in sorted(group)])
        jumps = np.array(JUMPS[recipe.curve])
        levels = CURVES[recipe.curve][1](np.append(jumps[0] - 0.01, jumps + 0.01))
        columns = data.X.columns.get_indexer([term.covariates[0] for term in data.world.terms])
        self.terms = [_Term(j, jumps, 0 * jumps, levels) for j in columns]

    def draw_coefficients(self) -> None:
        """Also leaves ``rest``, the outcome less the main effect."""
        own, group, first = _columns(self.terms, self.z), self.group[self.arm], self.shared.shape[1]
        by_group = [own * (group == k)[:, None] for k in range(self.group.max() + 1)]
        design = np.hstack([self.shared, *by_group])
        prior = np.where(np.arange(design.shape[1]) < first, 1e-6, self.spread**-2)
        root = np.linalg.cholesky(design.T @ design + np.diag(prior))
        noise = solve_triangular(root, self.rng.normal(size=len(root)), lower=True, trans="T")
        main, coef = np.split(cho_solve((root, True), design.T @ self.y) + noise, [first])
        self.rest, self.coef = self.y - self.shared @ main, coef.reshape(len(by_group), -1)

    def swap_arms(self) -> None:
        errors = (self.rest - self.coef @ _columns(self.terms, self.z).T) ** 2
        fit, group = np.array([np.bincount(self.arm, own) for own in errors]) / -2, self.group
        for a, b in self.rng.integers(len(group), size=(4 * _TRIES, 2)):
            g, h = group[a], group[b]
            if self._accepts(fit[h, a] + fit[g, b] - fit[g, a] - fit[h, b]):
                group[a], group[b] = h, g

    def move_terms(self) -> None:
        by_row = self.coef[self.group[self.arm]]
        residual = self.rest - (by_row * _columns(self.terms, self.z)).sum(axis=1)
        for k in np.repeat(np.arange(len(self.terms)), _TRIES):
            old, terms = self.terms[k], self.terms.copy()
            terms[k] = new = old.proposed(self.z.shape[1], self.rng)
            if len({term.covariate for term in terms}) < len(terms):
                continue
            moved = residual - by_row[:, 1 + k] * (new(self.z) - old(self.z))
            if self._accepts((residual @ residual - moved @ moved) / 2):
                self.terms, residual = terms, moved

    def _accepts(self, log_ratio: float) -> bool:
        return bool(np.log(self.rng.random()) < log_ratio)

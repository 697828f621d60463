"""The Bayes rule of a recipe, which no method that has only the trial can expect to beat."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import expit

from fusionitr.datasets import Sample
from fusionitr.inputs.arrays import Floats, Ints
from validation.rivals import Advice
from validation.worlds import CURVES, JUMPS, Recipe

_REACH = 0.5  # how far from its true place a jump may be, for all that the rule knows
_TRIES = 8  # Metropolis steps a sweep, for each term and for the partition


@dataclass(frozen=True)
class BayesRule:
    """The best arm by the posterior mean, under the very prior that the recipe draws from.

    It is told the noise, the sizes of the groups and of the effects, and the number and shape of
    the terms. It must find the arms in each group, the covariates in each term, and the places of
    jumps. Like the oracle it fits a linear main effect. Its chain starts at the true structure, so
    slow mixing would flatter it.
    """

    recipe: Recipe
    sweeps: int = 400

    def __call__(self, data: Sample) -> Advice:
        chain, draws = _Chain(self.recipe, data), []
        for sweep in range(self.sweeps):
            chain.draw_coefficients()
            chain.swap_arms()
            chain.move_terms()
            if sweep >= 20:
                draws.append((chain.terms, chain.main, chain.coef[chain.group]))

        def advice(X: pd.DataFrame) -> np.ndarray:
            z, total = np.asfortranarray(X), 0.0
            for terms, main, coef in draws:
                eta = (main[0] + z @ main[1:])[:, None] + _columns(terms, z) @ coef.T
                total += expit(eta) if chain.binary else eta
            return np.argmax(total, axis=1) + 1

        return advice


@dataclass(frozen=True)
class _Term:
    """A curve, or a straight line, of some covariates, with its jumps moved by ``shifts``."""

    curve: str | None
    covariates: tuple[int, ...]
    shifts: Floats

    def __call__(self, z: Floats) -> Floats:
        x = [z[:, j] for j in self.covariates]
        if self.curve not in JUMPS:
            return x[0] if self.curve is None else CURVES[self.curve][1](*x)
        jumps = np.array(JUMPS[self.curve])
        levels = CURVES[self.curve][1](np.append(jumps[0] - 0.01, jumps + 0.01))
        return levels[np.searchsorted(jumps + self.shifts, x[0])]

    def proposed(self, covariates: int, rng: np.random.Generator) -> "_Term":
        """Other covariates, or one jump moved. Each proposal is as likely as its reverse."""
        if not len(self.shifts) or rng.random() < 0.25:
            drawn = rng.permutation(covariates)[: len(self.covariates)]
            return replace(self, covariates=tuple(drawn))
        shifts = self.shifts.copy()
        shifts[rng.integers(len(shifts))] += rng.normal() * _REACH * 0.003 ** rng.random()
        return replace(self, shifts=shifts) if abs(shifts).max() < _REACH else self


def _columns(terms: list[_Term], z: Floats) -> Floats:
    return np.column_stack([np.ones(len(z)), *(term(z) for term in terms)])


class _Chain:
    """Metropolis-Hastings on the exact likelihood, normal or logistic."""

    def __init__(self, recipe: Recipe, data: Sample) -> None:
        self.rng, self.binary = np.random.default_rng(0), recipe.noise == "binary"
        self.z, self.y, self.arm = np.asfortranarray(data.X), data.y, data.treatment - 1
        self.shared = np.column_stack([np.ones(len(self.z)), self.z])
        group = {arm: k for k, arms in enumerate(data.groups) for arm in arms}
        self.group = np.array([group[arm] for arm in sorted(group)])
        names = [term.covariates for term in data.world.terms] or [[m] for m in data.modifiers]
        shifts = np.zeros(len(JUMPS.get(recipe.curve, ())))
        self.terms = [
            _Term(recipe.curve, tuple(data.X.columns.get_indexer(own)), shifts) for own in names
        ]
        self.main = np.zeros(self.shared.shape[1])
        self.coef = np.zeros((len(data.groups), 1 + len(self.terms)))
        spread = recipe.effect / (2 if self.binary else 1)
        self.precision = np.repeat([1e-6, spread**-2], [self.main.size, self.coef.size])
        for _ in range(10):  # Newton's method
            self._set(self._expansion(self._design(), self._theta)[1])

    @property
    def _theta(self) -> Floats:
        return np.append(self.main, self.coef)

    def _set(self, theta: Floats) -> None:
        self.main = theta[: self.main.size]
        self.coef = theta[self.main.size :].reshape(self.coef.shape)

    def _design(self) -> Floats:
        own, group = _columns(self.terms, self.z), self.group[self.arm, None]
        return np.hstack([self.shared, *(own * (group == k) for k in range(len(self.coef)))])

    def _fit(self, eta: Floats) -> Floats:
        """Each row's log likelihood."""
        return self.y * eta - (np.log1p(np.exp(eta)) if self.binary else eta**2 / 2)

    def _expansion(self, design: Floats, theta: Floats) -> tuple[float, Floats, Floats]:
        """The log posterior, and the mean and root precision of its normal approximation here."""
        eta = design @ theta
        mean = expit(eta) if self.binary else eta
        weighted = design.T * (mean * (1 - mean)) if self.binary else design.T
        root = np.linalg.cholesky(weighted @ design + np.diag(self.precision))
        step = cho_solve((root, True), design.T @ (self.y - mean) - self.precision * theta)
        return self._fit(eta).sum() - self.precision @ theta**2 / 2, theta + step, root

    def _accepts(self, log_ratio: Any) -> bool:
        return bool(np.log(self.rng.random()) < log_ratio)

    def draw_coefficients(self) -> None:
        """Propose from the normal approximation (Gamerman, 1997)."""

        def log_chance(theta: Floats, mean: Floats, root: Floats) -> float:
            return np.log(root.diagonal()).sum() - np.sum(((theta - mean) @ root) ** 2) / 2

        design, old = self._design(), self._theta
        before, *there = self._expansion(design, old)
        noise = self.rng.normal(size=len(old))
        new = there[0] + solve_triangular(there[1], noise, lower=True, trans="T")
        after, *back = self._expansion(design, new)
        if self._accepts(after - before + log_chance(old, *back) - log_chance(new, *there)):
            self._set(new)

    def swap_arms(self) -> None:
        eta = self.shared @ self.main + self.coef @ _columns(self.terms, self.z).T
        fit = np.array([np.bincount(self.arm, own, len(self.group)) for own in self._fit(eta)])
        group: Ints = self.group.copy()
        for a, b in self.rng.integers(len(group), size=(4 * _TRIES, 2)):
            g, h = group[a], group[b]
            if self._accepts(fit[h, a] + fit[g, b] - fit[g, a] - fit[h, b]):
                group[a], group[b] = h, g
        self.group = group

    def move_terms(self) -> None:
        """A straight line that moves leaves the groups' mean slope in the main effect."""
        by_row = self.coef[self.group[self.arm]]
        eta = self.shared @ self.main + (by_row * _columns(self.terms, self.z)).sum(axis=1)
        fit = self._fit(eta).sum()
        for k in np.repeat(np.arange(len(self.terms)), _TRIES):
            old = self.terms[k]
            new, others = (
                old.proposed(self.z.shape[1], self.rng),
                self.terms[:k] + self.terms[k + 1 :],
            )
            if any(set(new.covariates) == set(other.covariates) for other in others):
                continue
            left = self.coef[:, 1 + k].mean() * (old.curve is None)
            moved = eta + (by_row[:, 1 + k] - left) * (new(self.z) - old(self.z))
            if self._accepts((found := self._fit(moved).sum()) - fit):
                self.terms, eta, fit = [*others[:k], new, *others[k:]], moved, found
                self.main = self.main.copy()
                self.main[1 + old.covariates[0]] += left
                self.main[1 + new.covariates[0]] -= left

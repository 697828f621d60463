"""Simulated worlds away from the paper's scenarios.

In every world ``y = main(z) + (1, z) @ effects[arm] + noise``. The effects are drawn afresh for
each seed, so a world is a family of problems and not one problem.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fusionitr.inputs.arrays import Floats, Ints


def linear(z: Floats) -> Floats:
    return 1 + 2 * z[:, 0] + z[:, 1] + 0.5 * z[:, 2]


def curved(z: Floats) -> Floats:
    wave = 2 * np.sin(1.8 * z[:, 0]) + 1.5 * z[:, 1] ** 2
    return wave + z[:, 2] * z[:, 3] + 2 * (z[:, 4] > 0.3)


def dense(z: Floats) -> Floats:
    return linear(z) + z @ np.cos(np.arange(z.shape[1])) / 4


@dataclass(frozen=True)
class Sample:
    """One trial, and new patients with their true effects under every arm."""

    X: Floats
    y: Floats
    treatment: Ints
    propensity: Floats | None
    groups: list[list[int]]
    new_X: Floats
    new_effects: Floats

    def regret(self, arms: Ints) -> float:
        """The mean outcome lost by giving ``arms`` to the new patients."""
        given = self.new_effects[np.arange(len(arms)), np.asarray(arms, dtype=int)]
        return float(np.mean(self.new_effects.max(axis=1) - given))


@dataclass(frozen=True)
class World:
    """The recipe of a world. Covariates have variance 1, and so has the normal noise."""

    sizes: tuple[int, ...] = (5, 5, 5, 5)  # arms in each group
    n: int = 600
    covariates: int = 10
    modifiers: int = 3
    effect: float = 0.8  # standard deviation of a group's coefficients
    spread: float = 0.0  # standard deviation of an arm's coefficients about its group's
    density: float = 1.0  # share of the groups' coefficients that are not zero
    correlation: float = 0.0  # between neighbouring covariates, which are then normal
    confounding: float = 0.0  # standard deviation of the assignment's log-odds slopes
    known_propensity: bool = True
    noise: str = "normal"  # or "heavy", or "binary"
    rarity: float = 1.0  # the log odds against a binary outcome
    main: Callable[[Floats], Floats] = linear

    def sample(self, seed: int, new_patients: int = 4000) -> Sample:
        rng = np.random.default_rng(seed)
        group = rng.permutation(np.repeat(np.arange(len(self.sizes)), self.sizes))
        effects = self._effects(group, rng)
        z, new = self._patients(self.n, rng), self._patients(new_patients, rng)
        slopes = rng.normal(0, self.confounding, (3, len(group)))
        table = softmax(np.log(rng.uniform(1, 3, len(group))) + z[:, :3] @ slopes, axis=1)
        arm = (table.cumsum(axis=1)[:, :-1] < rng.random((self.n, 1))).sum(axis=1)
        rows = np.arange(self.n)
        y = self._outcome(self._means(z, effects)[rows, arm], z, arm, rng)
        seen = np.isin(np.arange(len(group)), arm)
        groups = [np.flatnonzero(seen & (group == g)).tolist() for g in range(len(self.sizes))]
        propensity = table[rows, arm] if self.known_propensity else None
        return Sample(
            z, y, arm, propensity, sorted(filter(None, groups)), new, self._means(new, effects)
        )

    def _effects(self, group: Ints, rng: np.random.Generator) -> Floats:
        shape = (len(self.sizes), 1 + self.modifiers)
        centres = rng.normal(0, self.effect, shape) * (rng.random(shape) < self.density)
        effects = np.zeros((len(group), 1 + self.covariates))
        columns = [0, *(1 + rng.choice(min(self.covariates, 30), self.modifiers, replace=False))]
        effects[:, columns] = centres[group] + rng.normal(0, self.spread, (len(group), shape[1]))
        return effects

    def _patients(self, n: int, rng: np.random.Generator) -> Floats:
        if not self.correlation:
            return rng.uniform(-np.sqrt(3), np.sqrt(3), (n, self.covariates))
        lags = np.abs(np.subtract.outer(*[np.arange(self.covariates)] * 2))
        return rng.normal(size=(n, self.covariates)) @ np.linalg.cholesky(self.correlation**lags).T

    def _means(self, z: Floats, effects: Floats) -> Floats:
        means = self.main(z)[:, None] + effects[:, 0] + z @ effects[:, 1:].T
        return 1 / (1 + np.exp(self.rarity - means / 2)) if self.noise == "binary" else means

    def _outcome(self, mean: Floats, z: Floats, arm: Ints, rng: np.random.Generator) -> Floats:
        if self.noise == "binary":
            return (rng.random(self.n) < mean).astype(float)
        if self.noise == "heavy":
            by_arm = rng.uniform(0.5, 1.5, sum(self.sizes))[arm]
            return mean + by_arm * np.exp(0.3 * z[:, 0]) * rng.standard_t(3, self.n)
        return mean + rng.normal(size=self.n)


WORLDS = {
    "no two arms alike": World(sizes=(1,) * 20, effect=0.5),
    "no two alike, every covariate a modifier": World(sizes=(1,) * 12, modifiers=10, effect=0.2),
    "nearly alike within groups": World(spread=0.2),
    "a few scattered effects": World(sizes=(1,) * 20, modifiers=6, effect=1.0, density=0.12),
    "weak effects": World(effect=0.15),
    "curved main effect": World(main=curved),
    "heavy-tailed, unequal noise": World(noise="heavy"),
    "binary outcome": World(n=2000, effect=1.0, noise="binary"),
    "60 arms": World(sizes=(10,) * 6, n=1200),
    "100 correlated covariates": World(covariates=100, correlation=0.7, main=dense),
    "confounded assignment": World(n=800, confounding=0.6),
    "confounded, curved, propensity unknown": World(
        n=800, confounding=0.6, main=curved, known_propensity=False
    ),
    "groups of very different sizes": World(sizes=(14, 4, 1, 1)),
}

NO_EFFECT = {
    "normal noise": World(sizes=(20,), effect=0.0),
    "200 rows": World(sizes=(10,), n=200, effect=0.0),
    "heavy-tailed, unequal noise": World(sizes=(20,), effect=0.0, noise="heavy"),
    "confounded and curved": World(sizes=(20,), effect=0.0, confounding=0.6, main=curved),
    "a rare event": World(n=2000, sizes=(20,), effect=0.0, noise="binary", rarity=4.0),
}

"""Simulated populations, in which the true value of every rule is known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import Encoder
from fusionitr.inputs.folds import as_generator
from fusionitr.inputs.limits import check_entries, check_size


def uniform_covariates(rng: np.random.Generator, n: int, p: int) -> Floats:
    """Independent and uniform on [-1, 1]."""
    return rng.uniform(-1, 1, (n, p))


def linear_main_effect(Z: Floats) -> Floats:
    """1 + 2 Z1 + Z2 + 0.5 Z3, as in Ma, Zeng and Liu (2022)."""
    return 1 + Z[:, :3] @ np.array([2.0, 1.0, 0.5])[: Z.shape[1]]


def normal_noise(rng: np.random.Generator, Z: Floats, arm: Ints) -> Floats:
    """Standard normal, whatever the covariates and the arm."""
    return rng.standard_normal(len(Z))


@dataclass(frozen=True)
class Score:
    """How a rule does on new patients, computed from their true means.

    ``regret`` is the oracle's value less the rule's, and ``misclassification`` the share of
    patients who are not given one of their best arms.
    """

    value: float
    regret: float
    misclassification: float


@dataclass(frozen=True, eq=False, repr=False)
class World:
    """A population with ``y = main_effect(Z) + (1, Z) @ coef[arm] + noise``.

    The arms are labelled 1 to M and the covariates ``Z1`` to ``Zp``.

    Attributes
    ----------
    coef : (M, 1 + p) array
        Each arm's intercept and slopes. Arms with equal rows form a group.
    odds : (M,) array or function, optional
        Relative chances of the arms, or a function from the (n, p) covariates to an (n, M) table
        of them, which confounds the assignment. Equal by default.
    main_effect, covariates, noise : functions
        With the signatures of their defaults.

    Examples
    --------
    >>> world = World(np.array([[0.0, 1.0], [0.0, 1.0], [0.0, -1.0]]))
    >>> world.groups, world.modifiers
    ([[1, 2], [3]], ['Z1'])
    >>> round(world.score(lambda X: np.where(X["Z1"] > 0, 2, 3), n=100_000).value, 1)
    1.5
    """

    coef: Floats
    odds: Floats | Callable[[Floats], Floats] | None = None
    main_effect: Callable[[Floats], Floats] = linear_main_effect
    covariates: Callable[[np.random.Generator, int, int], Floats] = uniform_covariates
    noise: Callable[[np.random.Generator, Floats, Ints], Floats] = normal_noise

    def __repr__(self) -> str:
        return f"World({len(self.coef)} arms in {len(self.groups)} groups, {self.modifiers})"

    @property
    def treatments(self) -> list[int]:
        return list(range(1, len(self.coef) + 1))

    @property
    def names(self) -> list[str]:
        return [f"Z{k}" for k in range(1, self.coef.shape[1])]

    @property
    def groups(self) -> list[list[int]]:
        """The arms with equal effects, each group sorted and the groups by their first arm."""
        groups: dict[tuple[float, ...], list[int]] = {}
        for label, row in zip(self.treatments, self.coef, strict=True):
            groups.setdefault(tuple(row), []).append(label)
        return list(groups.values())

    @property
    def modifiers(self) -> list[str]:
        """The covariates whose slope differs between arms."""
        spreads = np.ptp(self.coef[:, 1:], axis=0)
        return [name for name, spread in zip(self.names, spreads, strict=True) if spread > 0]

    def means(self, X: Any) -> Floats:
        """The (n, M) expected outcomes of these patients under each arm."""
        Z = self._matrix(X)
        check_entries(len(Z) * len(self.coef), "The table of means")
        return self.main_effect(Z)[:, None] + self.coef[:, 0] + Z @ self.coef[:, 1:].T

    def propensities(self, X: Any) -> Floats:
        """The (n, M) probabilities with which these patients receive each arm."""
        Z = self._matrix(X)
        odds = self.odds(Z) if callable(self.odds) else self.odds
        odds = np.ones(len(self.coef)) if odds is None else np.asarray(odds)
        return np.broadcast_to(odds / odds.sum(axis=-1, keepdims=True), (len(Z), len(self.coef)))

    def sample(self, n: int, random_state: Any = None) -> "Sample":
        """Draw ``n`` independent patients, their arms and their outcomes."""
        rng = as_generator(random_state)
        Z = self._draw(rng, n)
        table = self.propensities(Z)
        if callable(self.odds):
            arm = (table.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
        else:
            arm = rng.choice(len(self.coef), n, p=table[0])
        effect = self.coef[arm, 0] + np.einsum("ik,ik->i", Z, self.coef[arm, 1:])
        y = self.main_effect(Z) + effect + self.noise(rng, Z, arm)
        X = pd.DataFrame(Z, columns=self.names)
        return Sample(X, y, arm + 1, table[np.arange(n), arm], self)

    def score(self, rule: Any, n: int = 10_000, random_state: Any = 2**40) -> Score:
        """Score a fitted model, or a function from a table to labels, on ``n`` new patients.

        The default seed gives every rule the same patients, and is unlike any used for training.
        """
        X = pd.DataFrame(self._draw(as_generator(random_state), n), columns=self.names)
        arm = pd.Index(self.treatments).get_indexer(np.asarray(getattr(rule, "predict", rule)(X)))
        if len(arm) != n or (arm < 0).any():
            raise InputError(f"The rule must give each row an arm from 1 to {len(self.coef)}.")
        means = self.means(X)
        received = means[np.arange(n), arm]
        regret = means.max(axis=1) - received
        return Score(float(received.mean()), float(regret.mean()), float((regret > 1e-9).mean()))

    def best(self, X: Any) -> Ints:
        """The oracle rule: a best arm for each patient."""
        return np.asarray(self.means(X).argmax(axis=1) + 1)

    def _draw(self, rng: np.random.Generator, n: int) -> Floats:
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"n must be a whole number of patients, at least 1, but is {n!r}.")
        check_size(rows=n, columns=len(self.names))
        return self.covariates(rng, n, len(self.names))

    def _matrix(self, X: Any) -> Floats:
        return Encoder(self.names, {}).transform(X)


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Patients drawn from a :class:`World`. ``propensity`` is that of the arm received."""

    X: pd.DataFrame
    y: Floats
    treatment: Ints
    propensity: Floats
    world: World

    def __repr__(self) -> str:
        return f"Sample({len(self.y):,} patients from {self.world!r})"

    @property
    def groups(self) -> list[list[int]]:
        return self.world.groups

    @property
    def modifiers(self) -> list[str]:
        return self.world.modifiers

    @property
    def means(self) -> Floats:
        """The (n, M) expected outcomes of these patients under each arm."""
        return self.world.means(self.X)

    @property
    def propensity_table(self) -> pd.DataFrame:
        """The probability of every arm, for each of these patients."""
        return pd.DataFrame(self.world.propensities(self.X), columns=self.world.treatments)

    def to_frame(self) -> pd.DataFrame:
        """One table of the covariates, ``treatment``, ``propensity`` and ``y``."""
        return self.X.assign(treatment=self.treatment, propensity=self.propensity, y=self.y)

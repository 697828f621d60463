"""Simulated populations, in which the true value of every rule is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.datasets.outcomes import Outcome
from fusionitr.datasets.parts import Subjects, Term
from fusionitr.datasets.scores import Score, advice_of
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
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


@dataclass(frozen=True, eq=False, repr=False)
class World:
    """A population with ``y = main_effect(Z) + (1, Z) @ coef[arm] + noise``.

    The arms are labelled 1 to M and the covariates ``Z1`` to ``Zp``. All but the noise is the
    linear predictor, to which ``terms`` and ``subjects`` add.

    Attributes
    ----------
    coef : (M, 1 + p) array
        Each arm's intercept and slopes.
    odds : (M,) array or function, optional
        Relative chances of the arms, or a function from the (n, p) covariates to an (n, M) table
        of them, which confounds the assignment. Equal by default.
    main_effect, covariates, noise : functions
        With the signatures of their defaults. The noise must have mean 0.
    terms : sequence of Term
        Curved effects and products.
    outcome : Binary, Counts or Survival, optional
        Draws the outcome from the linear predictor, in place of ``noise``. Means, values and
        regrets are then a probability, a rate or a mean survival.
    subjects : Subjects, optional
    missing : float
        The chance that each covariate of a sampled row is not recorded. Rules are scored on
        complete rows.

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
    terms: Sequence[Term] = ()
    outcome: Outcome | None = None
    subjects: Subjects | None = None
    missing: float = 0.0

    def __post_init__(self) -> None:
        if np.ndim(self.coef) != 2:
            raise InputError("coef must have a row for each arm: its intercept, then its slopes.")
        for term in self.terms:
            if np.shape(term.coef) != (len(self.coef),) or set(term.covariates) - set(self.names):
                raise InputError(
                    f"A term needs one coefficient for each of the {len(self.coef)} arms, and "
                    f"covariates among Z1 to Z{len(self.names)}."
                )
        if not 0 <= self.missing < 1:
            raise InputError(f"missing must be a chance below 1, but is {self.missing!r}.")
        subjects = self.subjects
        if subjects and subjects.same_arm and callable(self.odds) and not subjects.same_covariates:
            raise InputError("Rows that share an arm chosen by covariates must share those too.")

    def __repr__(self) -> str:
        return f"World({len(self.coef)} arms in {len(self.groups)} groups, {self.modifiers})"

    @property
    def treatments(self) -> list[int]:
        return list(range(1, len(self.coef) + 1))

    @property
    def names(self) -> list[str]:
        return [f"Z{k}" for k in range(1, self.coef.shape[1])]

    @property
    def effect_coef(self) -> Floats:
        """Each arm's coefficients on the columns of :meth:`features`."""
        return np.column_stack([self.coef, *(term.coef for term in self.terms)])

    @property
    def groups(self) -> list[list[int]]:
        """The arms with equal effects, each group sorted and the groups by their first arm."""
        arms = np.arange(len(self.coef))
        at_zero = self._mean(np.zeros(len(arms)), arms)  # an outcome may depend on the arm itself
        groups: dict[tuple[float, ...], list[int]] = {}
        for label, row, mean in zip(self.treatments, self.effect_coef, at_zero, strict=True):
            groups.setdefault((*row, mean), []).append(label)
        return list(groups.values())

    @property
    def modifiers(self) -> list[str]:
        """The covariates whose effect on the linear predictor differs between arms."""
        curved = {name for term in self.terms if np.ptp(term.coef) for name in term.covariates}
        spreads = zip(self.names, np.ptp(self.coef[:, 1:], axis=0), strict=True)
        return [name for name, spread in spreads if spread > 0 or name in curved]

    def features(self, X: Any) -> Floats:
        """The columns in which effects are linear: ones, the covariates, and one for each term."""
        return self._features(self._matrix(X))

    def means(self, X: Any) -> Floats:
        """The (n, M) expected outcomes of these patients under each arm."""
        Z = self._matrix(X)
        check_entries(len(Z) * len(self.coef), "The table of means")
        eta = self.main_effect(Z)[:, None] + self._features(Z) @ self.effect_coef.T
        return self._mean(eta, np.arange(len(self.coef)))

    def propensities(self, X: Any) -> Floats:
        """The (n, M) probabilities with which these patients receive each arm."""
        Z = self._matrix(X)
        odds = self.odds(Z) if callable(self.odds) else self.odds
        odds = np.ones(len(self.coef)) if odds is None else np.asarray(odds)
        return np.broadcast_to(odds / odds.sum(axis=-1, keepdims=True), (len(Z), len(self.coef)))

    def patients(self, n: int, random_state: Any = None) -> pd.DataFrame:
        """Draw the covariates of ``n`` independent patients."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"n must be a whole number of patients, at least 1, but is {n!r}.")
        check_size(rows=n, columns=len(self.names))
        Z = self.covariates(as_generator(random_state), n, len(self.names))
        return pd.DataFrame(Z, columns=self.names)

    def sample(self, n: int, random_state: Any = None) -> "Sample":
        """Draw ``n`` patients, their arms and their outcomes."""
        rng = as_generator(random_state)
        return self.treat(self.patients(n, rng), rng)

    def treat(self, X: Any, random_state: Any = None) -> "Sample":
        """Draw arms and outcomes for these patients. A subject's rows are consecutive."""
        rng, Z = as_generator(random_state), self._matrix(X)
        rows, subjects = np.arange(len(Z)), self.subjects or Subjects(rows=1)
        subject, first = rows // subjects.rows, rows - rows % subjects.rows
        if subjects.same_covariates:
            Z = Z[first]
        table = self.propensities(Z)
        if callable(self.odds):
            arm = (table.cumsum(axis=1)[:, :-1] < rng.random((len(Z), 1))).sum(axis=1)
        else:
            arm = rng.choice(len(self.coef), len(Z), p=table[0])
        if subjects.same_arm:
            arm = arm[first]
        eta = self.main_effect(Z) + np.einsum("ik,ik->i", self._features(Z), self.effect_coef[arm])
        columns: dict[str, Any] = {"treatment": arm + 1, "propensity": table[rows, arm]}
        if self.subjects:
            eta += rng.normal(0, subjects.sd, subject[-1] + 1)[subject]
            columns["subject"] = subject
        if self.outcome:
            columns |= self.outcome.draw(rng, eta, arm)
        else:
            columns["y"] = eta + self.noise(rng, Z, arm)
        seen = complete = pd.DataFrame(Z, columns=self.names)
        if self.missing:
            seen = complete.mask(rng.random(Z.shape) < self.missing)
        return Sample(X=seen, world=self, complete=complete if self.missing else None, **columns)

    def score(self, rule: Any, n: int = 10_000, random_state: Any = 2**40) -> Score:
        """Score a fitted model, or a function from a table to labels, on ``n`` new patients.

        The default seed gives every rule the same patients, and is unlike any used for training.
        """
        X = self.patients(n, random_state)
        arm = pd.Index(self.treatments).get_indexer(advice_of(rule, X))
        if len(arm) != n or (arm < 0).any():
            raise InputError(f"The rule must give each row an arm from 1 to {len(self.coef)}.")
        return Score.of(self.means(X), arm)

    def best(self, X: Any) -> Ints:
        """The oracle rule: a best arm for each patient."""
        return np.asarray(self.means(X).argmax(axis=1) + 1)

    def _features(self, Z: Floats) -> Floats:
        column = dict(zip(self.names, Z.T, strict=True))
        curves = [term.function(*map(column.get, term.covariates)) for term in self.terms]
        return np.column_stack([np.ones(len(Z)), Z, *curves])

    def _mean(self, eta: Floats, arm: Ints) -> Floats:
        """The outcome's mean, averaged over subjects' effects by Gauss-Hermite quadrature."""
        if self.outcome is None:
            return eta
        nodes, weights = np.polynomial.hermite_e.hermegauss(20 if self.subjects else 1)
        shifts = nodes * (self.subjects.sd if self.subjects else 0.0)
        parts = zip(shifts, weights / weights.sum(), strict=True)
        return np.asarray(sum(w * self.outcome.mean(eta + shift, arm) for shift, w in parts))

    def _matrix(self, X: Any) -> Floats:
        return Encoder(self.names, {}).transform(X)


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Patients drawn from a :class:`World`. ``model.fit(**sample.arguments)`` fits to them.

    ``propensity`` is that of the arm received, or None if it is withheld. ``subject``, ``event``
    and ``exposure`` are None unless the world has them. Where ``X`` has gaps, ``complete`` is the
    table without them.
    """

    X: pd.DataFrame
    y: Floats
    treatment: Ints
    propensity: Floats | None
    world: World
    subject: Ints | None = None
    event: Bools | None = None
    exposure: Floats | None = None
    complete: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"Sample({len(self.y):,} patients from {self.world!r})"

    @property
    def arguments(self) -> dict[str, Any]:
        """What a trial would record, as the keyword arguments of ``fit``."""
        names = ("X", "treatment", "propensity", "subject", "exposure", "event", "y")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def groups(self) -> list[list[int]]:
        return self.world.groups

    @property
    def modifiers(self) -> list[str]:
        return self.world.modifiers

    @property
    def means(self) -> Floats:
        """The (n, M) expected outcomes of these patients under each arm."""
        return self.world.means(self._covariates)

    @property
    def propensity_table(self) -> pd.DataFrame:
        """The probability of every arm, for each of these patients."""
        table = self.world.propensities(self._covariates)
        return pd.DataFrame(table, columns=self.world.treatments)

    def to_frame(self) -> pd.DataFrame:
        """One table of the covariates and the other :attr:`arguments`, under their names."""
        columns = self.arguments
        return columns.pop("X").assign(**columns)

    @property
    def _covariates(self) -> pd.DataFrame:
        return self.X if self.complete is None else self.complete

"""Simulated worlds away from the paper's scenarios.

A recipe draws a :class:`fusionitr.datasets.World` afresh for each seed, so it is a family of
problems and not one problem. ``recipe.draw(seed)`` gives a trial of the recipe's own size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import softmax

from fusionitr.datasets import Binary, Counts, Sample, Subjects, Survival, Term, World
from fusionitr.datasets.worlds import linear_main_effect as linear
from fusionitr.datasets.worlds import normal_noise
from fusionitr.inputs.arrays import Floats, Ints

ROOT_3 = np.sqrt(3)
SKIPPED_ROWS = 4000  # drawn after a trial's rows and not used; each seed's data depend on it


def curved(z: Floats) -> Floats:
    wave = 2 * np.sin(1.8 * z[:, 0]) + 1.5 * z[:, 1] ** 2
    return wave + z[:, 2] * z[:, 3] + 2 * (z[:, 4] > 0.3)


def dense(z: Floats) -> Floats:
    return linear(z) + z @ np.cos(np.arange(z.shape[1])) / 4


def mild(z: Floats) -> Floats:
    return linear(z) / 2


# How many covariates each curve takes, and the curve: its mean is about 0 and its variance 1.
CURVES: dict[str, tuple[int, Callable[..., Floats]]] = {
    "step": (1, lambda z: np.sign(z - 0.3) + 0.17),
    "U": (1, lambda z: (z**2 - 1) / np.sqrt(0.8)),
    "window": (1, lambda z: np.sign(ROOT_3 / 2 - np.abs(z - 0.3))),
    "product": (2, np.multiply),
}
JUMPS = {"step": [0.3], "window": [0.3 - ROOT_3 / 2, 0.3 + ROOT_3 / 2]}


@dataclass(frozen=True)
class Family:
    """Trials of ``n`` rows unless another size is asked for."""

    n: int = 600

    def sample(self, n: int, random_state: int) -> Sample:
        raise NotImplementedError

    def draw(self, seed: int) -> Sample:
        return self.sample(self.n, seed)


@dataclass(frozen=True, kw_only=True)
class Recipe(Family):
    """Groups of arms with random effects. Covariates have variance 1, as has the normal noise.

    For a binary, count or censored outcome the linear predictor is halved, less ``rarity``.
    """

    sizes: tuple[int, ...] = (5, 5, 5, 5)  # arms in each group
    covariates: int = 10
    modifiers: int = 3
    effect: float = 0.8  # standard deviation of a group's coefficients
    spread: float = 0.0  # standard deviation of an arm's coefficients about its group's
    density: float = 1.0  # share of the groups' coefficients that are not zero
    curve: str | None = None  # modifiers act through this one of CURVES, and not linearly
    correlation: float = 0.0  # between neighbouring covariates, which are then normal
    confounding: float = 0.0  # standard deviation of the assignment's log-odds slopes
    known_propensity: bool = True
    noise: str = "normal"  # or "heavy", "binary", "counts" or "survival"
    rarity: float = 1.0
    crossing: bool = False  # the groups' hazards fall or rise with time, and are not proportional
    main: Callable[[Floats], Floats] = linear
    subjects: Subjects | None = None
    missing: float = 0.0

    def sample(self, n: int, random_state: int) -> Sample:
        rng = np.random.default_rng(random_state)
        group = rng.permutation(np.repeat(np.arange(len(self.sizes)), self.sizes))
        coef, terms = self._effects(group, rng)
        z = self._patients(rng, n + SKIPPED_ROWS, self.covariates)[:n]
        slopes = rng.normal(0, self.confounding, (3, len(group)))
        world = World(
            coef,
            odds=partial(_odds, np.log(rng.uniform(1, 3, len(group))), slopes),
            main_effect=self._main_effect,
            covariates=self._patients,
            noise=self._heavy_noise if self.noise == "heavy" else normal_noise,
            terms=terms,
            outcome=self._outcome(group, rng),
            subjects=self.subjects,
            missing=self.missing,
        )
        data = world.treat(z, rng)
        return data if self.known_propensity else replace(data, propensity=None)

    @property
    def _has_link(self) -> bool:
        return self.noise not in ("normal", "heavy")

    def _effects(self, group: Ints, rng: np.random.Generator) -> tuple[Floats, list[Term]]:
        shape = (len(self.sizes), 1 + self.modifiers)
        centres = rng.normal(0, self.effect, shape) * (rng.random(shape) < self.density)
        columns = 1 + rng.choice(min(self.covariates, 30), self.modifiers, replace=False)
        effects = centres[group] + rng.normal(0, self.spread, (len(group), shape[1]))
        effects /= 2 if self._has_link else 1
        coef = np.zeros((len(group), 1 + self.covariates))
        coef[:, 0] = effects[:, 0]
        if self.curve is None:
            coef[:, columns] = effects[:, 1:]
            return coef, []
        takes, curve = CURVES[self.curve]
        names = combinations([f"Z{column}" for column in columns], takes)
        return coef, [Term(curve, *pair) for pair in zip(names, effects[:, 1:].T, strict=False)]

    def _patients(self, rng: np.random.Generator, n: int, p: int) -> Floats:
        if not self.correlation:
            return rng.uniform(-ROOT_3, ROOT_3, (n, p))
        lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
        return rng.normal(size=(n, p)) @ np.linalg.cholesky(self.correlation**lags).T

    def _main_effect(self, z: Floats) -> Floats:
        return self.main(z) / 2 - self.rarity if self._has_link else self.main(z)

    def _heavy_noise(self, rng: np.random.Generator, z: Floats, arm: Ints) -> Floats:
        by_arm = rng.uniform(0.5, 1.5, sum(self.sizes))[arm]
        return by_arm * np.exp(0.3 * z[:, 0]) * rng.standard_t(3, len(z))

    def _outcome(self, group: Ints, rng: np.random.Generator) -> Binary | Counts | Survival | None:
        if self.noise != "survival":
            return {"binary": Binary(), "counts": Counts(dispersion=0.5)}.get(self.noise)
        shape = np.geomspace(0.6, 2.0, len(self.sizes))[group] if self.crossing else 1.3
        return Survival(2.0, shape, dropout=rng.uniform(0.05, 0.6, len(group)), follow_up=2.5)


def _odds(intercepts: Floats, slopes: Floats, z: Floats) -> Floats:
    return softmax(intercepts + z[:, :3] @ slopes, axis=1)


@dataclass(frozen=True, kw_only=True)
class Screen(Family):
    """Weak effects of every covariate, binary or numeric, on arms that are correlated.

    An arm's coefficients mix a few factors that all arms share with a part of its own.
    """

    arms: int = 30
    binary: int = 40  # covariates, present in 5% to 40% of rows
    numeric: int = 10
    factors: int = 4
    correlation: float = 0.7  # the share of the coefficients' variance that the factors explain
    effect: float = 0.7  # standard deviation of an arm's effect over patients

    def sample(self, n: int, random_state: int) -> Sample:
        rng, p = np.random.default_rng(random_state), self.binary + self.numeric
        loadings = rng.normal(size=(self.arms, self.factors)) / np.sqrt(self.factors)
        shared = np.sqrt(self.correlation) * loadings @ rng.normal(size=(self.factors, 1 + p))
        own = np.sqrt(1 - self.correlation) * rng.normal(size=shared.shape)
        deviation = np.append(np.sqrt(self._shares * (1 - self._shares)), np.ones(self.numeric))
        slopes = (shared + own)[:, 1:] * self.effect / np.sqrt(p) / deviation
        levels = 0.3 * (shared + own)[:, 0] - slopes[:, : self.binary] @ self._shares
        world = World(np.column_stack([levels, slopes]), None, dense, self._patients)
        return world.sample(n, rng)

    @property
    def _shares(self) -> Floats:
        return np.geomspace(0.4, 0.05, self.binary)

    def _patients(self, rng: np.random.Generator, n: int, p: int) -> Floats:
        marks = rng.random((n, self.binary)) < self._shares
        return np.column_stack([marks, rng.normal(size=(n, self.numeric))])


@dataclass(frozen=True, kw_only=True)
class Panel(Family):
    """Every subject meets every arm, and the arms of a group share most of a subject's noise.

    The covariates are marks, present in 1% to 30% of subjects. Each group answers strongly to two,
    and its effect on their carriers varies from half to one and a half times the mean.
    """

    sizes: tuple[int, ...] = (4, 3, 3, 2, 2, 1, 1)
    marks: int = 60
    effect: float = 1.0  # root mean square of a mark's effect, which has exponential tails

    def sample(self, n: int, random_state: int) -> Sample:
        rng, groups = np.random.default_rng(random_state), len(self.sizes)
        group = rng.permutation(np.repeat(np.arange(groups), self.sizes))
        centres = np.zeros((groups, 1 + self.marks))
        for centre in centres:
            centre[1 + rng.choice(self.marks, 2)] = rng.exponential(self.effect / np.sqrt(2), 2)
        world = World(centres[group], None, _flat, self._patients)
        X = world.patients(n // len(group), rng)
        answer = world.means(X) * rng.uniform(0.5, 1.5, (len(X), groups))[:, group]
        shared = rng.normal(0, 0.5, (len(X), 1)) + rng.normal(0, 0.7, (len(X), groups))[:, group]
        y = answer + shared + rng.normal(0, 0.5, answer.shape)
        subject, arm = np.indices(y.shape).reshape(2, -1)
        rows = X.iloc[subject].reset_index(drop=True)
        return Sample(rows, y.ravel(), arm + 1, None, world, subject)

    def _patients(self, rng: np.random.Generator, n: int, p: int) -> Floats:
        return 1.0 * (rng.random((n, p)) < np.geomspace(0.3, 0.01, p))


@dataclass(frozen=True, kw_only=True)
class Fixed(Family):
    """The same world for every seed."""

    world: World

    def sample(self, n: int, random_state: int) -> Sample:
        return self.world.sample(n, random_state)


def _levels(means: Floats | list[float], covariates: int = 4) -> Floats:
    return np.column_stack([means, np.zeros((len(means), covariates))])


def _flat(z: Floats) -> Floats:
    return np.zeros(len(z))


def _skewed_world() -> World:
    """Lognormal. Arms 1 and 2 have the best mean, 1.87, and the worst median, 0.7."""
    median, sigma = np.repeat([0.7, 1.0, 1.2], 2), np.repeat([1.4, 0.5, 0.5], 2)
    mean = median * np.exp(sigma**2 / 2)

    def noise(rng: np.random.Generator, z: Floats, arm: Ints) -> Floats:
        return median[arm] * rng.lognormal(0, sigma[arm]) - mean[arm]

    return World(_levels(mean), main_effect=_flat, noise=noise)


WORLDS = {
    "no two arms alike": Recipe(sizes=(1,) * 20, effect=0.5),
    "no two alike, every covariate a modifier": Recipe(sizes=(1,) * 12, modifiers=10, effect=0.2),
    "nearly alike within groups": Recipe(spread=0.2),
    "a few scattered effects": Recipe(sizes=(1,) * 20, modifiers=6, effect=1.0, density=0.12),
    "weak effects": Recipe(effect=0.15),
    "curved main effect": Recipe(main=curved),
    "heavy-tailed, unequal noise": Recipe(noise="heavy"),
    "binary outcome": Recipe(n=2000, effect=1.0, noise="binary"),
    "60 arms": Recipe(sizes=(10,) * 6, n=1200),
    "100 correlated covariates": Recipe(covariates=100, correlation=0.7, main=dense),
    "confounded assignment": Recipe(n=800, confounding=0.6),
    "confounded, curved, propensity unknown": Recipe(
        n=800, confounding=0.6, main=curved, known_propensity=False
    ),
    "groups of very different sizes": Recipe(sizes=(14, 4, 1, 1)),
}

NO_EFFECT = {
    "normal noise": Recipe(sizes=(20,), effect=0.0),
    "200 rows": Recipe(sizes=(10,), n=200, effect=0.0),
    "heavy-tailed, unequal noise": Recipe(sizes=(20,), effect=0.0, noise="heavy"),
    "confounded and curved": Recipe(sizes=(20,), effect=0.0, confounding=0.6, main=curved),
    "a rare event": Recipe(n=2000, sizes=(20,), effect=0.0, noise="binary", rarity=4.0),
}

_TWELVE = Recipe(sizes=(4, 4, 4), n=1000)

OUTCOMES = {
    "common binary": replace(_TWELVE, n=1500, effect=1.2, noise="binary", rarity=0.5),
    "rare binary": replace(_TWELVE, n=5000, effect=1.0, noise="binary", rarity=3.6, main=mild),
    "overdispersed counts": replace(_TWELVE, effect=0.6, noise="counts", rarity=0.0, main=mild),
    "survival, uneven censoring": replace(_TWELVE, noise="survival", rarity=-0.3, main=mild),
    "survival, crossing hazards": replace(
        _TWELVE, noise="survival", rarity=-0.3, main=mild, crossing=True
    ),
}

CURVED = {f"{name} effect": replace(_TWELVE, modifiers=2, curve=name) for name in CURVES}

MISSING = {"15% missing": replace(_TWELVE, missing=0.15)}

CLUSTERED = {
    "centres of 20 patients": Recipe(effect=0.5, subjects=Subjects(20)),
    "five arms a subject": Recipe(n=1000, effect=0.5, subjects=Subjects(5, same_covariates=True)),
    "one arm a subject": replace(_TWELVE, subjects=Subjects(5, 1.0, True, same_arm=True)),
    "every arm a subject": Panel(n=4800),
}

DENSE = {
    "weak dense effects": Screen(n=900),
    "weak dense effects, 3,000 rows": Screen(n=3000),
}

TRAPS = {
    "skewed outcome": Fixed(n=1800, world=_skewed_world()),
    # Arm 1 is the placebo: the largest arm, and 0.3 standard deviations worse than the others.
    "placebo": Fixed(n=400, world=World(_levels([0] + [0.3] * 5), np.array([5] + [3] * 5), _flat)),
}

NO_EFFECT_BY_OUTCOME = {
    name: replace(recipe, sizes=(sum(recipe.sizes),), effect=0.0)
    for name, recipe in (OUTCOMES | MISSING | CLUSTERED).items()
    if isinstance(recipe, Recipe) and not recipe.crossing
}

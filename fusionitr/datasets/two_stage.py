"""Simulated trials with two decisions in a row, in which the value of every regime is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fusionitr.datasets.scores import Score
from fusionitr.datasets.worlds import World
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.folds import as_generator
from fusionitr.inputs.positions import positions

KINDS = ("immediate", "delayed", "responders")
STATE_SD = 0.5
_NODES = ndtri((np.arange(40) + 0.5) / 40)  # equally likely values of a standard normal


@dataclass(frozen=True, eq=False, repr=False)
class TwoStageWorld:
    """The first arm gives an outcome and moves a ``state``; the second gives another outcome.

    Attributes
    ----------
    first : World
        The first outcome, given the covariates Z.
    carry : (first arms, 1 + p) array
        The state is ``(1, Z) @ carry[first arm]``, plus normal noise with an SD of 0.5.
    second : World
        The second outcome. Its covariates are Z and, last, the state.
    response : float
        A patient whose state is above this gets no second arm, and only ``second``'s main effect.
    """

    first: World
    carry: Floats
    second: World
    response: float = np.inf

    def __repr__(self) -> str:
        return f"TwoStageWorld({self.first}, {self.second})"

    def sample(self, n: int, random_state: Any = None) -> "TwoStageSample":
        """Draw ``n`` patients, their arms and their outcomes."""
        rng = as_generator(random_state)
        one = self.first.sample(n, rng)
        history = self._history(one.X, one.treatment - 1, rng.standard_normal(n))
        two, again = self.second.treat(history.to_numpy(), rng), self._again(history)
        effect = self.second.means(history.to_numpy()) - self._second_means(history)
        rewards = [one.y, two.y - effect[np.arange(n), two.treatment - 1]]
        treatment = [one.treatment, np.where(again, two.treatment, np.array(None))]
        propensity = [np.asarray(one.propensity), two.propensity * np.where(again, 1, np.nan)]
        return TwoStageSample([one.X, history], rewards, treatment, propensity, self)

    def score(self, regime: Any, n: int = 10_000, random_state: Any = 2**40) -> Score:
        """Score a fitted regime, or a function ``(X, stage) -> arms``, on ``n`` new patients.

        The regret is what the first arm loses if the best second arm follows, plus what the
        second arm loses. A patient is misclassified if either arm is not a best one.
        """
        rng, rows = as_generator(random_state), np.arange(n)
        advise = getattr(regime, "predict", regime)
        X = self.first.patients(n, rng)
        one = positions(np.asarray(advise(X, 0)).tolist(), self.first.treatments, "The regime")
        history = self._history(X, one, rng.standard_normal(n))
        advice = np.asarray(advise(history, 1)).tolist()
        two = positions(advice, self.second.treatments, "The regime")
        ahead, then = self.prospects(X), self._second_means(history)
        value = self.first.means(X)[rows, one] + then[rows, two]
        regret = ahead.max(axis=1) - ahead[rows, one] + then.max(axis=1) - then[rows, two]
        return Score(float(value.mean()), float(regret.mean()), float((regret > 1e-9).mean()))

    def prospects(self, X: pd.DataFrame) -> Floats:
        """The expected total under each first arm, if the best second arm follows."""

        def later(arm: int, noise: float) -> Floats:
            return self._second_means(self._history(X, np.full(len(X), arm), noise)).max(axis=1)

        _, arms, kind = np.unique(self.carry, axis=0, return_index=True, return_inverse=True)
        by_kind = np.mean([[later(arm, noise) for arm in arms] for noise in _NODES], axis=0)
        return self.first.means(X) + by_kind[kind.ravel()].T

    def best(self, X: pd.DataFrame, stage: int) -> Ints:
        """The oracle regime."""
        return (self._second_means(X) if stage else self.prospects(X)).argmax(axis=1) + 1

    def _history(self, X: pd.DataFrame, arm: Ints, noise: Floats | float) -> pd.DataFrame:
        centre = self.carry[arm, 0] + (X.to_numpy() * self.carry[arm, 1:]).sum(axis=1)
        return X.assign(state=centre + STATE_SD * noise)

    def _again(self, history: pd.DataFrame) -> np.ndarray:
        return history["state"].to_numpy() <= self.response

    def _second_means(self, history: pd.DataFrame) -> Floats:
        H = history.to_numpy()
        left_alone = self.second.main_effect(H)[:, None]
        return np.where(self._again(history)[:, None], self.second.means(H), left_alone)


@dataclass(frozen=True, eq=False, repr=False)
class TwoStageSample:
    """What :meth:`Regime.fit` takes: lists with an entry for each stage, and their ``world``.

    ``y`` is the final outcome, the sum of the stages' ``rewards``. A patient who was not
    randomised again has no second treatment.
    """

    X: list[pd.DataFrame]
    rewards: list[Floats]
    treatment: list[np.ndarray]
    propensity: list[Floats]
    world: TwoStageWorld

    @property
    def y(self) -> Floats:
        return self.rewards[0] + self.rewards[1]

    def __repr__(self) -> str:
        return f"TwoStageSample({len(self.y):,} patients of {self.world})"


def make_two_stage(
    kind: str = "delayed", n: int = 1000, arms: tuple[int, int] = (8, 12), random_state: Any = None
) -> TwoStageSample:
    """A sequentially randomised trial, with two groups of first arms and three of second arms.

    There are ten covariates. Arms are dealt to the groups in turn, and are equally likely.

    Parameters
    ----------
    kind
        "immediate": each stage's best arm is the one with the best outcome at that stage.
        "delayed": the odd first arms have the better outcome at first, but the others move the
        state to where the right second arm gains more; a random second arm gains nothing.
        "responders": as "immediate", but those with a high state are not randomised again.
    arms
        How many there are at each stage.

    Examples
    --------
    >>> data = make_two_stage("responders", 6, random_state=0)
    >>> data.treatment[1].tolist()
    [10, None, None, 10, 5, None]
    >>> data.world.score(data.world.best, n=100).regret
    0.0
    """
    if kind not in KINDS:
        raise InputError(f"There is no kind {kind!r}; choose from {', '.join(KINDS)}.")
    if len(arms) != 2 or arms[0] < 2 or arms[1] < 3:
        raise InputError(f"arms must be at least (2, 3), one for each group, but is {arms!r}.")
    first, carry, second = np.zeros((2, 11)), np.zeros((2, 11)), np.zeros((3, 12))
    second[:, 4], second[:, 11] = (0.5, 0.5, -1.0), (1, -1, 0)  # Z4 and the state
    if kind == "delayed":
        first[0, 0] = 0.4
        carry[1, :2] = 1.2, 1.5
    else:
        first[:, :3] = np.outer([1, -1], [0.1, 0.8, -0.6])
        carry[:, 3] = 1
    one, two = np.arange(arms[0]) % 2, np.arange(arms[1]) % 3
    response = 0.3 if kind == "responders" else np.inf
    world = TwoStageWorld(World(first[one]), carry[one], World(second[two]), response)
    return world.sample(n, random_state)

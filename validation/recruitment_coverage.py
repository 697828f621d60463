"""The planner, looked at after every patient: how often it errs, and what that safety costs."""

from collections.abc import Callable

import numpy as np

from fusionitr.allocation import TrialState, simulate_trial
from fusionitr.allocation.evidence import Evidence

Noise = Callable[[np.random.Generator, int], np.ndarray]

NOISES: dict[str, Noise] = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "t, 3 degrees": lambda rng, n: rng.standard_t(3, n) / 3**0.5,
    "exponential": lambda rng, n: rng.standard_exponential(n) - 1,
    "lognormal": lambda rng, n: (rng.lognormal(size=n) - np.e**0.5) / (np.e**2 - np.e) ** 0.5,
}
"""Each has mean 0 and variance 1."""

SHAPES = ((1, 2), (4, 2), (1, 10), (3, 4))


def tied_worlds(outcomes: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Means and standard deviations under which any claim of a best arm is wrong.

    Two arms tie for best. Any others lie far below, which leaves a wrong claim likeliest. The
    arms' standard deviations are equal or the first is 3; binary outcomes have a best rate of 0.5
    or 0.1.
    """
    arms = [np.broadcast_to(np.arange(shape[1]), shape) for shape in SHAPES]
    if outcomes == "binary":
        return [(np.where(j < 2, p, p / 10), np.ones(j.shape)) for j in arms for p in (0.5, 0.1)]
    return [(np.where(j < 2, 0, -3.0), np.where(j < 1, sd, 1.0)) for j in arms for sd in (1, 3)]


def watch(
    outcomes: str, means: np.ndarray, sd: np.ndarray, budget: int, runs: int, seed: int
) -> dict[str, np.ndarray]:
    """Recruit by the default policy, and ask the planner after every patient.

    Each result is (patients, runs). ``wrong``: some subpopulation is called settled on an arm that
    is not strictly best. ``right``: all are settled on their best arm. ``missed``: the interval of
    some leader against its runner-up misses the truth. With ``_once``, by the single-look rule.
    """
    state = TrialState(runs, means.shape[1], np.ones(len(means)), budget)
    values = np.array([0.0, 1.0] if outcomes == "binary" else [0.0, 1.0, 2.0])
    third = np.zeros(state.means.shape)  # the sums of the outcomes' cubes
    rows, looks = np.arange(len(means))[:, None], []

    def draw(rng: np.random.Generator, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        if outcomes == "binary":
            outcome = (rng.random(runs) < means[i, j]).astype(float)
        else:
            outcome = means[i, j] + sd[i, j] * NOISES[outcomes](rng, runs)
        state.observe(i, j, outcome)
        third[np.arange(runs), i, j] += outcome**3
        looks.append(look(False) | {f"{name}_once": x for name, x in look(True).items()})
        return outcome

    def look(single_look: bool) -> dict[str, np.ndarray]:
        n, mean, squares = state.observed, state.means, state.squares
        cubes = third - mean * (3 * squares + n * mean**2)
        evidence = Evidence.of(n, mean, squares, cubes, values, 0.95, single_look)
        settled, order = evidence.confidence(1, 0) > 0.95, evidence.ranking(1)
        truth = means[rows, order]
        is_best = truth[..., 0] > truth[..., 1:].max(axis=2)
        found = {
            "wrong": (settled & ~is_best).any(axis=1),
            "right": (settled & is_best).all(axis=1),
        }
        if not single_look:
            ends, gap = evidence.compare(order[..., :1], order[..., 1:2]), -np.diff(truth[..., :2])
            found["missed"] = ((gap < ends["lower"]) | (gap > ends["upper"])).any(axis=(1, 2))
        return found

    simulate_trial(means, sd**2, budget, runs=runs, random_state=seed, outcomes=draw)
    return {name: np.array([found[name] for found in looks]) for name in looks[0]}


def error_rates(
    outcomes: str, means: np.ndarray, sd: np.ndarray, budget: int, runs: int, seed: int
) -> dict[str, float]:
    """The share of trials with an error at any look, and at the last look alone."""
    seen = watch(outcomes, means, sd, budget, runs, seed)
    return {
        "wrongly settled": seen["wrong"].any(axis=0).mean(),
        "an interval missed": seen["missed"].any(axis=0).mean(),
        "single look, used once": seen["wrong_once"][-1].mean(),
        "single look, used throughout": seen["wrong_once"].any(axis=0).mean(),
    }


def patients_needed(shape: tuple[int, int], gap: float, runs: int, seed: int) -> dict[str, float]:
    """The patients for an 80% chance that every subpopulation is rightly settled.

    One arm leads the others by ``gap`` standard deviations of normal outcomes.
    """
    means = np.zeros(shape)
    means[:, 0] = gap
    seen = watch("normal", means, np.ones(shape), int(85 * means.size / gap**2), runs, seed)
    stopped = seen["right"].cumsum(axis=0) > 0
    return {
        "one look": 1 + np.flatnonzero(seen["right_once"].mean(axis=1) >= 0.8)[0],
        "every look": 1 + np.flatnonzero(stopped.mean(axis=1) >= 0.8)[0],
        "every look, median": np.median(1 + (~stopped).sum(axis=0)),
    }

"""The standard problems: seeded, random, and awkward in the ways that real data are."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fusionitr.checking.outcomes import with_outcome
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.losses import LeastSquares, Loss, loss_class
from fusionitr.penalties import AnyPenalty, Concave
from fusionitr.solvers.problem import Problem

TRAITS = {
    "unbalanced": "some arms have a hundred times the rows of others",
    "rank-deficient": "too few rows, a repeated column, or a column that is 0 in one arm",
    "correlated": "the covariates have correlation 0.5 to 0.99",
    "scaled": "each column, and the outcome, is multiplied by 1e-3 to 1e3",
    "shared": "there are unpenalised columns with one coefficient for all arms",
    "row weights": "the rows have unequal weights, some of them 0",
    "penalty weights": "the penalty's terms have weights from 0.01 to 100, and some have 0",
}
"""The difficulties. Each problem has each of them with probability 0.4."""

PenaltyMaker: TypeAlias = Callable[[list[str], np.random.Generator], AnyPenalty]


@dataclass(frozen=True, eq=False, repr=False)
class StandardProblem:
    """Minimise over the (M, d) matrix ``B``, and over ``theta``::

        loss(eta) + lam * penalty(B),  where eta[i] = shared[i] @ theta + X[i] @ B[arm[i]]

    By default the loss is ``sum_i w[i] * (y[i] - eta[i])**2 / (2 * n)``.

    Attributes
    ----------
    X : (n, d) array
    y : (n,) array
    arm : (n,) integers from 0 to ``n_arms - 1``
    shared : (n, s) array
        It has no columns unless the problem has the trait "shared".
    sample_weight : (n,) array
        The ``w`` above, which average 1.
    penalty : Penalty
        A fusion or a group lasso has its weights in ``penalty.weights``.
    lam : float
    loss : Loss
        The same data, ready for :func:`~fusionitr.solve`. Huber's has its ``delta``.
    offset, event : (n,) arrays or None
        For the Poisson loss and for Cox's.
    """

    seed: int
    traits: tuple[str, ...]
    X: Floats
    y: Floats
    arm: Ints
    shared: Floats
    sample_weight: Floats
    penalty: AnyPenalty
    lam: float
    loss: Loss
    offset: Floats | None = None
    event: Bools | None = None

    @property
    def n_arms(self) -> int:
        return self.loss.shape[0]

    def __repr__(self) -> str:
        n, d = self.X.shape
        return (
            f"StandardProblem(seed={self.seed}, rows={n}, arms={self.n_arms}, columns={d}, "
            f"lam={self.lam:.3g}, traits={self.traits})"
        )


def standard_problem(
    seed: int,
    penalty: AnyPenalty | PenaltyMaker,
    without: Collection[str] = (),
    *,
    loss: Any = "squared",
) -> StandardProblem:
    """The standard problem with this number: 2 to 40 arms and 1 to 8 columns, most of them small.

    Lambda is 0 in one problem of 20, far past the last merge in two, and otherwise spread over the
    range in which the penalty acts. No solver has a part in drawing a problem.

    Parameters
    ----------
    penalty : Penalty, or a function of the arms' labels and a random generator that returns one
        One that defines ``sizes`` and ``reweighted`` is given random weights.
    without : names from ``TRAITS``
        Difficulties to leave out.
    loss : "squared", "logistic", "poisson", "huber", "cox" or a subclass of Loss
        A subclass gets the outcomes of the built-in loss that it extends, or else continuous ones.

    Examples
    --------
    >>> from fusionitr.penalties import PairwiseFusion
    >>> problem = standard_problem(0, PairwiseFusion(), without=["shared"])
    >>> problem.shared.shape[1], problem.penalty.weights.shape == (problem.n_arms, problem.n_arms)
    (0, True)
    """
    without = [without] if isinstance(without, str) else without
    if unknown := [name for name in without if name not in TRAITS]:
        raise InputError(f"There are no traits {unknown}; the traits are {list(TRAITS)}.")
    kind = loss_class(loss)
    rng, penalty_rng, lam_rng, outcome_rng = np.random.default_rng(seed).spawn(4)
    traits = tuple(name for name in TRAITS if rng.random() < 0.4 and name not in without)
    arms = int(rng.integers(13, 41) if rng.random() < 0.1 else rng.integers(2, 13))
    columns = int(rng.integers(1, 9) if rng.random() < 0.2 else rng.integers(1, 5))

    X, arm = _design(rng, traits, arms, columns)
    shared = _shared(rng, X) if "shared" in traits else X[:, :0]
    signal = _signal(rng, X, arm, shared)
    y = signal + 10 ** rng.uniform(-2, 0.5) * rng.normal(size=len(arm))
    weight = _row_weights(rng, arm) if "row weights" in traits else np.ones(len(y))
    if "scaled" in traits:
        X, shared, y = (part * 10 ** rng.uniform(-3, 3, part.shape[1:]) for part in (X, shared, y))
    labels = np.array([f"arm {a:02d}" for a in range(arms)])
    squares = LeastSquares(X, y, labels[arm], shared, weight)

    if callable(penalty) and not isinstance(penalty, type):
        penalty = penalty(labels.tolist(), penalty_rng)
    if not isinstance(penalty, AnyPenalty):
        raise InputError(f"penalty must be an instance of a Penalty, not {penalty!r}.")
    penalty = penalty.bind(squares.treatments, squares.columns)
    penalty = with_random_weights(penalty, squares.shape, penalty_rng, "penalty weights" in traits)
    lam_draws = copy.deepcopy(lam_rng)
    # A concave form's weights may fall to 0, which leaves as much unpenalised as lambda 0 does.
    acts = 0.0 if isinstance(penalty, Concave) else _lambda(lam_draws, Problem(squares, penalty))
    data: dict[str, Any] = {"X": X, "y": y, "arm": arm, "shared": shared, "sample_weight": weight}
    data = with_outcome(kind, outcome_rng, data, signal, Problem(squares, penalty.convex), acts)
    loss = kind(treatment=labels[data["arm"]], **{k: v for k, v in data.items() if k != "arm"})
    lam = _lambda(lam_rng, Problem(loss, penalty.convex))
    return StandardProblem(seed, traits, penalty=penalty, lam=lam, loss=loss, **data)


def with_random_weights(
    penalty: Any, shape: tuple[int, ...], rng: np.random.Generator, unequal: bool = True
) -> Any:
    """The penalty with each term's weight multiplied by a random factor, if it has terms."""
    if isinstance(penalty, Concave):
        return penalty.around(with_random_weights(penalty.base, shape, rng, unequal))
    sizes = penalty.sizes(rng.normal(size=shape))
    if sizes is None:
        return penalty
    # Entries of the same size are the same term, as the two halves of a symmetric matrix are.
    terms, term = np.unique(sizes, return_inverse=True)
    factors = 10 ** (rng.choice([0.5, 2]) * rng.uniform(-1, 1, len(terms)))
    factors *= rng.random(len(terms)) >= rng.choice([0, 0.2, 0.6])
    return penalty.reweighted(factors[term].reshape(sizes.shape) ** unequal)


def _design(
    rng: np.random.Generator, traits: tuple[str, ...], arms: int, columns: int
) -> tuple[Floats, Ints]:
    """Covariates, with an intercept in most problems, and each row's arm."""
    defect = rng.choice(["rows", "repeat", "zero"]) if "rank-deficient" in traits else None
    counts = np.full(arms, 2 * columns + rng.integers(2, 12))
    if "unbalanced" in traits:
        counts = columns + 2 + (10 ** rng.uniform(-1, 2.8, arms)).astype(int)
    if defect == "rows":
        thin = rng.random(arms) < rng.choice([0.3, 1])
        counts[thin] = rng.integers(1, max(columns, 2), thin.sum())
        counts[0] += arms  # or so few rows would not pass for a trial
    arm = rng.permutation(np.repeat(np.arange(arms), counts))

    correlation = rng.choice([0.5, 0.9, 0.99]) if "correlated" in traits else 0.0
    X = np.sqrt(1 - correlation) * rng.normal(size=(len(arm), columns))
    X += np.sqrt(correlation) * rng.normal(size=(len(arm), 1))
    if rng.random() < 0.7:
        X[:, 0] = 1.0
    if defect == "repeat":
        X[:, -1] = X[:, rng.integers(max(columns - 1, 1))]
    if defect == "zero":
        X[arm == rng.integers(arms), -1] = 0.0
    return X, arm


def _shared(rng: np.random.Generator, X: Floats) -> Floats:
    """Some or all of the columns of ``X``, as a main effect has, and perhaps some others."""
    own = X[:, rng.random(X.shape[1]) < rng.choice([0.5, 1])]
    return np.column_stack([own, rng.normal(size=(len(X), rng.integers(own.size == 0, 3)))])


def _signal(rng: np.random.Generator, X: Floats, arm: Ints, shared: Floats) -> Floats:
    """Arms in a few groups, and columns with and without an effect."""
    arms, columns = arm.max() + 1, X.shape[1]
    centres = rng.normal(size=(rng.integers(2, 5), columns)) * (rng.random(columns) < 0.7)
    coef = centres[rng.integers(len(centres), size=arms)]
    return np.einsum("ik,ik->i", X, coef[arm]) + shared @ rng.normal(size=shared.shape[1])


def _row_weights(rng: np.random.Generator, arm: Ints) -> Floats:
    weight = rng.lognormal(size=len(arm)) * (rng.random(len(arm)) > 0.1)
    weight[np.unique(arm, return_index=True)[1]] = 1.0  # every arm keeps a row
    return weight / weight.mean()


def _lambda(rng: np.random.Generator, problem: Problem) -> float:
    """Near where a column's coefficients cost as much in the penalty as they could explain."""
    penalty, shape, units = problem.cached, problem.loss.shape, problem.units

    def cost(coef: Floats) -> float:
        if penalty.value(coef) == np.inf and penalty.terms(shape):  # meet the constraints first
            coef = penalty.prox_diagonal(coef, np.zeros(shape) + 1e-9 * units**2)
        return abs(penalty.value(coef))

    probe = rng.normal(size=shape) * units
    costs = np.array([cost(probe * only) for only in np.eye(shape[1])])
    costs = costs[(costs > 0) & np.isfinite(costs)]
    balance = problem.baseline / (costs if costs.size else np.ones(1))
    within = rng.choice(balance) * 10 ** rng.uniform(-2.5, 0.5)
    return float(rng.choice([0.0, within, 100 * balance.max()], p=[0.05, 0.85, 0.1]))

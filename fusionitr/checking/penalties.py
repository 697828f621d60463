"""Test a penalty's prox, and its other shortcuts, against its expression."""

import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from fusionitr.checking.problems import with_random_weights
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.penalties import AnyPenalty, Penalty
from fusionitr.solvers.reference import conic_prox

SHAPES = ((2, 1), (3, 1), (2, 2), (3, 2), (5, 3), (8, 4))
LARGE_SHAPES = ((6, 13), (14, 11))
"""These get only a few inputs, to catch a prox that keeps a fixed number of anything."""
DISTANCE = 1e-6
"""A prox fails if it is this far from the expression's, relative to the input, and also worse."""

Inputs = Callable[[tuple[int, int], np.random.Generator], Iterator[tuple[Floats, float]]]


@dataclass(frozen=True, eq=False, repr=False)
class Failure:
    """An input on which ``method`` gives ``got``, where the expression gives ``expected``.

    ``penalty`` has the weights that were used, and ``got`` may be the exception that was raised.
    """

    penalty: Penalty
    method: str
    coef: Floats
    step: Any
    got: Any
    expected: Any
    hint: str = ""

    def __repr__(self) -> str:
        weights = getattr(self.penalty, "weights", None)
        facts = {"coef": self.coef, "step": self.step, "weights": weights}
        facts |= {f"{self.method} gives": self.got, "expected": self.expected}
        lines = [f"{name:>19}: {_shown(fact)}" for name, fact in facts.items() if fact is not None]
        return "\n".join([*lines, self.hint]).rstrip()


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyCheck:
    """What :func:`check_penalty` found: the ``methods`` it tried, and the smallest ``failure``.

    ``skipped`` holds the shapes on which the expression itself is an error.
    """

    name: str
    methods: tuple[str, ...]
    skipped: tuple[tuple[int, int], ...]
    n_inputs: int
    failure: Failure | None

    @property
    def passed(self) -> bool:
        return self.failure is None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.failure is not None:
            return (
                f"Failed: {self.name}.{self.failure.method} disagrees with its expression. "
                f"The smallest failing input:\n{self.failure}"
            )
        verdict = f"'s prox agrees with its expression on {self.n_inputs} inputs."
        if "prox" not in self.methods:
            verdict = " is convex. It has no prox to check, and runs on Clarabel."
        note = (
            f"\nIts expression is an error on the shapes {list(self.skipped)}, which were skipped."
        )
        return f"Passed: {self.name}{verdict}{note if self.skipped else ''}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def check_penalty(
    penalty: AnyPenalty,
    arms: int | Sequence[Any] | None = None,
    columns: int | Sequence[Any] | None = None,
    random_state: Any = 0,
) -> PenaltyCheck:
    """Compare a penalty's prox with the one that Clarabel finds from its expression.

    Inputs run from small to large. They include whole numbers, ties, zeros, a step of 0, a huge
    step, and scales from 1e-3 to 1e3. A penalty that can be reweighted also gets unequal and zero
    weights. ``prox_diagonal``, ``value``, ``terms`` and ``ignores_shift`` are checked too. A
    penalty with no prox of its own has that of its terms checked, and a concave form the penalty
    inside. The result is true only if it passed.

    Parameters
    ----------
    arms, columns : a number, or a list of labels, optional
        For a penalty that is made for particular arms or columns. By default both vary.

    Examples
    --------
    >>> class Ridge(Penalty):
    ...     def expression(self, coef):
    ...         return cp.sum_squares(coef)
    ...     def prox(self, coef, step):
    ...         return coef / (1 + step)  # should be 1 + 2 * step
    >>> check_penalty(Ridge()).failure.hint
    'On this input, that is the prox for 0.5 times the step. Is a constant factor astray?'
    """
    if not isinstance(penalty, AnyPenalty):
        raise InputError(f"penalty must be an instance of a Penalty, not {penalty!r}.")
    penalty, rng = penalty.convex, np.random.default_rng(random_state)
    usable, skipped = _bound_to_shapes(penalty, arms, columns)
    form, readable = penalty.prox_form, all(bound.terms(shape) for shape, bound, _ in usable)
    proxes = ("prox",) if form == "prox" else ("prox", "prox_diagonal") * bool(form or readable)
    methods = (*proxes, "value", "ignores_shift", *["terms"] * readable)
    report, count = partial(PenaltyCheck, type(penalty).__name__, methods, skipped), 0
    for shape, bound, inputs in usable:
        for i, (coef, step) in enumerate(inputs(shape, rng)):
            count += 1
            weighted = with_random_weights(bound, shape, rng) if i % 2 else bound
            steps = {"prox": step, "prox_diagonal": (step or 1.0) * 10 ** rng.uniform(-1, 1, shape)}
            for method in methods if i % 3 == 1 else proxes[:1]:
                if failure := _attempt(weighted, method, coef, steps.get(method)):
                    failure = _simplified(failure)
                    failure = replace(failure, hint=_hint(failure))
                    return report(count, failure)
    return report(count, None)


def _labels(given: Any, default: int, what: str) -> list[Any]:
    given = default if given is None else given
    labels = list(range(given) if isinstance(given, int | np.integer) else given)
    if not labels:
        raise InputError(f"{what} must be a positive number or a list of labels, not {given!r}.")
    return labels


def _bound_to_shapes(
    penalty: Penalty, arms: Any, columns: Any
) -> tuple[list[tuple[tuple[int, int], Penalty, Inputs]], tuple[tuple[int, int], ...]]:
    """The penalty bound to each shape on which its expression works, and the other shapes."""
    usable: list[tuple[tuple[int, int], Penalty, Inputs]] = []
    errors = {}
    for default in (*SHAPES, *LARGE_SHAPES):
        labels = _labels(arms, default[0], "arms"), _labels(columns, default[1], "columns")
        shape = (len(labels[0]), len(labels[1]))
        try:
            bound = penalty.bind(*labels)
            _value(bound, np.ones(shape))
        except (InputError, LookupError) as error:
            errors[shape] = error
        else:
            bound.checked_expression(cp.Variable(shape))
            usable.append((shape, bound, _inputs if default in SHAPES else _few_inputs))
    if not usable:
        raise InputError(
            f"{errors[shape]}\nIf the penalty is made for particular arms or columns, give "
            "check_penalty their number or their labels as arms= and columns=."
        ) from errors[shape]
    return usable, tuple(errors)


def _inputs(shape: tuple[int, int], rng: np.random.Generator) -> Iterator[tuple[Floats, float]]:
    """Points and steps, the easiest to follow by hand first."""
    whole = rng.permutation(shape[0] * shape[1]).reshape(shape) * 3.0 - 1.0
    yield from ((whole, 0.25), (whole, 0.25), (whole, 1.0), (-whole, 4.0))
    yield from ((np.zeros(shape), 1.0), (np.ones(shape), 0.25), (whole, 0.0), (whole, 1e3))
    yield rng.integers(-1, 2, shape).astype(float), 0.1
    for scale in (1.0, 1.0, 1e-3, 1e3):
        yield scale * rng.normal(size=shape), scale * 10 ** rng.uniform(-2, 0)
    yield rng.normal(size=shape) * 10 ** rng.uniform(-2, 2, shape[1]), 10 ** rng.uniform(-2, 0)


def _few_inputs(shape: tuple[int, int], rng: np.random.Generator) -> Iterator[tuple[Floats, float]]:
    """Steps that leave nearly everything, much, and little."""
    for step in (0.002, 0.05, 1.0):
        yield rng.normal(size=shape), step


def _attempt(penalty: Penalty, method: str, coef: Floats, step: Any) -> Failure | None:
    """Run one method on one input."""
    if method in ("value", "terms", "ignores_shift"):
        expected: Any = _value(penalty, coef)
        if method == "value":
            got: Any = penalty.value(coef)
        elif method == "terms":
            got = (terms := penalty.terms(coef.shape)) and terms.value(coef)
        else:
            got = _value(penalty, coef + 7 * penalty.ignores_shift(coef.shape))
        agrees = np.isclose(got, expected, rtol=1e-8, atol=1e-12)
        return None if agrees else Failure(penalty, method, coef, None, got, expected)

    steps = np.broadcast_to(step, coef.shape)
    expected = conic_prox(penalty, coef, steps) if steps.all() else coef
    try:
        with np.errstate(all="ignore"):  # only the result is judged
            got = getattr(penalty, method)(coef.copy(), step)
    except Exception as error:
        return Failure(penalty, method, coef, step, error, expected)

    def objective(answer: Floats) -> float:
        return float(((answer - coef) ** 2 / steps).sum()) / 2 + _value(penalty, answer)

    if _is_answer(got, coef) and (
        _close(got, expected, coef) or (steps.all() and objective(got) <= objective(expected))
    ):
        return None
    return Failure(penalty, method, coef, step, "None" if got is None else got, expected)


def _simplified(failure: Failure) -> Failure:
    """Round the input and clear its entries, for as long as it still fails in the same way."""
    shape = failure.coef.shape
    masks = np.eye(min(shape[0] * shape[1], 32), shape[0] * shape[1]).reshape(-1, *shape)
    for mask in [None, *masks]:
        coef = failure.coef.round() if mask is None else failure.coef * (1 - mask)
        simpler = _attempt(failure.penalty, failure.method, coef + 0.0, failure.step)
        if simpler and coef.any() and type(simpler.got) is type(failure.got):
            failure = simpler
    return failure


def _hint(failure: Failure) -> str:
    penalty, coef, got = failure.penalty, failure.coef, failure.got
    if failure.method == "ignores_shift":
        return "Those are the expression after and before adding 7 to the columns that it names."
    if failure.step is None or isinstance(got, Exception):
        return ""
    if not _is_answer(got, coef):
        return f"It must return a finite array of shape {coef.shape}."
    if not penalty.has_prox and type(penalty).prox is not Penalty.prox:
        return "This prox is inherited from a class with another expression; 'auto' never uses it."
    steps = np.broadcast_to(failure.step, coef.shape)
    for factor in (2, 0.5, len(coef), 1 / len(coef)) if steps.all() else ():
        if _close(got, conic_prox(penalty, coef, factor * steps), coef):
            return (
                f"On this input, that is the prox for {factor:.3g} times the step. "
                "Is a constant factor astray?"
            )
    return ""


def _value(penalty: Penalty, coef: Floats) -> float:
    return Penalty.value(penalty, np.asarray(coef, dtype=float))


def _is_answer(got: Any, coef: Floats) -> bool:
    return isinstance(got, np.ndarray) and got.shape == coef.shape and bool(np.isfinite(got).all())


def _close(got: Floats, expected: Floats, coef: Floats) -> bool:
    return bool(abs(got - expected).max() <= DISTANCE * (abs(coef).max() or 1.0))


def _shown(fact: Any) -> str:
    if not isinstance(fact, np.ndarray | float):
        return fact if isinstance(fact, str) else repr(fact)
    size = np.abs(np.asarray(fact))
    numbers = np.where(size < 1e-9 * size[np.isfinite(size)].max(initial=0), 0.0, fact)
    return np.array2string(
        numbers, max_line_width=100, precision=6, separator=", ", prefix=" " * 21
    )

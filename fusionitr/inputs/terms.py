"""Curves and products of the encoded covariates, as plain data."""

from dataclasses import dataclass
from math import prod

import numpy as np

from fusionitr.inputs.arrays import Floats

SHAPES = {
    "line": "({name} - {knot})",
    "square": "({name} - {knot})^2",
    "step": "[{name} > {knot}]",
    "until": "[{name} <= {knot}]",
    "above": "max({name} - {knot}, 0)",
    "below": "max({knot} - {name}, 0)",
}


def shaped(shape: str, x: Floats) -> Floats:
    """One of ``SHAPES``, of a covariate that is measured from its knot."""
    match shape:
        case "square":
            return x * x
        case "step":
            return (x > 0).astype(float)
        case "until":
            return (x <= 0).astype(float)
        case "above":
            return np.maximum(x, 0)
        case "below":
            return np.maximum(-x, 0)
    return x


@dataclass(frozen=True)
class Factor:
    """A function of one encoded column. It is level outside the range that it was fitted on."""

    column: int
    shape: str
    knot: float
    low: float
    high: float

    def __call__(self, X: Floats) -> Floats:
        return shaped(self.shape, X[:, self.column].clip(self.low, self.high) - self.knot)

    def name(self, columns: list[str]) -> str:
        """The knot has four digits, and more if it is large beside the range."""
        digits = 4 + len(str(int(abs(self.knot) / ((self.high - self.low) or 1.0)))) - 1
        knot = f"{self.knot:.{digits}g}"
        return SHAPES[self.shape].format(name=columns[self.column], knot=knot).replace("- -", "+ ")


@dataclass(frozen=True)
class Term:
    """A product of factors.

    Examples
    --------
    >>> term = Term((Factor(0, "step", 60, 18, 90), Factor(1, "line", 2, 0, 5)))
    >>> term.name(["age", "dose"]), term(np.array([[50.0, 3], [70, 3], [70, 9]]))
    ('[age > 60] * (dose - 2)', array([0., 1., 3.]))
    """

    factors: tuple[Factor, ...]

    def __call__(self, X: Floats) -> Floats:
        return np.asarray(prod(factor(X) for factor in self.factors))

    @property
    def columns(self) -> list[int]:
        return [factor.column for factor in self.factors]

    def name(self, columns: list[str]) -> str:
        return " * ".join(factor.name(columns) for factor in self.factors)

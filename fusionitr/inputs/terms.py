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
JUMPS = {"step": 1.0, "until": -1.0}
"""By how much these shapes rise at the knot."""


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
    """A function of one encoded column. It is level outside the range that it was fitted on.

    A jump with a ``width`` is a straight ramp of that width, with the knot in its middle.
    """

    column: int
    shape: str
    knot: float
    low: float
    high: float
    width: float = 0.0

    def __call__(self, X: Floats) -> Floats:
        x = X[:, self.column].clip(self.low, self.high) - self.knot
        if self.width and self.shape in JUMPS:
            return (0.5 + JUMPS[self.shape] * x / self.width).clip(0, 1)
        return shaped(self.shape, x)

    def name(self, columns: list[str]) -> str:
        """The knot has four digits, and more if it is large beside the range."""
        digits = 4 + len(str(int(abs(self.knot) / ((self.high - self.low) or 1.0)))) - 1
        knot = f"{self.knot:.{digits}g}"
        knot += f" +/- {self.width / 2:.2g}" if self.width else ""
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

    @property
    def kind(self) -> str:
        """What it is: a square, a step, a hinge, a window or a product."""
        if len(self.factors) > 1:
            return "product" if len(set(self.columns)) > 1 else "window"
        shape = self.factors[0].shape
        return "step" if shape in JUMPS else "hinge" if shape in ("above", "below") else shape

    def name(self, columns: list[str]) -> str:
        return " * ".join(factor.name(columns) for factor in self.factors)

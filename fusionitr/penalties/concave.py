"""Concave forms of a convex penalty, which shrink large terms less than small ones."""

import copy
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.penalties.base import Penalty
from fusionitr.penalties.parameters import Parametrised


class Concave(Parametrised):
    """``sum over terms j of weight[j] * rho(size[j])`` for a concave, increasing ``rho``.

    The terms and weights are those of ``base``. ``rho`` lies below its tangent, whose slope is a
    new weight, so the solvers minimise a concave form through a sequence of convex problems.
    A subclass gives ``rho`` as :meth:`height` and its derivative as :meth:`slope`.
    """

    def __init__(self, base: Penalty) -> None:
        if not isinstance(base, Penalty):
            raise InputError(
                f"{type(self).__name__} wraps a convex penalty, such as PairwiseFusion(); it was "
                f"given {base!r}."
            )
        self.base = base

    def height(self, sizes: Floats, lam: float) -> Floats:
        """``rho(sizes)``, which is 0 at 0. The objective holds ``lam`` times this."""
        raise InputError(f"{type(self).__name__} must define height(self, sizes, lam).")

    def slope(self, sizes: Floats, lam: float) -> Floats:
        """The derivative of ``rho``."""
        raise InputError(f"{type(self).__name__} must define slope(self, sizes, lam).")

    @property
    def convex(self) -> Penalty:
        """The convex penalty inside."""
        return self.base

    def tangent(self, coef: Floats, lam: float) -> Penalty:
        """The convex penalty that, up to a constant, touches this one from above at ``coef``."""
        slopes = self.slope(self._sizes(coef), lam)
        if not (np.isfinite(slopes) & (slopes >= 0)).all():
            raise InputError(f"The slope of {self!r} must be finite and not negative, also at 0.")
        return self.base.weighable().reweighted(slopes)

    def total(self, coef: Floats, lam: float) -> float:
        """The concave penalty at ``coef``, before it is multiplied by ``lam``."""
        sizes = self._sizes(coef)
        chords = self.height(sizes, lam) / np.where(sizes, sizes, 1)
        return self.base.weighable().reweighted(chords).value(coef)

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        """This form of the penalty inside, aligned to the labels."""
        return self.around(self.base.bind(treatments, columns).weighable())

    def around(self, base: Penalty) -> Self:
        """The same form of another penalty."""
        changed = copy.copy(self)
        changed.base = base
        return changed

    def adapted(self, coef: Floats, cap: float) -> Self:
        """Itself: a concave form finds its own weights."""
        return self

    def takes_weights(self, shape: tuple[int, ...]) -> bool:
        """Whether the penalty inside has terms for this form to act on."""
        return self.base.takes_weights(shape)

    def fuses_rows(self, shape: tuple[int, ...]) -> bool:
        """Whether the penalty inside makes whole rows of pairs of arms equal."""
        return self.base.fuses_rows(shape)

    def _sizes(self, coef: Floats) -> Floats:
        if (sizes := self.base.weighable().sizes(coef)) is None:
            raise InputError(
                f"{type(self).__name__} acts on norms and hinges, and none could be read from "
                f"{self.base!r}. Give it the methods sizes and reweighted."
            )
        return np.asarray(sizes)

    def __add__(self, other: Any) -> Self:
        raise InputError(
            f"{self!r} is not convex and cannot be added to. Add the convex penalties first, as "
            f"in {type(self).__name__}(a + b)."
        )

    def __mul__(self, factor: Any) -> Self:
        return self.around(self.base * factor) if isinstance(factor, Real) else NotImplemented

    def __truediv__(self, divisor: Any) -> Self:
        return self.around(self.base / divisor)

    __radd__, __rmul__ = __add__, __mul__


AnyPenalty = Penalty | Concave
"""What a solver takes."""


class Log(Concave):
    """``rho(t) = cap * t`` up to ``t = 1 / cap``, and ``1 + log(cap * t)`` beyond.

    Its slope, ``min(cap, 1 / t)``, is the adaptive weight of Ma, Zeng and Liu (2022).
    """

    def __init__(self, base: Penalty, cap: float = 100.0) -> None:
        super().__init__(base)
        self.cap = _above(cap, 0, "cap")

    def height(self, sizes: Floats, lam: float) -> Floats:
        return np.minimum(self.cap * sizes, 1) + np.log(np.maximum(self.cap * sizes, 1))

    def slope(self, sizes: Floats, lam: float) -> Floats:
        return 1 / np.maximum(sizes, 1 / self.cap)


class MCP(Concave):
    """The minimax concave penalty (Zhang, 2010): slope ``max(1 - t / (gamma * lam), 0)``."""

    def __init__(self, base: Penalty, gamma: float = 3.0) -> None:
        super().__init__(base)
        self.gamma = _above(gamma, 0, "gamma")

    def height(self, sizes: Floats, lam: float) -> Floats:
        return np.minimum(sizes, self.gamma * lam) * (1 + self.slope(sizes, lam)) / 2

    def slope(self, sizes: Floats, lam: float) -> Floats:
        return _ramp(sizes, 0.0, self.gamma * lam)


class SCAD(Concave):
    """SCAD (Fan and Li, 2001): slope 1 up to ``t = lam``, then falling to 0 at ``gamma * lam``."""

    def __init__(self, base: Penalty, gamma: float = 3.7) -> None:
        super().__init__(base)
        self.gamma = _above(gamma, 1, "gamma")

    def height(self, sizes: Floats, lam: float) -> Floats:
        falling = np.clip(sizes, lam, self.gamma * lam) - lam
        return np.minimum(sizes, lam) + falling * (1 + self.slope(sizes, lam)) / 2

    def slope(self, sizes: Floats, lam: float) -> Floats:
        return _ramp(sizes, lam, self.gamma * lam)


def _ramp(sizes: Floats, start: float, stop: float) -> Floats:
    """1 up to ``start``, 0 from ``stop``, and linear between."""
    return np.clip((stop - sizes) / (stop - start), 0, 1) if stop > start else np.zeros_like(sizes)


def _above(number: float, bound: float, name: str) -> float:
    if not bound < number < np.inf:
        raise InputError(f"{name} must be a finite number above {bound}, not {number!r}.")
    return float(number)

"""Concave forms of a convex penalty, which shrink large terms less than small ones."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.penalties.base import Penalty


class Concave(Penalty):
    """``sum over terms j of weight[j] * rho(size[j])`` for a concave, increasing ``rho``.

    The terms and weights are those of ``base``. ``rho`` lies below its tangent, whose slope is a
    new weight, so the solvers minimise a concave form through a sequence of convex problems.
    A subclass gives ``rho`` as :meth:`height` and its derivative as :meth:`slope`.
    """

    def __init__(self, base: Penalty) -> None:
        if not (isinstance(base, Penalty) and base.defines("sizes")):
            raise InputError(
                f"{type(self).__name__} wraps a convex penalty that defines sizes and reweighted, "
                f"such as PairwiseFusion(); it was given {base!r}."
            )
        self.base = base

    def height(self, sizes: Floats, lam: float) -> Floats:
        """``rho(sizes)``. The objective holds ``lam`` times this."""
        raise NotImplementedError

    def slope(self, sizes: Floats, lam: float) -> Floats:
        """The derivative of ``rho``."""
        raise NotImplementedError

    def tangent(self, coef: Floats, lam: float) -> Penalty:
        """The convex penalty that, up to a constant, touches this one from above at ``coef``."""
        return self.base.reweighted(self.slope(np.asarray(self.base.sizes(coef)), lam))

    def total(self, coef: Floats, lam: float) -> float:
        """The concave penalty at ``coef``, before it is multiplied by ``lam``."""
        sizes = np.asarray(self.base.sizes(coef))
        return self.base.reweighted(self.height(sizes, lam) / np.where(sizes, sizes, 1)).value(coef)

    def expression(self, coef: cp.Expression) -> cp.Expression:
        raise InputError(
            f"{self!r} is not convex, so it has no cvxpy expression. Solve it on its own; the "
            "solution's penalty is the last convex problem."
        )

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        bound = copy.copy(self)
        bound.base = self.base.bind(treatments, columns)
        return bound

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in vars(self).items() if name != "base")
        return f"{type(self).__name__}({', '.join([repr(self.base), *settings])})"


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

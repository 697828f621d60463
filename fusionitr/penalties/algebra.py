"""Multiples and sums of penalties, as in ``a + 0.5 * b``."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import cvxpy as cp
import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats
from fusionitr.kernels.fused_group_prox import fused_group_prox
from fusionitr.penalties.base import Kernel, Penalty
from fusionitr.penalties.concave import Concave
from fusionitr.penalties.fusion import PairwiseFusion
from fusionitr.penalties.graphs import GraphFusion
from fusionitr.penalties.group_lasso import GroupLasso


def scale(penalty: Penalty, factor: Any) -> Penalty:
    """``factor * penalty``."""
    if not 0 <= factor < np.inf:
        raise InputError(
            f"A penalty's factor must be finite and not negative, or the product is not convex; "
            f"it is {factor!r}."
        )
    if isinstance(penalty, Concave):
        scaled = copy.copy(penalty)
        scaled.base = scale(penalty.base, factor)
        return scaled
    if isinstance(penalty, Sum):
        return Sum(*(scale(part, factor) for part in penalty.parts))
    if isinstance(penalty, Scaled):
        return Scaled(penalty.base, penalty.factor * float(factor))
    return Scaled(penalty, float(factor))


class Scaled(Penalty):
    """``P(B) = factor * base(B)``, with whatever prox and adaptive weights ``base`` has."""

    def __init__(self, base: Penalty, factor: float) -> None:
        self.base, self.factor = base, factor

    def expression(self, coef: cp.Expression) -> cp.Expression:
        expression = self.base.checked_expression(coef)
        return self.factor * expression if self.factor else cp.Constant(0.0)

    def value(self, coef: Floats) -> float:
        return self.factor * self.base.value(coef)

    def prox(self, coef: Floats, step: float) -> Floats:
        return self.base.prox(coef, self.factor * step) if self.factor else np.array(coef, float)

    def prox_diagonal(self, coef: Floats, steps: Floats) -> Floats:
        if not self.factor:
            return np.array(coef, float)
        return self.base.prox_diagonal(coef, self.factor * steps)

    def kernel(self, shape: tuple[int, ...]) -> Kernel | None:
        sizes = self.sizes(np.zeros(shape))
        if sizes is None:
            return None
        return self.base.reweighted(np.full(sizes.shape, self.factor)).kernel(shape)

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> "Scaled":
        return Scaled(self.base.bind(treatments, columns), self.factor)

    def sizes(self, coef: Floats) -> Floats | None:
        return self.base.sizes(coef)

    def reweighted(self, factors: Floats) -> "Scaled":
        return Scaled(self.base.reweighted(factors), self.factor)

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return self.base.ignores_shift(shape) | (self.factor == 0)

    def defines(self, method: str) -> bool:
        return self.base.defines(method)

    @property
    def prox_form(self) -> str | None:
        form = self.base.prox_form  # a kernel takes the factor through its weights
        return "prox_diagonal" if form == "kernel" and not self.defines("sizes") else form

    @property
    def has_prox(self) -> bool:
        return self.base.has_prox

    def __repr__(self) -> str:
        return f"{self.factor:g} * {self.base!r}"


class Sum(Penalty):
    """``P(B) = sum of part(B) over the parts``.

    One prox after another is not the prox of a sum, so a sum is solved by Clarabel unless its prox
    is known exactly. It is known for any number of l1 fusions and l2 group lassos without blocks.

    Examples
    --------
    >>> penalty = PairwiseFusion() + 0.5 * GroupLasso()
    >>> penalty.value(np.array([[3.0], [4.0]])), penalty.has_prox
    (3.5, True)
    """

    def __init__(self, *parts: Penalty) -> None:
        for part in parts:
            if isinstance(part, Concave):
                raise InputError(
                    f"{part!r} is not convex and cannot be added to. Add the convex penalties "
                    f"first, as in {type(part).__name__}(a + b)."
                )
        self.parts: list[Penalty] = [
            inner for part in parts for inner in (part.parts if isinstance(part, Sum) else [part])
        ]
        self.shape: tuple[int, int] | None = None

    def expression(self, coef: cp.Expression) -> cp.Expression:
        return sum(part.checked_expression(coef) for part in self.parts)

    def value(self, coef: Floats) -> float:
        return sum(part.value(coef) for part in self.parts)

    def kernel(self, shape: tuple[int, ...]) -> Kernel | None:
        if not self.has_prox:
            return None
        pairs, columns = np.zeros((shape[0], shape[0])), np.zeros(shape[1])
        for factor, base in map(_factor_and_base, self.parts):
            if isinstance(base, GroupLasso):
                columns += factor * base.column_weights(shape[1])
            else:
                pairs += factor * base.pair_weights(shape[0])
        if not columns.any():
            return PairwiseFusion(pairs).kernel(shape)
        return fused_group_kernel(pairs, columns)

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        parts = [part.bind(treatments, columns) for part in self.parts]
        return self._with(parts, (len(treatments), len(columns)))

    def sizes(self, coef: Floats) -> Floats | None:
        """The parts' sizes, end to end. A part that has none keeps its weights."""
        found = [sizes.ravel() for part in self.parts if (sizes := part.sizes(coef)) is not None]
        return np.concatenate(found) if found else None

    def reweighted(self, factors: Floats) -> Self:
        if self.shape is None:
            raise InputError("A sum must be bound before it is reweighted: call bind first.")
        parts = []
        for part in self.parts:
            if (sizes := part.sizes(np.zeros(self.shape))) is not None:
                own, factors = np.split(factors, [sizes.size])
                part = part.reweighted(own.reshape(sizes.shape))
            parts.append(part)
        return self._with(parts, self.shape)

    def adapted(self, coef: Floats, cap: float) -> Self:
        return self._with([part.adapted(coef, cap) for part in self.parts], self.shape)

    def ignores_shift(self, shape: tuple[int, ...]) -> Bools:
        return np.logical_and.reduce([part.ignores_shift(shape) for part in self.parts])

    def defines(self, method: str) -> bool:
        if method in ("sizes", "reweighted"):
            return any(part.defines(method) for part in self.parts)
        return super().defines(method)

    @property
    def prox_form(self) -> str | None:
        return "kernel" if self.has_prox else None

    @property
    def has_prox(self) -> bool:
        # Exact types, because a subclass may have another formula.
        return all(
            type(base) in (PairwiseFusion, GraphFusion)
            or (type(base) is GroupLasso and base.norm == 2 and base.blocks is None)
            for _, base in map(_factor_and_base, self.parts)
        )

    def _with(self, parts: list[Penalty], shape: tuple[int, int] | None) -> Self:
        changed = copy.copy(self)
        changed.parts, changed.shape = parts, shape
        return changed

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


def _factor_and_base(penalty: Penalty) -> tuple[float, Any]:
    return (penalty.factor, penalty.base) if isinstance(penalty, Scaled) else (1.0, penalty)


def fused_group_kernel(pair_weights: Floats, column_weights: Floats) -> Kernel:
    """The kernel of ``PairwiseFusion(pair_weights) + GroupLasso(2, column_weights)``."""
    flows = PairwiseFusion(pair_weights).kernel((len(pair_weights), len(column_weights))).memory
    return Kernel(fused_group_prox, np.append(column_weights, pair_weights)[None], flows)

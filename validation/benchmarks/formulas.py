"""Penalties as a user would write them, with nothing but an expression."""

import cvxpy as cp
import numpy as np

from fusionitr.penalties import Penalty

indicator = cp.transforms.indicator


class L1Trend(Penalty):
    def expression(self, coef):
        return cp.sum(cp.abs(_differences(coef, 2)))


class L2Trend(Penalty):
    def expression(self, coef):
        return cp.sum(cp.norm(_differences(coef, 2), 2, axis=1))


class L1Pairs(Penalty):
    def expression(self, coef):
        first, second = np.triu_indices(coef.shape[0], 1)
        return cp.sum(cp.abs(coef[first] - coef[second]))


class L2Pairs(Penalty):
    def expression(self, coef):
        first, second = np.triu_indices(coef.shape[0], 1)
        return cp.sum(cp.norm(coef[first] - coef[second], 2, axis=1))


class OverlappingColumns(Penalty):
    """A group lasso on each two neighbouring columns."""

    def expression(self, coef):
        return sum(cp.norm(coef[:, k : k + 2], "fro") for k in range(coef.shape[1]))


class MonotoneSteps(Penalty):
    """Neighbours fuse, and the first column may not fall."""

    def expression(self, coef):
        steps = _differences(coef, 1)
        return cp.sum(cp.abs(steps)) + indicator([steps[:, 0] >= 0])


class Spread(Penalty):
    def expression(self, coef):
        return cp.sum(cp.max(coef, axis=0) - cp.min(coef, axis=0))


class Tree(Penalty):
    """Each arm is drawn to its parent in a binary tree, in the l-infinity norm."""

    def expression(self, coef):
        child = np.arange(1, coef.shape[0])
        return cp.sum(cp.norm(coef[child] - coef[(child - 1) // 2], "inf", axis=1))


class NestedClasses(Penalty):
    """The spread about their own mean of each 2, each 8 and each 32 arms."""

    def expression(self, coef):
        blocks = [coef[a : a + n] for n in (2, 8, 32) for a in range(0, coef.shape[0], n)]
        return sum(cp.norm(b - cp.mean(b, axis=0, keepdims=True), "fro") for b in blocks)


class LatentGroups(Penalty):
    """The coefficients are a sum of parts, each on two neighbouring columns."""

    def expression(self, coef):
        unit = np.eye(coef.shape[1])
        columns = [unit[k : k + 2] for k in range(len(unit))]
        parts = [cp.Variable((coef.shape[0], len(own))) for own in columns]
        whole = sum(part @ own for part, own in zip(parts, columns, strict=True))
        return sum(cp.norm(part, "fro") for part in parts) + indicator([whole == coef])


class SparseSmoothSteps(Penalty):
    """A sum: neighbours fuse, columns drop, and a little ridge."""

    def expression(self, coef):
        steps, columns = cp.abs(_differences(coef, 1)), cp.norm(coef, 2, axis=0)
        return cp.sum(steps) + cp.sum(columns) / 2 + 0.05 * cp.sum_squares(coef)


class NearlyMonotone(Penalty):
    def expression(self, coef):
        return cp.sum(cp.neg(_differences(coef, 1)))


TUNED = [L1Trend, L2Trend, L1Pairs, L2Pairs, OverlappingColumns, MonotoneSteps, Spread]
TUNED += [Tree, NestedClasses]
HELD_OUT = [LatentGroups, SparseSmoothSteps, NearlyMonotone]
"""The solver's constants were chosen without these."""


def _differences(coef, order):
    return cp.diff(coef, min(order, coef.shape[0] - 1), axis=0)

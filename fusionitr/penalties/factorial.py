"""The penalty for a factorial trial, which drops interactions and then whole factors."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, Self

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.linalg import helmert, khatri_rao, orth

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.limits import check_entries, check_size
from fusionitr.penalties.base import Penalty


class Factorial(Penalty):
    """``P(B) = sum over effects S and columns k of w[S] * |contrasts[S] @ B[:, k]|_2``.

    The effects are those of the analysis of variance: each factor, each two factors, and so on.
    Each order is fitted by least squares to what the lower orders leave, so cells may be missing.
    An effect of ``r`` factors with ``p`` contrasts has ``w = sqrt(p) * interactions**(r - 1)``.

    Parameters
    ----------
    factors : table with a row for each arm, labelled by it, and a column of levels for each factor
        Or a mapping from each arm to its levels.
    interactions : float
        How much dearer each order of effect is than the one below.

    Examples
    --------
    >>> penalty = Factorial({"none": (0, 0), "a": (1, 0), "b": (0, 1), "both": (1, 1)})
    >>> additive = np.array([[0.0], [2.0], [4.0], [6.0]])
    >>> penalty.effects(additive).round(9).abs()
             0
    0      1.0
    1      2.0
    0 x 1  0.0
    """

    def __init__(self, factors: Any, interactions: float = 2.0) -> None:
        if isinstance(factors, Mapping):
            factors = pd.DataFrame(list(factors.values()), pd.Index(factors, tupleize_cols=False))
        if not isinstance(factors, pd.DataFrame) or factors.empty:
            raise InputError(
                "factors must be a table of levels, whose index holds the arms' labels."
            )
        check_size(arms=len(factors))
        if len(wrong := factors.index[factors.index.duplicated() | factors.isna().any(axis=1)]):
            raise InputError(f"In factors, the arms {listed(list(wrong))} repeat or lack a level.")
        if not 0 <= interactions < np.inf:
            raise InputError(f"interactions must be finite and not negative, not {interactions!r}.")
        self.factors, self.interactions = factors.copy(), float(interactions)
        self.contrasts = list(_contrasts(factors))

    def bind(self, treatments: Sequence[Any], columns: Sequence[Any]) -> Self:
        if list(self.factors.index) == list(treatments):
            return self
        row = {arm: i for i, arm in enumerate(self.factors.index)}
        if lost := [arm for arm in treatments if arm not in row]:
            raise InputError(f"factors has no row for the arms {listed(lost)}.")
        bound = copy.copy(self)
        bound.factors = self.factors.iloc[[row[arm] for arm in treatments]]
        bound.contrasts = list(_contrasts(bound.factors))
        return bound

    def expression(self, coef: cp.Expression) -> cp.Expression:
        return sum(
            np.sqrt(len(rows))
            * self.interactions ** (order - 1)
            * cp.sum(cp.norm(rows @ coef, 2, axis=0))
            for _, order, rows in self.contrasts
        )

    def effects(self, coef: Floats) -> pd.DataFrame:
        """The size of each effect in each column, as a root mean square over the arms."""
        sizes = [np.linalg.norm(rows @ np.asarray(coef), axis=0) for _, _, rows in self.contrasts]
        return pd.DataFrame(sizes, [name for name, _, _ in self.contrasts])


def _contrasts(factors: pd.DataFrame) -> Iterator[tuple[str, int, Floats]]:
    """Each effect's name and order, and the matrix from the arms' values to its contrasts."""
    arms, coded = len(factors), []
    for name, levels in factors.items():
        codes, found = pd.factorize(levels)
        if len(found) > 1:
            coded.append((str(name), np.sqrt(len(found)) * helmert(len(found))[:, codes]))
    rest, order = np.eye(arms) - 1 / arms, 0  # the projection on what is not yet explained
    while rest.trace() > 0.5 and order < len(coded):
        order, effects, count = order + 1, [], 0
        for chosen in combinations(coded, order):
            product = np.ones((1, arms))
            for _, code in chosen:
                product = khatri_rao(product, code)
            check_entries(100 * arms * (count := count + len(product)), "The factors' contrasts")
            effects.append((" x ".join(name for name, _ in chosen), product @ rest))
        design = np.vstack([product for _, product in effects]).T
        fit = np.linalg.pinv(design * (abs(design) > 1e-10), rcond=1e-10)
        rest = rest - design @ fit
        for name, product in effects:
            rows, fit = np.split(fit, [len(product)])
            if abs(rows).max() > 1e-10:
                yield name, order, rows
    if rest.trace() > 0.5:
        yield "the rest", order + 1, orth(rest, rcond=0.5).T / np.sqrt(arms)

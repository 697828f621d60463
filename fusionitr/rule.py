"""A fitted treatment rule, as plain data."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.by_arm import allowed_arms, numbers_by_arm
from fusionitr.inputs.covariates import Encoder, listed
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.links import Link
from fusionitr.inputs.regions import Region, closed_arms
from fusionitr.inputs.terms import Term
from fusionitr.inputs.trial import check_sums

if TYPE_CHECKING:
    from fusionitr.capacity import Assignment

_CHUNK = 100_000  # rows times arms that are scored at once

REACH = 3.0
"""A value is far outside a modifier's range if it lies this many widths of the range beyond it."""


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """Give the arm ``a`` with the best ``link((1, x, terms(x)) @ (main + coef[a]))``.

    It holds no patient's row.

    Attributes
    ----------
    encoder : Encoder
        Turns a table of covariates into ``x``.
    treatments : list
        The labels of the M arms.
    coef : (M, 1 + p + terms) array
        The intercept and slopes of each arm's effect, in the units of the data.
    group : (M,) array
        Each arm's group.
    shares : (M,) array
        Each arm's share of the training rows.
    priority : (M,) array
        Among equally good arms, the one with the lowest number is given.
    smaller_is_better : bool
    terms : tuple of Term
        Curves and products of the covariates.
    link : Link
    main : (1 + p + terms,) array or None
        The main effect. Under the identity link it changes no effect, and may be absent.
    ranges : dict
        The least and greatest value of each numeric modifier in the training rows.
    regions : tuple of Region
        Where an arm had no patients. It is never given there.
    draws : (draws, M, columns) array or None
        Posterior draws of ``main + coef``, less the rule's own, in the ``varying`` columns.

    Examples
    --------
    >>> rule = Rule(
    ...     Encoder(["age"], {}), ["a", "b", "c"],
    ...     coef=np.array([[-50, 1], [-50, 1], [100, -2]]), group=np.array([0, 0, 1]),
    ...     shares=np.array([0.1, 0.3, 0.6]), priority=np.array([2, 1, 0]),
    ... )
    >>> rule.predict([[40], [60]]).tolist()
    ['c', 'b']
    >>> rule.predict([[40], [60]], costs={"b": 5}).tolist()
    ['c', 'a']
    >>> rule.predict_proba([[60]]).round(2)
    array([[0.25, 0.75, 0.  ]])
    """

    encoder: Encoder
    treatments: list[Any]
    coef: Floats
    group: Ints
    shares: Floats
    priority: Ints
    smaller_is_better: bool = False
    terms: tuple[Term, ...] = ()
    link: Link = field(default_factory=Link)
    main: Floats | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    regions: tuple[Region, ...] = ()
    draws: Floats | None = None

    def __repr__(self) -> str:
        return f"Rule({len(self.treatments)} arms in {len(self.groups)} groups, {self.modifiers})"

    @property
    def groups(self) -> list[list[Any]]:
        """The labels in each group, in the order of the groups' first arms."""
        members: dict[int, list[Any]] = {}
        for label, code in zip(self.treatments, self.group.tolist(), strict=True):
            members.setdefault(code, []).append(label)
        return list(members.values())

    @property
    def columns(self) -> list[str]:
        """The names of the columns of ``coef``."""
        names = self.encoder.columns
        intercept = "(intercept)" if "intercept" in names else "intercept"
        return [intercept, *names, *(term.name(names) for term in self.terms)]

    @cached_property
    def varying(self) -> Bools:
        """The intercept, and the columns of ``coef`` that differ between arms."""
        return np.append(True, np.ptp(self.coef[:, 1:], axis=0) > 0)

    @property
    def modifiers(self) -> list[str]:
        """The covariates on which the differences between the arms' predictors depend."""
        return self._covariates(self.varying)

    def columns_of(self, covariate: str) -> list[int]:
        """The varying columns of ``coef`` that involve a covariate."""
        own = self.encoder.blocks == self.encoder.covariates.index(covariate)
        involved = np.r_[False, own, [own[term.columns].any() for term in self.terms]]
        return np.flatnonzero(involved * self.varying).tolist()

    def outcomes(self, X: Any, offset: Floats | float = 0.0) -> Floats:
        """The (n, M) expected outcomes under each arm. ``offset`` is added to the main effect."""
        if self.main is None:
            raise InputError("This rule holds the arms' effects alone, and no main effect.")
        matrix = self.encoder.transform(X)
        check_entries(len(matrix) * len(self.treatments), "The table of outcomes")
        main = self._product(matrix, self.main[None]) + np.reshape(offset, (-1, 1))
        return self.link(main + self._predictors(matrix))

    def effects(self, X: Any) -> Floats:
        """The (n, M) expected outcomes under each arm, less their mean over the arms."""
        matrix = self.encoder.transform(X)
        check_entries(len(matrix) * len(self.treatments), "The table of effects")
        return self._effects(matrix, self._predictors(matrix))

    def effect_draws(self, X: Any) -> Floats:
        """(draws, n, M) posterior draws of :meth:`effects`."""
        if self.draws is None:
            raise InputError(
                "This rule has no posterior draws: only the default method gives them. Fit again "
                "without penalty, lam or criterion."
            )
        matrix = self.encoder.transform(X)
        check_entries(self.draws[:, :, 0].size * len(matrix), "The draws of the effects")
        moves = self._basis(matrix)[:, self.varying] @ self.draws.transpose(0, 2, 1)
        if self.link.kind == "identity":
            moves -= moves.mean(axis=2, keepdims=True)
        return self._effects(matrix, self._predictors(matrix) + moves)

    def gains(
        self, X: Any, costs: Any = None, eligible: Any = None, *, extrapolate: bool = False
    ) -> Floats:
        """The (n, M) effects net of costs, larger being better; -inf for an arm that is barred."""
        matrix, arms = self._patients(X, extrapolate), np.arange(len(self.treatments))
        check_entries(len(matrix) * len(arms), "The table of gains")
        parts = self._gains(X, matrix, arms, 0 * arms if costs is None else costs, eligible)
        return np.concatenate([np.empty((0, len(arms))), *(gain for _, gain in parts)])

    def predict(
        self,
        X: Any,
        costs: Any = None,
        eligible: Any = None,
        *,
        capacity: Any = None,
        budget: float | None = None,
        prices: Any = None,
        extrapolate: bool = False,
    ) -> np.ndarray:
        """Recommend one arm for each row; among tied arms, the first by ``priority``.

        Parameters
        ----------
        X : table or (n, p) array
        costs : dict or series by arm, (M,) array, or (n, M) table, optional
            What each arm costs, on the outcome's scale. An arm left out of a dict is free.
        eligible : list of arms, dict or series by arm, or (n, M) table of booleans, optional
            The arms that may be given. An arm left out of a dict may be given.
        capacity, budget, prices : optional
            Limits on what these patients get together; see :meth:`assign`.
        extrapolate : bool
            Advise also where a modifier lies far outside its range in the training rows.
        """
        if not (capacity is None and budget is None and prices is None):
            limits = {"capacity": capacity, "budget": budget, "prices": prices}
            return self.assign(X, costs, eligible, **limits, extrapolate=extrapolate).treatment
        matrix, order = self._patients(X, extrapolate), np.argsort(self.priority)
        arms = np.empty(len(matrix), dtype=np.intp)
        if costs is None and eligible is None and not self.regions:  # only a tie's first can win
            order = order[np.sort(np.unique(self._ties[1][order], return_index=True)[1])]
        for rows, gain in self._gains(X, matrix, order, costs, eligible):
            arms[rows] = order[gain.argmax(axis=1)]
        return pd.Index(self.treatments, tupleize_cols=False).to_numpy()[arms]

    def assign(
        self,
        X: Any,
        costs: Any = None,
        eligible: Any = None,
        *,
        capacity: Any = None,
        budget: float | None = None,
        prices: Any = None,
        extrapolate: bool = False,
    ) -> "Assignment":
        """The best assignment of these patients under limits, with each limit's shadow price.

        Parameters
        ----------
        capacity : dict, optional
            The most patients that an arm, or a tuple of arms together, may take.
        budget, prices : optional
            The most that may be spent, and what each arm costs of it, given as ``costs`` are.
        """
        from fusionitr.capacity import assign

        order = np.argsort(self.priority)
        gains = self.gains(X, costs, eligible, extrapolate=extrapolate)[:, order]
        if prices is not None:
            prices = numbers_by_arm(prices, self.treatments, X, "prices", absent=0)[:, order]
        labels = [self.treatments[a] for a in order]
        return assign(gains, labels, capacity, budget=budget, prices=prices)

    def predict_proba(
        self,
        X: Any,
        propensity: Any = None,
        costs: Any = None,
        eligible: Any = None,
        *,
        extrapolate: bool = False,
    ) -> Floats:
        """The (n, M) chances of the paper's rule: a draw from the best group, by propensity.

        ``propensity`` is an (n, M) table or one number for each arm, and by default the arms'
        shares of the training rows. Arms of the group that are barred, or that cost more than the
        best arm, are left out. The other arguments are as in :meth:`predict`.
        """
        matrix = self._patients(X, extrapolate)
        shape = (len(matrix), len(self.treatments))
        check_entries(shape[0] * shape[1], "The table of probabilities")
        given = self.shares if propensity is None else propensity
        odds = numbers_by_arm(given, self.treatments, X, "propensity")
        if (odds <= 0).any():
            raise InputError("propensity must be above 0 for every arm.")
        check_sums(odds, "propensity")
        odds, chances = np.broadcast_to(odds, shape), np.empty(shape)
        cost = np.broadcast_to(0.0 if costs is None else self._costs(X, costs), shape)
        for rows, gain in self._gains(X, matrix, np.arange(shape[1]), costs, eligible):
            best = gain.argmax(axis=1, keepdims=True)
            cheap = cost[rows] <= np.take_along_axis(cost[rows], best, axis=1)
            drawn = odds[rows] * ((self.group == self.group[best]) & cheap & (gain > -np.inf))
            chances[rows] = drawn / drawn.sum(axis=1, keepdims=True)
        return chances

    def on_modifiers(self) -> "Rule":
        """The same rule, for tables that hold only the covariates that its advice depends on.

        Those are the modifiers, any that bound a region and, unless the link is the identity,
        those of the main effect.
        """
        main = None if self.link.kind == "identity" else self.main
        used, p = self.varying | (False if main is None else main != 0), len(self.encoder.columns)
        used[[1 + column for region in self.regions for column, _, _ in region.bounds]] = True
        names = self._covariates(used)
        used[1 : 1 + p] = np.isin(self.encoder.covariates, names)[self.encoder.blocks]
        place = (np.cumsum(used[1 : 1 + p]) - 1).tolist()
        terms = tuple(
            Term(tuple(replace(factor, column=place[factor.column]) for factor in term.factors))
            for term, kept in zip(self.terms, used[1 + p :], strict=True)
            if kept
        )
        regions = tuple(
            Region(region.arm, tuple((place[j], low, high) for j, low, high in region.bounds))
            for region in self.regions
        )
        encoder, coef, main = (
            self.encoder.on(names),
            self.coef[:, used],
            None if main is None else main[used],
        )
        return replace(self, encoder=encoder, coef=coef, terms=terms, main=main, regions=regions)

    def _covariates(self, used: Bools) -> list[str]:
        """The covariates behind these columns of ``coef``."""
        blocks = self.encoder.blocks
        columns = np.flatnonzero(used[1 : 1 + len(blocks)]).tolist()
        for k in np.flatnonzero(used[1 + len(blocks) :]):
            columns += self.terms[k].columns
        return [self.encoder.covariates[j] for j in np.unique(blocks[columns])]

    def _patients(self, X: Any, extrapolate: bool) -> Floats:
        """Encode the covariates, and refuse a modifier that is far from any seen at fit."""
        matrix, columns = self.encoder.transform(X), self.encoder.columns
        for name, (low, high) in ({} if extrapolate else self.ranges).items():
            values, reach = matrix[:, columns.index(name)], REACH * (high - low)
            if len(far := values[(values < low - reach) | (values > high + reach)]):
                raise InputError(
                    f"{name!r} was from {low:g} to {high:g} when the rule was fitted, and is far "
                    f"outside that range in {len(far):,} of {len(values):,} rows, such as "
                    f"{far[0]:g}. Check its units and its codes for missing values. To advise all "
                    "the same, pass extrapolate=True (--extrapolate)."
                )
        return matrix

    def _basis(self, matrix: Floats) -> Floats:
        return np.column_stack([np.ones(len(matrix)), matrix, *(t(matrix) for t in self.terms)])

    def _product(self, matrix: Floats, coef: Floats) -> Floats:
        """``_basis(matrix) @ coef.T``, with no copy of the matrix."""
        p = matrix.shape[1]
        product = matrix @ coef[:, 1 : 1 + p].T + coef[:, 0]
        for term, slopes in zip(self.terms, coef[:, 1 + p :].T, strict=True):
            if slopes.any():
                product += np.outer(term(matrix), slopes)
        return product

    @cached_property
    def _ties(self) -> tuple[Floats, Ints]:
        """The distinct rows of ``coef`` and each arm's among them, so that ties stay exact."""
        return np.unique(self.coef + 0.0, axis=0, return_inverse=True)

    def _predictors(self, matrix: Floats, arms: Any = slice(None)) -> Floats:
        rows, twin = self._ties
        return self._product(matrix, rows)[:, twin[arms]]

    def _effects(self, matrix: Floats, predictors: Floats) -> Floats:
        if self.link.kind == "identity" or self.main is None:
            return predictors
        outcomes = self.link(predictors + self._product(matrix, self.main[None]))
        return outcomes - outcomes.mean(axis=-1, keepdims=True)

    def _costs(self, X: Any, costs: Any) -> Floats:
        return numbers_by_arm(costs, self.treatments, X, "costs", absent=0)

    def _gains(
        self, X: Any, matrix: Floats, arms: Ints, costs: Any, eligible: Any
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield some rows and their net gains from these arms, larger being better.

        With no costs only their order matters, so they stay on the predictor's scale.
        """
        shape, sign = (len(matrix), len(self.treatments)), -1.0 if self.smaller_is_better else 1.0
        if costs is not None:
            costs = np.broadcast_to(self._costs(X, costs), shape)
        if eligible is not None:
            eligible = np.broadcast_to(allowed_arms(eligible, self.treatments, X), shape)
        step = max(_CHUNK // len(arms), 1)
        for rows in (slice(start, start + step) for start in range(0, len(matrix), step)):
            if costs is None:
                gain = self._predictors(matrix[rows], arms) * (sign * self.link.direction)
            else:
                effects = self._effects(matrix[rows], self._predictors(matrix[rows]))
                gain = (sign * effects - costs[rows])[:, arms]
            if eligible is not None:
                gain[~eligible[rows][:, arms]] = -np.inf
            if self.regions:
                gain[closed_arms(self.regions, matrix[rows], shape[1])[:, arms]] = -np.inf
                if len(none := rows.start + np.flatnonzero(gain.max(axis=1) == -np.inf)):
                    raise InputError(
                        f"No arm can be given in the rows at {listed(none.tolist())}: when the "
                        "rule was fitted, no eligible arm had patients like them."
                    )
            yield rows, gain

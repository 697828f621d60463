"""A fitted treatment rule, as plain data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.covariates import Encoder, as_table, listed, refuse_gaps
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import arm_table, check_indexes, check_sums

_CHUNK = 100_000  # rows times arms that are scored at once


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """Give the arm ``a`` with the best ``(1, x) @ coef[a]``. It holds no patient's row.

    Attributes
    ----------
    encoder : Encoder
        Turns a table of covariates into ``x``.
    treatments : list
        The labels of the M arms.
    coef : (M, 1 + p) array
        The intercept and slopes of each arm's effect, in the units of the data.
    group : (M,) array
        Each arm's group. Arms of one group have equal rows of ``coef``.
    shares : (M,) array
        Each arm's share of the training rows.
    priority : (M,) array
        Among equally good arms, the one with the lowest number is given.
    smaller_is_better : bool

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
    def modifiers(self) -> list[str]:
        """The covariates whose slope differs between arms."""
        varies = np.ptp(self.coef[:, 1:], axis=0) > 0
        return [self.encoder.covariates[j] for j in np.unique(self.encoder.blocks[varies])]

    def effects(self, X: Any) -> Floats:
        """The (n, M) expected outcomes under each arm, less their mean over the arms."""
        matrix = self.encoder.transform(X)
        check_entries(len(matrix) * len(self.treatments), "The table of effects")
        first, twin = self._distinct()
        return (self.coef[first, 0] + matrix @ self.coef[first, 1:].T)[:, twin]

    def predict(self, X: Any, costs: Any = None, eligible: Any = None) -> np.ndarray:
        """Recommend one arm for each row; within the best group, the arm with the most rows.

        Parameters
        ----------
        X : table or (n, p) array
        costs : dict or series by arm, (M,) array, or (n, M) table, optional
            What each arm costs, in units of the outcome. An arm left out of a dict is free.
        eligible : list of arms, dict or series by arm, or (n, M) table of booleans, optional
            The arms that may be given. An arm left out of a dict may be given.
        """
        matrix = self.encoder.transform(X)
        arms = np.empty(len(matrix), dtype=np.intp)
        order = np.argsort(self.priority)
        if costs is None and eligible is None:  # only a group's first arm can be given
            order = order[np.sort(np.unique(self.group[order], return_index=True)[1])]
        for rows, gain in self._gains(X, matrix, order, costs, eligible):
            arms[rows] = order[gain.argmax(axis=1)]
        return pd.Index(self.treatments, tupleize_cols=False).to_numpy()[arms]

    def predict_proba(
        self, X: Any, propensity: Any = None, costs: Any = None, eligible: Any = None
    ) -> Floats:
        """The (n, M) chances of the paper's rule: a draw from the best group, by propensity.

        ``propensity`` is an (n, M) table or one number for each arm, and by default the arms'
        shares of the training rows. ``costs`` and ``eligible`` are as in :meth:`predict`.
        """
        matrix = self.encoder.transform(X)
        shape = (len(matrix), len(self.treatments))
        check_entries(shape[0] * shape[1], "The table of probabilities")
        odds = self._by_arm(X, self.shares if propensity is None else propensity, "propensity")
        if (odds <= 0).any():
            raise InputError("propensity must be above 0 for every arm.")
        check_sums(odds, "propensity")
        odds, chances = np.broadcast_to(odds, shape), np.empty(shape)
        for rows, gain in self._gains(X, matrix, np.arange(shape[1]), costs, eligible):
            best = odds[rows] * (gain == gain.max(axis=1, keepdims=True))
            chances[rows] = best / best.sum(axis=1, keepdims=True)
        return chances

    def on_modifiers(self) -> "Rule":
        """The same rule, for tables that hold only the modifiers."""
        encoder, names = self.encoder, self.modifiers
        levels = {name: encoder.levels[name] for name in names if name in encoder.levels}
        kept = np.isin(encoder.covariates, names)[encoder.blocks]
        coef = self.coef[:, np.append(True, kept)]
        return replace(self, encoder=Encoder(names, levels), coef=coef)

    def _distinct(self) -> tuple[Ints, Ints]:
        """One arm of each group, and each arm's place among those: a group is scored once."""
        _, first, twin = np.unique(self.group, return_index=True, return_inverse=True)
        return first, twin

    def _gains(
        self, X: Any, matrix: Floats, arms: Ints, costs: Any, eligible: Any
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield some rows and their net gains from these arms, larger being better."""
        shape = (len(matrix), len(self.treatments))
        first, twin = self._distinct()
        coef = self.coef[first] * (-1.0 if self.smaller_is_better else 1.0)
        if costs is not None:
            costs = np.broadcast_to(self._by_arm(X, costs, "costs", absent=0), shape)
        if eligible is not None:
            eligible = np.broadcast_to(self._allowed(X, eligible), shape)
        step = max(_CHUNK // len(arms), 1)
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            gain = (matrix[rows] @ coef[:, 1:].T + coef[:, 0])[:, twin[arms]]
            if costs is not None:
                gain -= costs[rows][:, arms]
            if eligible is not None:
                gain[~eligible[rows][:, arms]] = -np.inf
            yield rows, gain

    def _allowed(self, X: Any, eligible: Any) -> Bools:
        if isinstance(eligible, str):
            eligible = [eligible]
        if isinstance(eligible, set | frozenset):
            eligible = list(eligible)
        if not isinstance(eligible, Mapping) and np.ndim(eligible) == 1:
            given = pd.Series(eligible)
            if pd.api.types.infer_dtype(given) != "boolean":
                if given.duplicated().any() and given.isin([0, 1]).all():
                    raise InputError("eligible lists arms. As a mask, it must hold True and False.")
                self._refuse_unknown(given, "eligible")
                named = {str(label) for label in given}
                eligible = [str(label) in named for label in self.treatments]
        table = self._by_arm(X, eligible, "eligible", absent=1)
        if ((table != 0) & (table != 1)).any():
            raise InputError("eligible must be True or False for each arm.")
        if len(stranded := np.flatnonzero(~table.any(axis=1))):
            raise InputError(f"No arm is eligible in the rows at {listed(stranded.tolist())}.")
        return table.astype(bool)

    def _by_arm(self, X: Any, values: Any, name: str, absent: float | None = None) -> Floats:
        """A finite (1, M) or (n, M) table, with columns in the order of the arms."""
        patients = len(as_table(X))
        if isinstance(values, Mapping | pd.Series):
            given = dict(values.items())
            self._refuse_unknown(given, name)
            rest = {} if absent is None else {str(label): absent for label in self.treatments}
            cells = rest | {str(label): value for label, value in given.items()}
            if any(np.ndim(value) for value in cells.values()):
                raise InputError(f"{name} that vary by patient must be a table, a column an arm.")
            values = pd.DataFrame([cells]).map(_bool_as_number)
        elif isinstance(values, pd.DataFrame):
            check_indexes(X=X, **{name: values})
        elif np.ndim(values) == 1:
            values = [values]
        table = arm_table(values, self.treatments, name)
        if len(table) not in (1, patients):
            raise InputError(f"{name} has {len(table):,} rows, but X has {patients:,}.")
        refuse_gaps({name: int(np.count_nonzero(~np.isfinite(table).all(axis=1)))})
        return table

    def _refuse_unknown(self, labels: Any, name: str) -> None:
        known = {str(label) for label in self.treatments}
        if unknown := [label for label in labels if str(label) not in known]:
            raise InputError(
                f"{name} names {listed(unknown)}, but the arms are {listed(self.treatments)}."
            )


def _bool_as_number(value: Any) -> Any:
    return int(value) if isinstance(value, bool | np.bool_) else value

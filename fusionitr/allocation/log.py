"""A trial's rows, checked and coded by cell. Fused groups of arms take the arms' place here."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.allocation.cells import Cells, canonical_order
from fusionitr.allocation.state import TrialState
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.labels import encode_labels, refuse_lookalikes
from fusionitr.inputs.limits import check_size
from fusionitr.inputs.positions import positions
from fusionitr.inputs.trial import check_indexes


@dataclass(frozen=True, eq=False)
class Log:
    """Each patient's subpopulation and arm, as positions in ``cells``, and outcome or NaN.

    ``members`` lists the arms of each group, if the arms of ``cells`` are groups.
    """

    cells: Cells
    subpopulation: Ints
    arm: Ints
    outcome: Floats
    members: dict[Any, list[Any]] | None

    @classmethod
    def of(
        cls,
        subpopulation: Any,
        treatment: Any,
        outcome: Any,
        subpopulations: Sequence[Any] | None = None,
        treatments: Sequence[Any] | None = None,
        groups: Any = None,
    ) -> "Log":
        """Code three columns. Labels that are not listed are taken from the columns."""
        columns = {"subpopulation": subpopulation, "treatment": treatment, "outcome": outcome}
        for name, values in columns.items():
            if np.ndim(values) != 1 or len(values) != len(subpopulation):
                raise InputError(f"{name} must be a column of values, one for each patient.")
        check_indexes(**columns)
        check_size(rows=len(outcome))
        members = _members(groups)
        if members is not None:
            if treatments is not None:
                raise InputError("The groups name the arms already; leave out the treatments.")
            treatments = [arm for group in members.values() for arm in group]
        subpopulations, row = _coded(subpopulation, subpopulations, "subpopulation", least=1)
        treatments, arm = _coded(treatment, treatments, "treatment", least=2)
        cells = Cells(subpopulations, treatments if members is None else list(members))
        if members is not None:
            arm = np.repeat(np.arange(len(members)), [len(g) for g in members.values()])[arm]
        return cls(cells, row, arm, _outcomes(outcome), members)

    @property
    def known(self) -> Floats:
        """The outcomes that are not pending."""
        return self.outcome[~np.isnan(self.outcome)]

    @property
    def order(self) -> tuple[Ints, Ints]:
        """As :attr:`Cells.order`, but groups go by their arms: their names may be their places."""
        rows, columns = self.cells.order
        if self.members is not None:
            columns = canonical_order([arms[0] for arms in self.sorted_members().values()])
        return rows, columns

    def sorted_members(self) -> dict[Any, list[Any]]:
        """Each group's arms in an order that is the same however they are listed."""
        groups = (self.members or {}).items()
        return {name: [arms[k] for k in canonical_order(arms)] for name, arms in groups}

    def cubes(self, means: Floats) -> Floats:
        """Each cell's sum of the cubed deviations of its outcomes from these means."""
        cubes, cell = np.zeros(means.shape), (self.subpopulation, self.arm)
        np.add.at(cubes, cell, np.nan_to_num(self.outcome - means[cell]) ** 3)
        return cubes

    def state(
        self, smaller_is_better: bool = False, prevalence: Any = None, budget: int | None = None
    ) -> TrialState:
        """The log as a simulation of one run."""
        state = TrialState(1, self.cells.shape[1], self.cells.prevalence(prevalence), budget)
        state.recruit(self.subpopulation, self.arm)
        seen = ~np.isnan(self.outcome)
        merit = -self.known if smaller_is_better else self.known
        state.observe(self.subpopulation[seen], self.arm[seen], merit)
        return state

    def summary(self, state: TrialState, smaller_is_better: bool = False) -> pd.DataFrame:
        """A row for each cell: its patients, how many are pending, and the outcomes so far."""
        observed = state.observed[0]
        means = 0.0 - state.means[0] if smaller_is_better else state.means[0]
        columns = {
            "patients": state.counts[0].astype(int),
            "pending": (state.counts[0] - observed).astype(int),
            "mean": np.where(observed > 0, means, np.nan),
            "sd": np.where(observed > 1, np.sqrt(state.variances[0]), np.nan),
        }
        return self.cells.rows(**columns)


def direction(smaller_is_better: bool | None, groups: Any) -> bool:
    """The direction that was asked for, or else that of the model or rule behind the groups."""
    if smaller_is_better is None:
        return bool(getattr(groups, "smaller_is_better", False))
    return smaller_is_better


def refuse_slip(labels: list[Any], codes: Ints, name: str) -> None:
    """Refuse a label of one row that is nearly a common one: its new cells would get patients.

    Labels whose numbers, signs or single letters differ, as "dose 1" and "dose 2" do, are distinct.
    """

    def marks(word: str) -> list[str]:
        return re.findall(r"\d+|[+-]|\b\w\b", word.replace("_", " "))

    rows = np.bincount(codes)
    words = [unicodedata.normalize("NFKC", str(label)).casefold() for label in labels]
    common = {words[k]: (marks(words[k]), labels[k]) for k in np.flatnonzero(rows >= 5)}
    for k in np.flatnonzero(rows == 1):
        own = marks(words[k])
        alike = [word for word, (theirs, _) in common.items() if theirs == own]
        if near := get_close_matches(words[k], alike, n=1, cutoff=0.82):
            raise InputError(
                f"Only patient {(codes == k).argmax() + 1:,} has the {name} {labels[k]!r}. Is it "
                f"{common[near[0]][1]!r}? If not, list the {name}s with {_listing(name)}."
            )


def _listing(name: str) -> str:
    return f"--{name}s ({name}s= in Python)"


def _members(groups: Any) -> dict[Any, list[Any]] | None:
    if groups is None:
        return None
    if hasattr(groups, "fit") and not hasattr(groups, "groups_"):
        raise InputError("Fit the model before planning over its groups.")
    groups = getattr(groups, "groups_", getattr(groups, "groups", groups))
    if isinstance(groups, list | tuple):
        groups = {f"group {k}": group for k, group in enumerate(groups, 1)}
    if not isinstance(groups, Mapping) or any(
        np.ndim(g) != 1 or not len(g) for g in groups.values()
    ):
        raise InputError("groups must be a fitted SCAF, its rule, or lists of arms.")
    if len(groups) < 2:
        raise InputError(
            "All the arms are in one group, so a trial has no groups to compare. Leave out --rule "
            "(groups= in Python) to compare the single arms."
        )
    return {name: list(group) for name, group in groups.items()}


def _coded(values: Any, given: Any, name: str, least: int) -> tuple[list[Any], Ints]:
    found, codes = encode_labels(values, name)
    if given is not None and np.ndim(given) != 1:
        raise InputError(f"{name}s must be a list of labels.")
    labels = found if given is None else pd.Series(given, dtype=object).tolist()
    if len(labels) < least:
        raise InputError(
            f"The log does not show the trial's {name}s yet. List "
            f"{'them' if least == 1 else 'at least two'} with {_listing(name)}."
        )
    if given is None and len(codes) >= 10 and len(found) > 0.8 * len(codes):
        raise InputError(
            f"{name} must be a few discrete values, but has {len(found):,} in {len(codes):,} "
            f"rows. If a new trial has so many, list them with {_listing(name)}."
        )
    if len(twice := pd.Index(labels)[pd.Index(labels).duplicated()]):
        raise InputError(f"The {name} {twice.tolist()[0]!r} is named twice.")
    refuse_lookalikes(labels, name)
    return labels, positions(found, labels, f"The log's {name}")[codes].astype(np.intp)


def _outcomes(values: Any) -> Floats:
    column = pd.Series(values).reset_index(drop=True)
    if column.dtype.kind in "mM":
        raise InputError("outcome must be numbers, not dates or durations.")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    if len(bad := np.flatnonzero(column.notna() & ~(np.abs(numbers) < 1e100))):
        raise InputError(
            f"outcome must be a finite number, or missing while it is pending, but is "
            f"{str(column[bad[0]])!r} for patient {bad[0] + 1:,} ({len(bad):,} in all)."
        )
    return numbers

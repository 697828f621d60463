"""One data set, checked and held as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.covariates import Encoder, as_numbers, as_table, listed, refuse_gaps
from fusionitr.inputs.labels import encode_labels, encode_treatment
from fusionitr.inputs.limits import check_size
from fusionitr.inputs.outcomes import as_events, as_exposures


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """The rows of a trial or an observational study. Build it with :func:`as_trial`.

    The arrays may share memory with the user's data and must never be written to.

    Attributes
    ----------
    X : (n, p) array
        Encoded covariates in the user's units, without an intercept.
    y : (n,) array
    arm : (n,) array
        Each row's position in ``treatments``, the sorted labels.
    propensity : (n,) array or None
        The known probability of the arm that each row received.
    propensity_table : (n, M) array or None
        The known probability of every arm.
    subject : (n,) array or None
        Codes from 0, without gaps, of the rows that belong together.
    weight : (n,) array
        Positive frequencies.
    rows : (n,) array
        Each row's position among the ``n_given`` rows that the user gave.
    event : (n,) array or None
        For a censored outcome: whether ``y`` is the time of the event, or of the last contact.
    exposure : (n,) array or None
        For a count: the time, or the like, over which it was counted.
    gaps : (n, covariates) array or None
        Where a covariate was missing, and ``X`` holds the encoder's fill.
    dtypes : tuple
        The user's own type of each covariate.
    """

    X: Floats
    y: Floats
    arm: Ints
    treatments: list[Any]
    encoder: Encoder
    propensity: Floats | None
    propensity_table: Floats | None
    subject: Ints | None
    weight: Floats
    rows: Ints
    n_given: int
    event: Bools | None = None
    exposure: Floats | None = None
    gaps: Bools | None = None
    dtypes: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        covariates = len(self.encoder.covariates)
        return f"Trial({len(self):,} rows, {self.n_arms} arms, {covariates} covariates)"

    @property
    def n_arms(self) -> int:
        return len(self.treatments)

    @cached_property
    def kind(self) -> str:
        """The outcome is "censored", a "count" with an exposure, "binary" or "continuous"."""
        if self.event is not None:
            return "censored"
        if self.exposure is not None:
            return "count"
        low, high = self.y.min(), self.y.max()
        two_valued = low < high and ((self.y == low) | (self.y == high)).all()
        return "binary" if two_valued else "continuous"

    @cached_property
    def copies(self) -> Floats:
        """How many rows each stands for: its weight, unless the weights cannot be counts."""
        return self.weight if _are_counts(self.weight) else np.ones(len(self))

    @property
    def arm_sizes(self) -> Floats:
        """The total weight of each arm."""
        return np.asarray(np.bincount(self.arm, self.weight, self.n_arms), dtype=float)

    def take(self, rows: Any) -> "Trial":
        """Select rows by mask or position. All arms and columns stay, even if now empty."""

        def part(values: Any) -> Any:
            return None if values is None else values[rows]

        subject = part(self.subject)
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            arm=self.arm[rows],
            propensity=part(self.propensity),
            propensity_table=part(self.propensity_table),
            subject=None if subject is None else np.unique(subject, return_inverse=True)[1],
            weight=self.weight[rows],
            rows=self.rows[rows],
            event=part(self.event),
            exposure=part(self.exposure),
            gaps=part(self.gaps),
        )


def as_trial(
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
    missing: str = "raise",
) -> Trial:
    """Check the data and turn them into arrays.

    Parameters
    ----------
    X : table or (n, p) array
    y, treatment : (n,) values
    propensity : optional
        One number; each row's probability of the arm it received; a dict from arm to
        probability; or an (n, M) table whose columns are named by arm (an array: sorted by arm).
    subject : (n,) labels, optional
        Marks the rows that belong together.
    sample_weight : (n,) numbers, optional
        Frequencies. Rows of weight 0 are deleted before anything else is checked. If any
        weight is not whole they cannot be counts, so without ``subject`` each row is its own.
    event : (n,) booleans, or 0 and 1, optional
        Makes ``y`` a follow-up time, which ended in the event or was censored.
    exposure : (n,) positive numbers, optional
        Makes ``y`` a count over this much time.
    missing : "raise" or "impute"
        Refuse gaps in the covariates, or fill them with the mean or the commonest level.

    Examples
    --------
    >>> as_trial([[1.0], [2.0], [4.0]], [0, 1, 1], ["b", "a", "b"]).arm
    array([1, 0, 1])
    """
    if treatment is None or y is None:
        raise InputError("Both y and treatment are needed: the outcome and the arm of each row.")
    if missing not in ("raise", "impute"):
        raise InputError(f"missing must be 'raise' or 'impute', but is {missing!r}.")
    if event is not None and exposure is not None:
        raise InputError("Give event, for a censored time, or exposure, for a count; not both.")
    table = as_table(X)
    n_given = len(table)
    check_size(rows=n_given, columns=table.shape[1])
    columns = {"y": y, "treatment": treatment, "subject": subject, "sample_weight": sample_weight}
    columns |= {"event": event, "exposure": exposure}
    check_indexes(X=X, propensity=propensity, **columns)
    y, treatment, subject, sample_weight, event, exposure = (
        None if values is None else as_column(values, name, n_given)
        for name, values in columns.items()
    )
    weight = as_frequencies(sample_weight, n_given)
    if subject is None and not _are_counts(weight):
        subject = np.arange(n_given)
    rows = np.flatnonzero(weight)
    kept = rows if len(rows) < n_given else slice(None)
    if len(rows) < n_given:
        table = table.iloc[rows]
    treatments, arm = encode_treatment(treatment[kept])
    outcome = as_numbers(y[kept], "y")
    refuse_gaps({"y": int(np.count_nonzero(~np.isfinite(outcome)))})
    received, every_arm = _propensities(propensity, treatment, treatments, arm, kept)
    encoder = Encoder.fit(table, weight[kept], impute=missing == "impute")
    return Trial(
        X=encoder.transform(table),
        y=np.ascontiguousarray(outcome),
        arm=arm,
        treatments=treatments,
        encoder=encoder,
        propensity=received,
        propensity_table=every_arm,
        subject=None if subject is None else encode_labels(subject[kept], "subject")[1],
        weight=weight[kept],
        rows=rows,
        n_given=n_given,
        event=None if event is None else as_events(event[kept], outcome),
        exposure=None if exposure is None else as_exposures(exposure[kept], outcome),
        gaps=encoder.gaps(table) if encoder.fill else None,
        dtypes=tuple(table.dtypes),
    )


def check_indexes(**inputs: Any) -> None:
    """Raise if two of these pandas objects do not list the same rows in the same order."""
    indexes = [(k, v.index) for k, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise InputError(
                f"The indexes of {first} and {name} disagree, so their rows may not belong "
                f"together. Align them with {name}.loc[{first}.index], or pass {name}.to_numpy() "
                "to match rows by position."
            )


def as_column(values: Any, name: str, n: int) -> np.ndarray:
    """Return one value for each of ``n`` rows, keeping its type."""
    if isinstance(values, str):
        raise InputError(f"{name} must be the values themselves, such as table[{values!r}].")
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    column = np.asarray(values, dtype=None if hasattr(values, "__array__") else object)
    if column.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} must have one value for each of the {n:,} rows of X, but has shape "
            f"{column.shape}."
        )
    return column.reshape(n)


def arm_table(values: Any, treatments: list[Any], name: str) -> Floats:
    """Return a table's columns in the order of the arms: a data frame's by name."""
    if isinstance(values, pd.DataFrame):
        position = {str(label): j for j, label in enumerate(values.columns)}
        position.update({label: j for j, label in enumerate(values.columns)})
        found = [position.get(label, position.get(str(label))) for label in treatments]
        if absent := [label for label, j in zip(treatments, found, strict=True) if j is None]:
            raise InputError(f"{name} has no column for the arms {listed(absent)}.")
        values = values.iloc[:, found].to_numpy()
    table = as_numbers(values, name)
    if table.ndim != 2 or table.shape[1] != len(treatments):
        raise InputError(
            f"{name} must have one column for each of the {len(treatments)} arms, but has shape "
            f"{table.shape}."
        )
    return table


def check_sums(table: Floats, name: str) -> None:
    """Raise unless each row sums to 1, give or take the rounding of its entries."""
    sums = table.sum(axis=1)
    wrong = ~(np.abs(sums - 1) <= 2e-3 + 5e-5 * table.shape[1])
    if wrong.any():
        raise InputError(
            f"Each row of {name} must sum to 1, but {np.count_nonzero(wrong):,} do not; the first "
            f"sums to {sums[wrong][0]:.4g}."
        )


def as_frequencies(values: np.ndarray | None, n: int) -> Floats:
    """Check row weights; ``None`` stands for all ones."""
    weight = np.ones(n) if values is None else as_numbers(values, "sample_weight")
    refuse_gaps({"sample_weight": int(np.count_nonzero(~np.isfinite(weight)))})
    if negative := np.count_nonzero(weight < 0):
        raise InputError(f"sample_weight is negative in {negative:,} rows.")
    if not weight.any():
        raise InputError("There are no rows." if n == 0 else "sample_weight is 0 in every row.")
    return weight


def _are_counts(weight: Floats) -> bool:
    return bool(np.allclose(weight, weight.round(), rtol=1e-9, atol=0))


def _propensities(
    given: Any, treatment: np.ndarray, treatments: list[Any], arm: Ints, kept: Any
) -> tuple[Floats | None, Floats | None]:
    """The probability of the received arm and, if it is known, of every arm."""
    if given is None:
        return None, None
    if isinstance(given, Mapping):
        by_arm = pd.DataFrame([dict(given)])
        row = _probabilities(arm_table(by_arm, treatments, "propensity"))
        check_sums(as_numbers(by_arm.to_numpy(), "propensity"), "propensity")
        return row[0, arm], np.broadcast_to(row, (len(arm), len(treatments)))
    values = as_numbers(
        given.to_numpy() if isinstance(given, pd.DataFrame) else given, "propensity"
    )
    if values.ndim == 0:
        return _probabilities(np.full(len(arm), values)), None
    if values.ndim == 1 or values.shape[1] == 1:
        return _probabilities(as_column(values, "propensity", len(treatment))[kept]), None
    if values.ndim > 2 or len(values) != len(treatment):
        raise InputError(
            f"propensity must have one row for each of the {len(treatment):,} rows of X, and one "
            f"column for each arm, but has shape {values.shape}."
        )
    if not isinstance(given, pd.DataFrame) and len(arm) < len(treatment):
        labels = encode_labels(treatment[~pd.isna(treatment)], "treatment")[0]
        if len(labels) == values.shape[1]:  # it has columns for arms whose weights are all 0
            given = pd.DataFrame(values, columns=labels)
    table = arm_table(given, treatments, "propensity")[kept]
    _probabilities(np.where(table == 0, 1.0, table))  # an arm may be closed to a row
    check_sums(values[kept], "propensity")
    return _probabilities(table[np.arange(len(arm)), arm]), table


def propensity_by_arm(received: Floats, arm: Ints) -> Floats | None:
    """Each arm's propensity, if it is the same in all of the arm's rows."""
    by_arm = np.zeros(arm.max() + 1)
    by_arm[arm] = received
    return by_arm if np.allclose(by_arm[arm], received, rtol=1e-6, atol=0) else None


def _probabilities(values: Floats) -> Floats:
    def count_rows(wrong: np.ndarray) -> int:
        return int(np.count_nonzero(wrong.reshape(len(values), -1).any(axis=1)))

    refuse_gaps({"propensity": count_rows(~np.isfinite(values))})
    for cause, wrong in (("0 or negative", values <= 0), ("above 1", values > 1)):
        if count := count_rows(wrong):
            raise InputError(
                f"propensity is {cause} in {count:,} of {len(values):,} rows. The arm that a row "
                "received must have a probability above 0 and at most 1."
            )
    return values

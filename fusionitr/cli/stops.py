"""Where ``fit`` stops and asks, because the file may not mean what the options say."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fusionitr.errors import InputError
from fusionitr.files import TableFile
from fusionitr.inputs.covariates import listed
from fusionitr.inputs.identifiers import may_count_days, names_a_patient, names_an_identifier

SHARP = 0.89
"""Confounding seldom separates an arm from the rest this well: 1.7 standard deviations."""

_LATER = re.compile(r"(?i)(week|wk|month|day|visit)[\W_]?0?[1-9]|post|after|follow|final|adher")
_ROWS = 4000  # the columns are compared on about this many
_LEAK_COLUMNS = 500  # with more covariates than this, each is compared with the outcome alone
_ASK = "Name the columns known before treatment with --covariates, or the others with --exclude."


def refuse_repeats(file: TableFile) -> None:
    """Raise if a patient has several rows, which would count as several patients."""
    if (name := next((name for name in file.names if _repeats(file, name)), None)) is None:
        return
    patient = file.text(name)
    again = patient.duplicated() & patient.notna()
    example = "COLUMN=VALUE"
    for other in file.names[:200]:  # such as the visit, or the kind of event
        kind = file.text(other)
        if kind.nunique() <= 12 and not pd.concat([patient, kind], axis=1).duplicated().any():
            example = f"{other}={kind.dropna().iloc[0]}"
    raise InputError(
        f"The identifier {name!r} repeats, first in row {file.rows[again.argmax()]} "
        f"({again.sum():,} in all). Keep one row for each patient, as with --where {example}; or "
        f"give --subject {name} if all of a patient's rows measure the same outcome; or "
        "--independent-rows if they are different patients."
    )


def _repeats(file: TableFile, name: str) -> bool:
    if not names_an_identifier(name):
        return False
    # That of a site or a doctor covers many rows, and one for the whole study covers all.
    rows = file.text(name).value_counts()
    return len(rows) > 1 and rows.max() > 1 and (names_a_patient(name) or rows.mean() < 5)


def refuse_serial_dates(X: pd.DataFrame) -> None:
    """Raise if a covariate may be a date that was saved as a number."""
    for name, column in X.select_dtypes("number").items():
        if may_count_days(column.dropna().to_numpy()):
            raise InputError(
                f"{name!r} runs from {column.min():.10g} to {column.max():.10g}, as dates do that "
                "were saved as numbers. Leave it out with --exclude, or name it in --covariates."
            )


def refuse_later_measurements(data: dict[str, Any]) -> None:
    """Raise if a covariate looks as though it was measured after treatment."""
    X = data["X"].sample(min(_ROWS, len(data["X"])), random_state=0)
    text = X.select_dtypes(exclude="number")
    levels = [c == v for _, c in text.items() if c.nunique() <= 12 for v in c.dropna().unique()]
    X = pd.concat([X.select_dtypes("number"), *levels, X[[]]], axis=1).astype(float)
    X = X.loc[:, X.max() > X.min()]
    X = (X - X.mean()).fillna(0.0)
    y, arm = data["y"][X.index], data["treatment"][X.index]
    if len(X) < 10 or X.empty:
        return
    if culprits := X.columns[_give_away(X.to_numpy(), y.to_numpy(float))].unique().tolist():
        raise InputError(
            f"The outcome {y.name!r} is given away by {listed(culprits)}, so some columns were "
            f"measured after treatment. {_ASK}"
        )
    limit = [0.5 if _LATER.search(name) else SHARP for name in X.columns]
    if culprits := X.columns[_separation(X, arm) > limit].unique().tolist():
        raise InputError(
            f"The arms differ sharply in {listed(culprits)}, which may have been measured after "
            f"treatment. {_ASK}"
        )


def _give_away(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A change score is a linear function of centred columns; an amount is 0 when a flag is."""
    if not np.ptp(y):
        return np.zeros(X.shape[1], dtype=bool)
    Z, outcome = X / np.linalg.norm(X, axis=0), (y - y.mean()) / np.linalg.norm(y - y.mean())
    slopes = np.where(np.abs(outcome @ Z) > 1 - 1e-8, 1.0, 0.0)
    if not slopes.any() and Z.shape[1] <= min(_LEAK_COLUMNS, len(Z) / 2):
        slopes = np.linalg.lstsq(Z, outcome, rcond=1e-9)[0]
        slopes *= np.linalg.norm(outcome - Z @ slopes) < 1e-4
    raised = y > y.min()
    telling = min(raised.sum(), (~raised).sum()) >= 20
    flags = telling & ((X.min(axis=0) < X) == raised[:, None]).all(axis=0)
    return flags | (np.abs(slopes) > 1e-3)


def _separation(X: pd.DataFrame, treatment: pd.Series) -> np.ndarray:
    """For each column, the largest area under the ROC curve of one arm against the rest.

    It is 0.5 unless Mann and Whitney's test, at 0.1% over all arms and columns, rules out chance.
    """
    n = len(X)
    ranks = X.rank() - (n + 1) / 2
    by_arm = ranks.groupby(treatment.to_numpy())
    sizes, excess = by_arm.size().to_numpy()[:, None], np.abs(by_arm.sum().to_numpy())
    pairs = np.maximum(sizes * (n - sizes), 1)
    chance = -ndtri(0.0005 / excess.size) * np.sqrt(pairs / n) * ranks.std().to_numpy()
    return 0.5 + (excess / pairs * (excess > chance)).max(axis=0)

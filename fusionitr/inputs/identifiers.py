"""Columns that say which patient or which day a row is, and so are no covariates."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_PATIENT = re.compile(
    r"(pat|patient|pt|u?subj|subject|participant|person|record|rec|case)(id|no|nr|num|number)"
    r"|patient|subject|participant|record|p?id|p?idnum|uuid|mrn"
)
_IDENTIFIER = re.compile(
    r"(?i:[\W_](id|uuid|mrn|(pat|patient|subj|subject|record)id|p?idnum))$|[a-z]I[dD]$"
    r"|^(\(column 1\)|Unnamed: 0)$"  # the row names of R and pandas
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"[0-3]?\d(?P<mark>[-/.]) ?[0-3]?\d(?P=mark) ?(\d\d){1,2}",
    rf"(\d\d?(st|nd|rd|th)?\W*{_MONTH}|{_MONTH}\W+\d\d?(st|nd|rd|th)?\W)\W*(\d\d){{1,2}}",
)
_DATE = re.compile(rf"(?i)([a-z]+,? )?({'|'.join(_DAYS)})([ T,:]+\d\d?:\d\d.*)?")
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(?<!to.)(date|dob\b|dt\b)|birthda|datum|timestamp)|[a-z]Date"
)
_CALENDARS = ((32_874, 54_789), (19_000_101, 20_500_101), (631_152_000, 2_524_608_000))
"""A spreadsheet's days from 1990, yyyymmdd from 1900 and Unix seconds from 1990, all to 2050."""


def names_a_patient(name: str) -> bool:
    """Whether a column of this name has one value for each patient, unlike a site's identifier.

    >>> [names_a_patient(name) for name in ("record_id", "Patient No.", "ID", "site_id")]
    [True, True, True, False]
    """
    return bool(_PATIENT.fullmatch(re.sub(r"[\W_]", "", name).casefold()))


def names_an_identifier(name: str) -> bool:
    """Whether this is the name of an identifier of anything: a patient, a site or a row."""
    return names_a_patient(name) or bool(_IDENTIFIER.search(name))


def are_identifiers(values: np.ndarray) -> bool:
    """Text that seldom repeats, or whole numbers that are sorted or too close to never repeat."""
    n = len(values)
    if values.dtype == object:
        return n >= 10 and len(pd.unique(values)) > n / 2
    if n < 10 or (values != np.rint(values)).any() or len(pd.unique(values)) < n:
        return False
    return bool((np.diff(values) > 0).all() or np.median(np.diff(np.sort(values))) <= n / 10)


def are_dates(labels: Sequence[Any] | np.ndarray) -> bool:
    """Whether most of the labels name a day.

    >>> [are_dates([label]) for label in ("2024-01-31", "1/2/24", "31JAN2024", "1980 Q1")]
    [True, True, True, False]
    """
    top = labels[:100]
    return sum(bool(_DATE.fullmatch(str(label))) for label in top) > len(top) / 2


def counts_days(name: str, values: np.ndarray) -> bool:
    """Whether a column is named as a date, and counts from an origin long before any trial.

    >>> counts_days("visit_date", np.array([45e3])), counts_days("paid_to_date", np.array([9e3]))
    (True, False)
    """
    return values.dtype == float and bool(_DATE_NAME.search(name) and np.abs(values).max() > 3650)


def may_count_days(values: np.ndarray) -> bool:
    """Whether the numbers all lie where a program's dates do, as some salaries would too.

    >>> may_count_days(np.array([45321, 45400.5])), may_count_days(np.array([28000, 45321]))
    (True, False)
    """
    return any(low <= values.min() < values.max() <= high for low, high in _CALENDARS)

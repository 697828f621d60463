"""Columns whose names say that they identify a patient."""

import re

_PATIENT = re.compile(
    r"(pat|patient|pt|u?subj|subject|participant|person|record|rec|case)(id|no|nr|num|number)"
    r"|patient|subject|participant|record|p?id|p?idnum|uuid|mrn"
)


def names_a_patient(name: str) -> bool:
    """Whether a column of this name has one value for each patient, unlike a site's identifier.

    >>> [names_a_patient(name) for name in ("record_id", "Patient No.", "ID", "site_id")]
    [True, True, True, False]
    """
    return bool(_PATIENT.fullmatch(re.sub(r"[\W_]", "", name).casefold()))

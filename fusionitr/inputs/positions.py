"""Labels that a user names, matched to those that are known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.covariates import listed


def positions(labels: Sequence[Any], known: Sequence[Any], name: str) -> Ints:
    """Where each label stands among the known ones. The text "1" finds the number 1."""
    place = {key: i for i, label in enumerate(known) for key in (str(label), label)}
    found = [place.get(label, place.get(str(label), -1)) for label in labels]
    if unknown := [label for label, i in zip(labels, found, strict=True) if i < 0]:
        raise InputError(f"{name} has {listed(unknown)}, which is not among {listed(list(known))}.")
    return np.array(found, dtype=np.intp)

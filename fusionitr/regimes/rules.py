"""A fitted regime: one rule for each stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusionitr.errors import InputError


@dataclass(frozen=True, eq=False)
class StagedRule:
    """The ``rules`` of a regime's stages, in order of time; :func:`load_regime` returns one."""

    rules: list[Any]

    def predict(self, X: Any, stage: int = 0, **options: Any) -> np.ndarray:
        """As :meth:`Regime.predict`."""
        count = len(self.rules)
        if stage not in range(count):
            raise InputError(f"stage must be from 0 to {count - 1}, but is {stage!r}.")
        with within(stage_name(stage, count)):
            return np.asarray(self.rules[int(stage)].predict(X, **options))


@contextmanager
def within(name: str) -> Iterator[None]:
    """Say which stage an error in the input comes from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def stage_name(number: int, count: int) -> str:
    """The name of the stage at this position, counted from 1 for readers."""
    return f"Stage {number + 1} of {count}"

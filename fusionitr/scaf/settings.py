"""The estimator's parameters, checked once at the start of a fit."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.penalties import Penalty

_CHOICES: dict[str, tuple[Any, ...]] = {
    "joint": (True, False),
    "screening": (True, False),
    "group_norm": (2, "inf", np.inf),
    "adaptive": (True, False, "iterated"),
    "search": (True, False),
    "shrink": (True, False),
    "refit": (True, False),
    "criterion": ("auto", "error", "value", "bic"),
    "balance": ("auto", True, False),
    "solver": ("auto", "fista", "clarabel", "scs"),
    "smaller_is_better": (True, False),
}


@dataclass(frozen=True)
class Settings:
    """The parameters of :class:`~fusionitr.SCAF`, which describes them."""

    penalty: Penalty | None
    main_effect: Any
    joint: bool
    screening: bool
    group_norm: Any
    adaptive: bool | str
    cap: float
    search: bool
    shrink: bool
    refit: bool
    criterion: str
    lam: float | None
    n_groups: int | None
    n_lams: int
    balance: bool | str
    propensity_model: Any
    cv: Any
    solver: str
    smaller_is_better: bool
    n_jobs: int | None
    random_state: Any

    @classmethod
    def of(cls, model: Any) -> "Settings":
        """Those of an estimator, or of a subclass with parameters of its own."""
        return cls(*(getattr(model, field.name) for field in fields(cls)))

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            self._require(name, np.ndim(value) == 0 and value in choices, f"one of {choices}")
        self._require(
            "penalty",
            self.penalty is None or isinstance(self.penalty, Penalty),
            "an instance of a subclass of Penalty",
        )
        self._require(
            "main_effect",
            self.main_effect in ("auto", "linear") if self.named_main else self._is_regressor(),
            "'auto', 'linear' or a scikit-learn regressor",
        )
        self._require("cap", within(self.cap, Real, 1e-6), "a positive number")
        self._require("lam", self.lam is None or within(self.lam, Real, 0), "a number from 0")
        groups = self.n_groups is None or within(self.n_groups, Integral, 1)
        self._require("n_groups", groups, "a whole number from 1")
        self._require("n_lams", within(self.n_lams, Integral, 2), "a whole number from 2")
        jobs = self.n_jobs is None or (within(self.n_jobs, Integral, -1e9) and self.n_jobs != 0)
        self._require("n_jobs", jobs, "None or a whole number other than 0")
        if self.lam is not None and self.n_groups is not None:
            raise InputError("Give lam or n_groups, not both: each fixes the cut of the tree.")

    @property
    def named_main(self) -> bool:
        return isinstance(self.main_effect, str)

    @property
    def fixed(self) -> bool:
        """Whether the user has chosen the cut, so that nothing is tuned."""
        return self.lam is not None or self.n_groups is not None

    @property
    def searches(self) -> bool:
        """Whether groups may leave the path: only weights can bring them back onto one.

        A user's penalty or lambda is never overruled, and a penalised fit exists only on the path.
        """
        free = self.penalty is None and self.lam is None and (self.shrink or self.refit)
        return bool(self.search and self.adaptive and free)

    @property
    def criterion_name(self) -> str:
        if self.fixed:
            return "fixed lambda" if self.n_groups is None else "fixed number of groups"
        names = {"value": "held-out IPW value", "bic": "BIC"}
        return names.get(self.criterion, "held-out squared error")

    def _is_regressor(self) -> bool:
        return hasattr(self.main_effect, "fit") and hasattr(self.main_effect, "predict")

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {what}, but is {getattr(self, name)!r}.")


def within(value: Any, kind: Any, least: float) -> bool:
    """Whether this is a finite number of this kind, from ``least`` up."""
    return isinstance(value, kind) and not isinstance(value, bool) and least <= value < np.inf

"""The estimator's parameters, checked once at the start of a fit."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.learners import offers
from fusionitr.losses import Cox, LeastSquares, Logistic, Poisson, loss_class
from fusionitr.penalties import AnyPenalty
from fusionitr.solvers.convex import SOLVERS

_CHOICES: dict[str, tuple[Any, ...]] = {
    "effects": ("auto", "linear"),
    "missing": ("raise", "impute"),
    "group_by": ("effects", "slopes"),
    "joint": (True, False),
    "screening": (True, False),
    "group_norm": (2, "inf", np.inf),
    "adaptive": (True, False, "iterated"),
    "shrink": (True, False),
    "refit": (True, False),
    "criterion": ("auto", "error", "value", "bic"),
    "balance": ("auto", True, False),
    "solver": SOLVERS,
    "smaller_is_better": (True, False),
}


@dataclass(frozen=True)
class Settings:
    """The parameters of :class:`~fusionitr.SCAF`, which describes them."""

    penalty: AnyPenalty | None
    loss: Any
    effects: str
    missing: str
    horizon: float | None
    group_by: str
    main_effect: Any
    joint: bool
    screening: bool
    group_norm: Any
    adaptive: bool | str
    cap: float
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
            self.penalty is None or isinstance(self.penalty, AnyPenalty),
            "an instance of a subclass of Penalty",
        )
        self._require(
            "main_effect",
            self.main_effect in ("auto", "linear") if self.named_main else self._is_regressor(),
            "'auto', 'linear' or a scikit-learn regressor",
        )
        self._require(
            "horizon", self.horizon is None or within(self.horizon, Real, 1e-300), "a time"
        )
        self._require(
            "cv", not isinstance(self.cv, Integral) or int(self.cv) > 1, "at least 2 folds"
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
        if self.group_by == "slopes" and self.for_the_path:
            raise InputError(
                f"group_by='slopes' needs the averaging model, but {self.for_the_path[0]} calls "
                "for the path method. There, use a penalty that leaves out the first column."
            )

    @property
    def named_main(self) -> bool:
        return isinstance(self.main_effect, str)

    @property
    def for_the_path(self) -> list[str]:
        """The settings that call for the path method. With none, the averaging model is used."""
        likelihoods = (LeastSquares, Logistic, Poisson, Cox)
        asked = {
            "penalty": self.penalty is not None,
            "loss": self.loss != "auto" and loss_class(self.loss) not in likelihoods,
            "lam": self.lam is not None,
            "criterion": self.criterion != "auto",
            "shrink": not self.shrink,
            "refit": self.refit,
            "joint": not self.joint,
            "adaptive": self.adaptive is not True,
            "group_norm": self.group_norm != 2,
        }
        return [name for name, given in asked.items() if given]

    def _is_regressor(self) -> bool:
        return hasattr(self.main_effect, "fit") and offers(self.main_effect, "predict")

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {what}, but is {getattr(self, name)!r}.")


def within(value: Any, kind: Any, least: float) -> bool:
    """Whether this is a finite number of this kind, from ``least`` up."""
    return isinstance(value, kind) and not isinstance(value, bool) and least <= value < np.inf

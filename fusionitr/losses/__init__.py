"""Losses of the linear predictor, with one row of coefficients for each arm."""

from typing import Any

from fusionitr.errors import InputError
from fusionitr.losses.base import Loss
from fusionitr.losses.cox import Cox
from fusionitr.losses.huber import Huber
from fusionitr.losses.least_squares import LeastSquares
from fusionitr.losses.logistic import Logistic
from fusionitr.losses.moments import arm_moments
from fusionitr.losses.poisson import Poisson

__all__ = ["Cox", "Huber", "LeastSquares", "Logistic", "Loss", "Poisson", "arm_moments"]

LOSSES: dict[str, type[Loss]] = {
    "squared": LeastSquares,
    "logistic": Logistic,
    "poisson": Poisson,
    "huber": Huber,
    "cox": Cox,
}


def loss_class(loss: Any) -> type[Loss]:
    """The class that a name in ``LOSSES`` stands for, or a subclass of :class:`Loss` as it is."""
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    if isinstance(loss, type) and issubclass(loss, Loss):
        return loss
    raise InputError(f"loss must be one of {list(LOSSES)} or a subclass of Loss, not {loss!r}.")

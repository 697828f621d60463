"""From a linear predictor to the outcome's own scale, as plain data."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fusionitr.inputs.arrays import Floats

SCALES = {
    "identity": "mean outcome",
    "logit": "probability",
    "log": "rate",
    "survival": "mean survival",
    "table": "mean outcome",
}


@dataclass(frozen=True)
class Link:
    """The expected outcome at each value of the predictor.

    Attributes
    ----------
    kind : str
        "identity"; "logit", for an outcome with the two values in ``outcomes``; "log", for a rate;
        "survival", where the predictor is a log hazard ratio; or "table", for a user's own loss.
        The last two interpolate ``outcomes`` between ``predictors``.
    horizon : float or None
        The time up to which survival is averaged.

    Examples
    --------
    >>> Link("logit", outcomes=(0.0, 1.0))(np.array([0.0, np.log(3)]))
    array([0.5 , 0.75])
    """

    kind: str = "identity"
    predictors: tuple[float, ...] = ()
    outcomes: tuple[float, ...] = ()
    horizon: float | None = None

    def __call__(self, eta: Floats) -> Floats:
        match self.kind:
            case "identity":
                return eta
            case "logit":
                return self.outcomes[0] + (self.outcomes[1] - self.outcomes[0]) * expit(eta)
            case "log":
                return np.exp(eta)
        return np.asarray(np.interp(eta, self.predictors, self.outcomes))

    @property
    def direction(self) -> float:
        """1 if the outcome rises with the predictor, and -1 if it falls."""
        return -1.0 if self.outcomes and self.outcomes[-1] < self.outcomes[0] else 1.0

    @property
    def scale(self) -> str:
        """What the outcome's scale is called."""
        return SCALES[self.kind] + ("" if self.horizon is None else f" up to {self.horizon:g}")

"""The size at which a simulated power curve meets its target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

_NEAR = np.log(2.1)  # the curve is taken as straight over this distance in log size
_PRIOR_PRECISION = np.diag([0.1, 1.0])


@dataclass(frozen=True)
class Crossing:
    """A size, the factor by which it may be off (95%), and the fitted curve around it."""

    size: float
    factor: float
    line: pd.Series

    @classmethod
    def find(cls, runs: pd.DataFrame, measure: str, target: float, near: float) -> "Crossing":
        """Fit the log odds of recovery, or the log of the mean regret, as a line in log size.

        The fit is by Fisher scoring, to the runs of about the size ``near``. A faint prior, that
        the curve meets the target there with a slope of 1 in the right direction, keeps it finite
        when all those runs came out alike. The error is from the sandwich and the delta method.

        >>> sizes = np.repeat([50, 100, 200], 100)
        >>> runs = pd.DataFrame({"n": sizes, "regret": 8 / sizes})
        >>> round(Crossing.find(runs, "regret", 0.05, near=100).size)
        160
        """
        local = runs[np.abs(np.log(runs["n"] / near)) <= _NEAR]
        x, y = np.log(local["n"].to_numpy() / near), local[measure].to_numpy()
        design, chance = np.column_stack([np.ones(len(x)), x]), measure == "recovery"
        goal, direction = (logit(target), 1.0) if chance else (np.log(target), -1.0)
        inverse_link = expit if chance else np.exp
        coef = prior = np.array([goal, direction])
        for _ in range(50):
            mean = inverse_link(design @ coef)
            weight, residual = (mean * (1 - mean), y - mean) if chance else (1.0, y / mean - 1)
            inverse = np.linalg.inv(design.T * weight @ design + _PRIOR_PRECISION)
            step = inverse @ (design.T @ residual - _PRIOR_PRECISION @ (coef - prior))
            coef = coef + step / max(np.abs(step).max(), 1)
        slope = direction * max(direction * coef[1], 0.1)
        shift = float(np.clip((goal - coef[0]) / slope, -_NEAR, _NEAR))
        error = np.linalg.norm(design @ inverse @ [1, shift] * residual / slope)
        along = np.linspace(x.min(), x.max(), 30)
        line = pd.Series(inverse_link(coef[0] + coef[1] * along), near * np.exp(along))
        return cls(float(near * np.exp(shift)), float(np.exp(min(1.96 * error, 50))), line)

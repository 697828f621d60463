"""The outcome with its loss, and the weighted least-squares problem that stands in for that."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.links import Link
from fusionitr.inputs.outcomes import default_horizon
from fusionitr.inputs.trial import Trial
from fusionitr.losses import Cox, Huber, LeastSquares, Logistic, Loss, Poisson, loss_class
from fusionitr.losses.huber import EFFICIENT, NORMAL_MAD

_BY_KIND = {"continuous": "squared", "binary": "logistic", "count": "poisson", "censored": "cox"}

SLIP = 20.0
"""An outcome is a slip of the pen if it is this many times as far from the median as any other.

Under a power-law tail with a finite variance, the largest value is that far out in under one data
set in 400. Two large values of like size are therefore always data.
"""


@dataclass(frozen=True, eq=False)
class Outcome:
    """The user's outcome is ``centre + scale * y``. ``extra`` holds the loss's other row values."""

    trial: Trial
    loss: type[Loss]
    y: Floats
    centre: float = 0.0
    scale: float = 1.0
    extra: dict[str, Any] = field(default_factory=dict)
    horizon: float | None = None

    @classmethod
    def of(cls, trial: Trial, loss: str | type[Loss], horizon: float | None) -> "Outcome":
        """Choose the loss, and check that it suits the outcome."""
        kind, y = loss_class(_BY_KIND[trial.kind] if loss == "auto" else loss), trial.y
        for given, family, what in (
            (trial.event, Cox, "event"),
            (trial.exposure, Poisson, "exposure"),
        ):
            if given is not None and not issubclass(kind, family):
                raise InputError(f"{what} needs loss={family.__name__.lower()!r}, not {loss!r}.")
        if issubclass(kind, Cox):
            if trial.event is None:
                raise InputError("loss='cox' needs event: which of the times ended in the event.")
            if horizon is None:
                return cls(
                    trial, kind, y, extra={"event": trial.event}, horizon=default_horizon(trial)
                )
            if not (event := trial.event & (y <= horizon)).any() or horizon > 1.5 * y.max():
                raise InputError(
                    f"horizon must lie after the first event, at {y[trial.event].min():g}, and not "
                    f"far past the last follow-up, at {y.max():g}, but is {horizon:g}."
                )
            return cls(trial, kind, y, extra={"event": event}, horizon=float(horizon))
        if horizon is not None:
            raise InputError("horizon is for censored times: give event as well.")
        if trial.exposure is not None:
            return cls(trial, kind, y, extra={"offset": np.log(trial.exposure)})
        if issubclass(kind, Logistic) and trial.kind == "binary":
            return cls(trial, kind, (y == y.max()).astype(float), y.min(), float(np.ptp(y)))
        if kind not in (LeastSquares, Huber):
            return cls(trial, kind, y)
        centre, scale = _centre_and_scale(y, trial.weight)
        return cls(trial, kind, (y - centre) / (scale or 1.0), centre, scale)

    @property
    def has_link(self) -> bool:
        """Whether the loss is a likelihood whose predictor is a log odds, rate or hazard."""
        return issubclass(self.loss, Logistic | Poisson | Cox)

    @property
    def has_dispersion(self) -> bool:
        """Whether the size of the noise must be estimated."""
        return not issubclass(self.loss, Logistic | Cox)

    @property
    def direction(self) -> int:
        """1 if the outcome rises with the predictor, and -1 for a hazard."""
        return -1 if issubclass(self.loss, Cox) else 1

    @property
    def unit(self) -> float:
        """The predictor's natural unit: 1, unless a user's own loss has the outcome as it came."""
        return 1.0 if self.has_link else _centre_and_scale(self.y, self.trial.weight)[1] or 1.0

    @property
    def unit_free(self) -> Floats:
        """The outcome, standardised."""
        centre, scale = _centre_and_scale(self.y, self.trial.weight)
        return (self.y - centre) / (scale or 1.0)

    def on(self, X: Any, shared: Any, rows: Any, weight: Floats, y: Floats | None = None) -> Loss:
        """The loss on some rows, of which ``X`` and ``shared`` are the columns."""
        trial, y = self.trial, self.y if y is None else y
        labels = np.fromiter(trial.treatments, dtype=object)[trial.arm[rows]]
        extra = {name: values[rows] for name, values in self.extra.items()}
        return self.loss(
            X, y[rows], labels, shared, weight[rows], treatments=trial.treatments, **extra
        )

    def start(self) -> Floats:
        """A first predictor, the same for every row."""
        mean = np.clip(np.average(self.y, weights=self.trial.weight), 1e-6, None)
        if issubclass(self.loss, Logistic):
            level = np.log(mean / max(1 - mean, 1e-6))
        elif issubclass(self.loss, Poisson):
            exposure = np.exp(self.extra.get("offset", 0 * self.y))
            level = np.log(mean / np.average(exposure, weights=self.trial.weight))
        else:
            level = 0.0 if self.loss in (LeastSquares, Cox) else np.median(self.y)
        return np.full(len(self.y), level)

    def working(self, eta: Floats) -> tuple[Floats, Floats]:
        """The response and each row's information, in the quadratic expansion of the loss at eta.

        Huber's loss stands in for any that is neither least squares nor one of the likelihoods.
        """
        if self.loss is LeastSquares:
            return self.y, np.ones(len(eta))
        if not self.has_link:
            size = abs(self.y - eta)
            limit = EFFICIENT * max(np.median(size) / NORMAL_MAD, size.mean() / 2)
            return eta + np.clip(self.y - eta, -limit, limit), np.ones(len(eta))
        first, second = (part / self._pooled.share for part in self._pooled.derivatives(eta))
        # The floor keeps each row's score, and keeps one unlikely event from passing for noise.
        information = np.maximum(second, max(1e-2 * np.median(second), 1e-6 * second.mean()))
        return eta - first / information, information

    def link(self, eta: Floats) -> Link:
        """From the predictor in the user's units to the outcome. ``eta`` are the fitted values."""
        if issubclass(self.loss, Logistic):
            return Link("logit", outcomes=(float(self.centre), float(self.centre + self.scale)))
        if issubclass(self.loss, Poisson):
            return Link("log")
        if self.loss.inverse_link is Loss.inverse_link:
            return Link()
        if self.horizon is None:
            grid = np.linspace(eta.min() - np.ptp(eta) - 1, eta.max() + np.ptp(eta) + 1, 801)
            return Link("table", tuple(grid.tolist()), tuple(self.loss.inverse_link(grid).tolist()))
        grid = np.median(eta) + np.linspace(-10, 10, 401)
        survival = self._mean_survival(eta, grid, self.horizon)
        return Link("survival", tuple(grid.tolist()), tuple(survival.tolist()), self.horizon)

    def _mean_survival(self, eta: Floats, grid: Floats, horizon: float) -> Floats:
        """The area to the horizon under the baseline survival to the power ``exp(grid)``.

        At each event time the baseline falls as Kaplan and Meier's curve does, to the power of
        Breslow's hazard over the crude one, which keeps it right where many times are tied.
        """
        times, first, place = np.unique(self.y, return_index=True, return_inverse=True)
        weight, event = self.trial.weight, self.extra["event"]
        crude = np.bincount(place, weight * event) / np.bincount(place, weight)[::-1].cumsum()[::-1]
        jumps = np.diff((self.working(eta)[1] * np.exp(-eta))[first], prepend=0.0)
        crude = crude.clip(1e-12, 1 - 1e-12)
        hazard = np.cumsum(jumps * -np.log1p(-crude) / crude)
        edges = np.linspace(0, horizon, 1001)
        midway = np.append(0, hazard)[np.searchsorted(times, (edges[1:] + edges[:-1]) / 2, "right")]
        return np.asarray(horizon * np.exp(-np.outer(np.exp(grid), midway)).mean(axis=1))

    @cached_property
    def _pooled(self) -> Loss:
        return self.on(np.ones((len(self.y), 1)), None, slice(None), self.trial.weight)


def slips(trial: Trial) -> Ints:
    """The rows of a continuous outcome that each lie ``SLIP`` times as far out as all the rest."""
    if trial.kind != "continuous" or len(trial) < 20:
        return np.zeros(0, dtype=np.intp)
    distance = abs(trial.y - np.median(trial.y))
    top = np.argpartition(-distance, 5)[:6]
    top = top[np.argsort(-distance[top])]
    far, next_one = distance[top[:-1]], distance[top[1:]]
    apart = (far > SLIP * next_one) & (distance[top[-1]] > 0) & (trial.weight[top[:-1]] < 2)
    apart &= np.bincount(trial.arm)[trial.arm[top[:-1]]] > 5  # a tiny arm may truly be far out
    return top[: int(np.cumprod(apart).sum())]


def _centre_and_scale(y: Floats, weight: Floats) -> tuple[float, float]:
    centre = y[0] + np.average(y - y[0], weights=weight)
    return float(centre), float(np.sqrt(np.average((y - centre) ** 2, weights=weight)))

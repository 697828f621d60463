"""What a plan is judged by. Each criterion gives a loss to each subpopulation.

With ``v[i, j] = variance[i, j] / count[i, j]``, the variance of a cell's mean:

``"variance"``
    The largest over subpopulations of ``sum_j v[i, j]`` (Deng, Pineau and Murphy, 2011).
``"difference"``
    The largest variance of any difference between two arms, ``v[i, j] + v[i, k]``. With two arms
    it is the same as ``"variance"``.
``"worst-error"``
    The largest over subpopulations of ``sum_j Phi(-gap[i, j] / sqrt(v[i, j] + v[i, best]))``
    over the arms j other than the best. This union bound on the chance of choosing a wrong arm
    takes the sample means as normal; it is exact for two arms. A gap smaller than the
    indifference margin, a tie included, counts as the margin.
``"most-found"``
    The sum of the same bounds: the expected number of subpopulations whose best arm is missed.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from fusionitr.allocation.cells import positive
from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats

CRITERIA = ("variance", "difference", "worst-error", "most-found")


@dataclass(frozen=True, eq=False)
class Criterion:
    """A criterion with its ``variances`` and, if it is about errors, its ``gaps``."""

    name: str
    variances: Floats
    gaps: Floats | None = None

    @classmethod
    def named(
        cls, name: str, variances: Floats, means: Floats | None = None, margin: float | None = None
    ) -> "Criterion":
        """Check that the criterion has what it needs. Larger means are better."""
        if name not in CRITERIA:
            raise InputError(f"There is no criterion {name!r}; choose from {', '.join(CRITERIA)}.")
        if name == "variance" or (name == "difference" and variances.shape[1] <= 2):
            return cls("variance", variances)
        if name == "difference":
            return cls(name, variances)
        if means is None or means.shape[1] < 2:
            raise InputError(f"The criterion {name!r} needs the means of at least two arms.")
        gaps = gaps_to_best(means, 0.0 if margin is None else positive(margin, "margin"))
        if not gaps.all():
            raise InputError(
                "Two arms tie for best, so no trial can tell them apart. Give margin, the "
                "smallest difference in means that matters."
            )
        return cls(name, variances, gaps)

    @property
    def is_minimax(self) -> bool:
        return self.name != "most-found"

    def __getitem__(self, rows: Any) -> "Criterion":
        gaps = None if self.gaps is None else self.gaps[rows]
        return replace(self, variances=self.variances[rows], gaps=gaps)

    def log_losses(self, counts: Floats) -> Floats:
        """The log of each subpopulation's loss: error probabilities soon underflow."""
        spread = variance_of_means(self.variances, counts)
        if self.gaps is not None:
            return np.logaddexp.reduce(log_ndtr(-z_scores(self.gaps, spread)), axis=-1)
        if self.name == "difference":
            spread = np.partition(spread, -2, axis=-1)[..., -2:]
        with np.errstate(divide="ignore"):
            return np.log(spread.sum(axis=-1))

    def log_loss(self, counts: Floats) -> float:
        """The log of the whole plan's loss."""
        each = self.log_losses(counts)
        return float(each.max() if self.is_minimax else np.logaddexp.reduce(each))


def variance_of_means(variances: Floats, counts: Floats) -> Floats:
    """``variances / counts``, where a cell without variance has no error even if it is empty."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(variances > 0, variances / counts, 0.0)


def gaps_to_best(means: Floats, margin: float) -> Floats:
    """How far each arm lies below the best, at least ``margin``; infinite for the best itself.

    >>> gaps_to_best(np.array([[1.0, 4.0, 4.0]]), margin=0.5)
    array([[3. , inf, 0.5]])
    """
    best = means == means.max(axis=-1, keepdims=True)
    gaps = np.maximum(means.max(axis=-1, keepdims=True) - means, margin)
    return np.where(best & (best.cumsum(axis=-1) == 1), np.inf, gaps)


def z_scores(gaps: Floats, spread: Floats) -> Floats:
    """Each gap over its standard error, given the variances of the means."""
    best = np.isinf(gaps)
    of_best = np.where(best, spread, 0.0).sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(best, np.inf, gaps / np.sqrt(spread + of_best))

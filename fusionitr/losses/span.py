"""An orthonormal basis of some columns, for regressions that keep their digits."""

from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.losses.schur import NEGLIGIBLE, root_diagonal


class Span:
    """``basis = columns @ back``, orthonormal under row weights ``share`` that sum to 1.

    Columns that repeat others up to rounding add nothing to it. With ``centred``, the span is that
    of the columns less their means, and the equation holds up to a constant.
    """

    def __init__(self, columns: Floats, share: Floats, centred: bool = False) -> None:
        self.share, self.centred, change = share, centred, np.eye(columns.shape[1])
        constant = constant_column(columns)
        if centred or constant is not None:
            means = mean(columns, share)
            if not centred:
                means[constant] = 0.0
                change[constant] -= means / columns[0, constant]
            columns = columns - means
        triangle: Any = np.linalg.qr(columns * np.sqrt(share)[:, None], mode="r")
        size = root_diagonal(triangle.T @ triangle)
        _, values, vectors = np.linalg.svd(triangle / size, full_matrices=False)
        kept = values**2 > NEGLIGIBLE * values.max(initial=1.0) ** 2
        whitening = (vectors[kept] / size).T / values[kept]
        self.basis, self.back = columns @ whitening, change @ whitening

    def coordinates(self, values: Floats) -> Floats:
        """The regression on the basis of an (n,) vector, or of each column of an (n, k) matrix."""
        return (self.basis.T * self.share) @ values

    def residuals(self, values: Floats) -> Floats:
        """What that regression leaves."""
        left = values - self.basis @ self.coordinates(values)
        return left - self.share @ left if self.centred else left


def constant_column(columns: Floats) -> int | None:
    """The last column that holds one number other than 0."""
    first = columns[0]
    candidates = np.flatnonzero((first == columns[-1]) & (first != 0))[::-1].tolist()
    return next((k for k in candidates if (columns[:, k] == first[k]).all()), None)


def mean(columns: Floats, share: Floats | None) -> Floats:
    """Weighted means, which are exact for a constant column."""
    moved = columns - columns[0]
    return columns[0] + (moved.sum(axis=0) / len(moved) if share is None else share @ moved)

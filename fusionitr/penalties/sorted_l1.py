"""The sorted l1 norm, which drops small coefficients and gives others equal sizes."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import as_numbers
from fusionitr.penalties.base import Penalty


class SortedL1(Penalty):
    """SLOPE (Bogdan et al., 2015): ``P(B) = sum over i of w[i] * (the i-th largest |B[a, k]|)``.

    Parameters
    ----------
    q : float between 0 and 1
        Gives Benjamini and Hochberg's weights: for ``p`` entries, ``w[i]`` is the normal quantile
        of ``1 - q * i / 2p``.
    weights : (M * d,) array, optional
        Weights of one's own, which must not rise.

    Examples
    --------
    >>> SortedL1(weights=[3, 1, 1]).prox(np.array([[5.0], [-4.0], [0.5]]), 1.0)
    array([[ 2.5],
           [-2.5],
           [ 0. ]])
    """

    def __init__(self, q: float = 0.1, weights: Any = None) -> None:
        if not 0 < q < 1:
            raise InputError(f"q must be above 0 and below 1, not {q!r}.")
        if weights is not None:
            weights = as_numbers(weights, "weights")
            falls = weights.ndim == 1 and (np.diff(weights, append=0) <= 0).all()
            if not (falls and np.isfinite(weights).all()):
                raise InputError(
                    "weights must be a finite sequence that never rises or is negative."
                )
        self.q, self.weights = float(q), weights

    def expression(self, coef: cp.Expression) -> cp.Expression:
        return cp.dotsort(cp.abs(coef), self._sequence(coef.size))

    def prox(self, coef: Floats, step: float) -> Floats:
        sizes = np.abs(coef, dtype=float).ravel()
        order = np.argsort(-sizes)
        shrunk = sizes[order] - step * self._sequence(len(sizes))
        sizes[order] = np.maximum(isotonic_regression(shrunk, increasing=False).x, 0)
        return np.sign(coef) * sizes.reshape(np.shape(coef)) + 0.0

    def _sequence(self, size: int) -> Floats:
        if self.weights is None:
            return ndtri(1 - self.q * np.arange(1, size + 1) / (2 * size))
        if len(self.weights) != size:
            raise InputError(f"SortedL1 has {len(self.weights)} weights for {size} coefficients.")
        return self.weights

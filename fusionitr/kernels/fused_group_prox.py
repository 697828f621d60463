"""The exact prox of l1 fusion plus the l2 group lasso.

In one column, the answer is ``t * z(t)``, where ``t`` is its norm and, with ``c`` the group lasso's
threshold::

    z(t) = argmin over z   sum_a (mass[a] * t + c) * z[a]**2 / 2 - mass[a] * v[a] * z[a] + fusion(z)

That is a fusion prox. The norm of ``z(t)`` falls as ``t`` grows, and the answer is where it is 1,
or 0 if it is below 1 from the start.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.total_variation import total_variation_prox


@compiled
def fused_group_prox(
    point: Floats, metric: Floats, lam: float, parameters: Floats, flows: Floats, out: Floats
) -> None:
    """Find each column's ``t`` by Newton's method from its last value, kept inside a bracket."""
    arms, columns = point.shape
    weights = parameters.reshape(-1)[columns:].reshape(arms, arms)
    z, mass, target = np.empty((arms, 1)), np.empty((arms, 1)), np.empty((arms, 1))
    for k in range(columns):
        threshold, t = lam * parameters[0, k], 0.0
        for a in range(arms):
            z[a, 0] = out[a, k]
            t += out[a, k] ** 2
        t, low, high = np.sqrt(t) if threshold > 0 else 1.0, -1.0, np.inf
        for _ in range(200):
            for a in range(arms):
                mass[a, 0] = metric[a, k] * t + threshold
                target[a, 0] = metric[a, k] * point[a, k] / mass[a, 0]
            total_variation_prox(target, mass, lam, weights, flows[k : k + 1], z)
            norm, slope = _norm_and_slope(z, mass, metric, k)
            if threshold == 0 or norm == 0 or (t == 0 and norm <= 1) or abs(norm - 1) <= 1e-15:
                break
            low, high = (t, high) if norm > 1 else (low, t)
            newton = max(t + (norm - 1) * norm**2 / slope, 0.0)
            if abs(newton - t) <= 1e-15 * t or high - low <= 1e-15 * t:
                break
            t = newton if low < newton < high else (max(low, 0.0) + high) / 2
        for a in range(arms):
            out[a, k] = t * z[a, 0] + 0.0  # turns -0.0 into 0.0


@compiled
def _norm_and_slope(z: Floats, mass: Floats, metric: Floats, k: int) -> tuple[float, float]:
    """``|z|``, and the rate at which ``|z|**2 / 2`` falls with ``t`` while the ties hold."""
    squares = slope = 0.0
    for a in range(len(z)):
        growth = total = 0.0
        for b in range(len(z)):
            if z[b, 0] == z[a, 0]:
                growth, total = growth + metric[b, k], total + mass[b, 0]
        squares += z[a, 0] ** 2
        slope += z[a, 0] ** 2 * growth / total
    return np.sqrt(squares), slope

r"""
Why FISTA converges, and what its prox does
===========================================

Each iteration takes a gradient step on the loss, which ignores the penalty, and then applies the
penalty's proximal operator, which ignores the data:

.. math::

   \operatorname{prox}(V, s) = \arg\min_B\; \tfrac12 \lVert B - V \rVert^2 + s\,P(B)
"""

import matplotlib.pyplot as plt
import numpy as np

from fusionitr import LeastSquares, solve
from fusionitr.penalties import PairwiseFusion
from fusionitr.plots import plot_convergence

# %%
# The prox fuses
# --------------
# Every arm pulls on every other with the same force, however far apart they are. So arms move in
# straight lines until they meet, and then hold exactly the same number.

point = np.array([[-3.0], [-2.6], [-0.5], [1.8], [2.0], [3.0]])
steps = np.linspace(0, 0.9, 181)
fig, ax = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
ax.plot(steps, [PairwiseFusion().prox(point, step).ravel() for step in steps])
ax.set(xlabel="Step $s$", ylabel="prox$(V, s)$ of each arm")
ax.spines[["top", "right"]].set_visible(False)

# %%
# The whole algorithm
# -------------------
# With a step of :math:`1/L`, where :math:`L` bounds the loss's curvature, the gradient step and
# the prox minimise a bowl that lies above the objective and touches it at the current point. That
# alone is ISTA: it never goes uphill, and its gap falls like :math:`1/k`. FISTA starts each step
# from a little further along the last move, and its gap falls like :math:`1/k^2`.

rng = np.random.default_rng(0)
arm = rng.integers(8, size=400)
X = 0.15 * rng.normal(size=(400, 5)) + rng.normal(size=(400, 1))  # correlated, so it is slow
y = np.where(arm < 4, X[:, 0], -X[:, 1]) + 0.3 * rng.normal(size=400)
loss, penalty, lam = LeastSquares(X, y, arm), PairwiseFusion(), 1e-4

L = max(np.linalg.norm(X[arm == a], 2) ** 2 / len(y) for a in range(8))
coef = ahead = np.zeros(loss.shape)
t = 1.0
for _ in range(2000):
    previous, coef = coef, penalty.prox(ahead - loss.gradient(ahead) / L, lam / L)
    t_next = (1 + np.sqrt(1 + 4 * t**2)) / 2
    ahead, t = coef + (t - 1) / t_next * (coef - previous), t_next

reference = solve(loss, penalty, lam, "clarabel")
print(f"These lines reach {loss.value(coef) + lam * penalty.value(coef):.9f}")
print(f"Clarabel reaches  {reference.objective:.9f}")

# %%
# Momentum and restarts
# ---------------------
# Plain FISTA stays under its bound, but overshoots and ripples. Dropping the momentum whenever it
# points uphill removes the ripples, and is the default.

plot_convergence(loss, penalty, lam, max_iter=1500)
plt.show()

r"""
Write your own loss
===================

A loss needs only a convex cvxpy expression of the linear predictor. Here four arms have the same
mean outcome, but two are far riskier. Least squares cannot tell them apart. A loss for the lower
tail can.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

from fusionitr import LeastSquares, Loss, cluster_tree, lambda_grid, solve, solve_path, verify
from fusionitr.penalties import PairwiseFusion
from fusionitr.plots import plot_paths

rng = np.random.default_rng(0)
arm = rng.choice(["safe A", "safe B", "risky C", "risky D"], 400)
y = np.where(np.char.startswith(arm, "risky"), 3.0, 1.0) * rng.normal(size=400)
X = np.ones((400, 1))

# %%
# Three lines
# -----------
# The check loss :math:`\max(\tau r, (\tau - 1) r)` of the residual :math:`r` is least at the
# :math:`\tau` quantile. The lambda grid, the path and the tree follow.


class LowestDecile(Loss):
    def expression(self, eta):
        return self.share @ cp.maximum(0.1 * (self.y - eta), -0.9 * (self.y - eta))


loss = LowestDecile(X, y, treatment=arm)
path = solve_path(loss, PairwiseFusion(), lambda_grid(loss, PairwiseFusion(), ratio=0.02))
print(cluster_tree(path).cut(n_groups=2))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
plot_paths(solve_path(LeastSquares(X, y, arm), PairwiseFusion()), ax=left)
plot_paths(path, ax=right)
left.set_title("Means")
right.set_title("Lowest deciles")

# %%
# With derivatives
# ----------------
# A smooth loss that gives its first and second derivatives, row by row, is solved by Newton's
# method around FISTA, and has a duality gap. This one is least at an expectile.


class LowExpectile(Loss):
    def expression(self, eta):
        above, below = cp.pos(self.y - eta), cp.pos(eta - self.y)
        return self.share @ (0.05 * cp.square(above) + 0.95 * cp.square(below)) / 2

    def derivatives(self, eta):
        weight = self.share * np.where(self.y > eta, 0.05, 0.95)
        return weight * (eta - self.y), weight


smooth = LowExpectile(X, y, treatment=arm)
print(solve(smooth, PairwiseFusion(), lam=0.01).groups)

# %%
# ``verify`` also checks the derivatives against the expression.

print(verify(smooth, PairwiseFusion(), lam=0.01))
plt.show()

r"""
The reference beside the paper's equations
==========================================

Every fast solver here is checked against a plain cvxpy statement of the problem. This example
types the equations of Ma, Zeng and Liu (2022) straight into cvxpy, and gets the same numbers.
"""

from itertools import combinations

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

from fusionitr import LeastSquares, solve, solve_path, verify
from fusionitr.datasets import make_scenario
from fusionitr.penalties import GroupLasso, PairwiseFusion
from fusionitr.plots import plot_paths

data = make_scenario(1, n=300, random_state=0)
n, arms, arm = len(data.y), 10, data.treatment - 1
Z = np.column_stack([np.ones(n), data.X])
residual = data.y - Z @ np.linalg.lstsq(Z, data.y)[0]  # the outcome less its main effect
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}

# %%
# Equation (5): the group lasso
# -----------------------------
# .. math::
#
#    \min_\xi\; \frac1n \sum_i (\bar y_i - z_i^\top \xi_{a_i})^2
#    + \lambda \sum_k \lVert \xi_{\cdot k} \rVert_2
#
# This loss has no factor of a half, so the paper's :math:`\lambda` is twice ours.

xi = cp.Variable((arms, Z.shape[1]))
fitted = cp.sum(cp.multiply(Z, xi[arm]), axis=1)
objective = cp.sum_squares(residual - fitted) / n + 0.3 * cp.sum(cp.norm(xi, 2, axis=0))
cp.Problem(cp.Minimize(objective)).solve(**TIGHT)

ours = solve(LeastSquares(Z, residual, arm), GroupLasso(), lam=0.3 / 2)
print("Columns kept:", np.flatnonzero(ours.active))
print(f"Largest difference: {abs(ours.coef - xi.value).max():.0e}")

# %%
# Equation (7): pairwise fusion
# -----------------------------
# .. math::
#
#    \min_\beta\; \frac1{2n} \sum_i (\bar y_i - x_i^\top \beta_{a_i})^2
#    + \lambda \sum_{l < t} \omega_{lt} \lVert \beta_l - \beta_t \rVert_1

X = Z[:, :3]
beta, lam = cp.Variable((arms, 3)), cp.Parameter(nonneg=True)
squares = cp.sum_squares(residual - cp.sum(cp.multiply(X, beta[arm]), axis=1)) / (2 * n)
fusion = sum(cp.norm1(beta[a] - beta[b]) for a, b in combinations(range(arms), 2))
problem = cp.Problem(cp.Minimize(squares + lam * fusion))

# %%
# The lines are FISTA's path, and the rings are the solutions of the problem above.

loss = LeastSquares(X, residual, data.treatment)
path = solve_path(loss, PairwiseFusion(), np.geomspace(1e-4, 0.02, 121))
panels = plot_paths(path, columns=[1, 2], groups=data.groups)
for lam.value in path.lams[::12]:
    problem.solve(**TIGHT)
    for k, panel in zip([1, 2], panels, strict=True):
        panel.plot([lam.value] * arms, beta.value[:, k], "ko", markersize=5, fillstyle="none")
        panel.set_title(f"Coefficient of Z{k}", size=10)

# %%
# ``verify`` makes this comparison for any problem, with two conic solvers.

print(verify(loss, PairwiseFusion(), lam=0.005))
plt.show()

r"""
Why adaptive weights matter
===========================

With equal weights, distant arms pull on each other as hard as close ones. The lambda that fuses a
group therefore also drags the groups together. Weights :math:`\min(\text{cap}, 1/\text{distance})`
from a first estimate pull hard within groups and gently between them.
"""

import matplotlib.pyplot as plt
import numpy as np

from fusionitr import LeastSquares, solve, solve_path
from fusionitr.datasets import make_scenario
from fusionitr.penalties import Log, PairwiseFusion
from fusionitr.plots import plot_paths

data = make_scenario(2, n=600, random_state=0)
Z = data.X.assign(intercept=1.0)
loss = LeastSquares(Z[["intercept", "Z1", "Z2"]], data.y, data.treatment, shared=Z)
truth = data.world.coef[:, :3] - data.world.coef[:, :3].mean(axis=0)

# %%
# Three penalties
# ---------------
# ``adapted`` sets the weights once. ``Log`` sets them again after each solve until they settle,
# which minimises a concave penalty.

first = solve(loss, PairwiseFusion(), lam=0).coef
penalties = {
    "Equal weights": PairwiseFusion(),
    "Adaptive weights": PairwiseFusion().adapted(first, cap=100),
    "Reweighted": Log(PairwiseFusion(), cap=100),
}
lams = np.geomspace(1e-5, 0.3, 120)
paths = {name: solve_path(loss, penalty, lams) for name, penalty in penalties.items()}

# %%
# Colours are the true groups and dotted lines their true coefficients.

fig, panels = plt.subplots(1, 3, figsize=(8.4, 3.4), sharey=True, layout="constrained")
for panel, (name, path) in zip(panels, paths.items(), strict=True):
    plot_paths(path, columns=["Z1"], groups=data.groups, ax=panel)
    panel.hlines(truth[::5, 1], lams[0], lams[-1], colors="black", linestyles=":", linewidth=1)
    panel.set(title=name, ylabel="Coefficient of Z1" if panel is panels[0] else "")
    panel.set_xticks([1e-5, 1e-3, 1e-1])
    panel.get_legend().remove()

# %%
# The price in error
# ------------------
# Thick stretches are where the groups are exactly the true ones.

fig, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
for name, path in paths.items():
    error = np.sqrt(((path.coefs - truth) ** 2).mean(axis=(1, 2)))
    right = np.array([solution.groups == data.groups for solution in path])
    [line] = ax.loglog(lams, error, linewidth=1, label=name)
    ax.loglog(lams, np.where(right, error, np.nan), linewidth=4, color=line.get_color())
    print(f"{name}: least error {error.min():.2f}; the true groups at {right.sum()} of the lambdas")
ax.set(xlabel="Penalty \u03bb", ylabel="RMS error of the coefficients")
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
plt.show()

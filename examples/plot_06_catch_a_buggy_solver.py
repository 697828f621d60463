"""
Catch a buggy solver
====================

A solver can be right on every balanced test and wrong on real data. ``check_solver`` runs yours on
seeded, awkward problems, and compares each answer with two conic solvers'.
"""

import matplotlib.pyplot as plt
import numpy as np

from fusionitr import check_solver
from fusionitr.penalties import GroupLasso

# %%
# A group lasso in NumPy
# ----------------------
# It takes a problem and returns one row of coefficients for each arm. Can you see the bug?


def group_lasso(p, weights=1.0):
    share = np.eye(p.n_arms)[p.arm] * p.sample_weight[:, None] / len(p.y)
    gram = np.einsum("ia,ij,ik->ajk", share, p.X, p.X)
    moment = share.T @ (p.X * p.y[:, None])
    step = 1 / np.linalg.eigvalsh(gram).max()
    threshold = step * p.lam * weights
    coef = np.zeros(moment.shape)
    for _ in range(100_000):
        point = coef - step * (np.einsum("ajk,ak->aj", gram, coef) - moment)
        norms = np.maximum(np.linalg.norm(point, axis=0), 1e-300)
        coef, previous = point * np.maximum(1 - threshold / norms, 0), coef
        if abs(coef - previous).max() < 1e-12:
            break
    return coef


# %%
# It has no shared columns, and plain ISTA is too slow for ill-conditioned problems, so we leave
# those out. The report names the smallest failure, and what all the failures have in common.

options = {"n_problems": 30, "without": ["shared", "scaled", "correlated", "rank-deficient"]}
before = check_solver(group_lasso, GroupLasso(), **options)
print(before)

# %%
# The fix
# -------
# Nothing passes it the penalty's weights.

after = check_solver(lambda p: group_lasso(p, p.penalty.weights), GroupLasso(), **options)
print(after)

# %%
# Each check keeps a table with a row for each problem.

fig, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.semilogy(before.table["objective gap"].clip(lower=1e-16), "x", color="#d55e00", label="before")
ax.semilogy(after.table["objective gap"].clip(lower=1e-16), ".", color="#0072b2", label="after")
ax.axhline(1e-8, color="grey", linestyle="--", label="tolerance")
ax.set(xlabel="Problem", ylabel="Relative objective gap")
ax.spines[["top", "right"]].set_visible(False)
fig.legend(loc="outside upper center", ncols=3, frameon=False)
plt.show()

"""
A first analysis
================

Fifteen treatments were given to 600 patients. Which treatments act alike, which covariates decide
between them, and what should the next patient get?
"""

import matplotlib.pyplot as plt

from fusionitr import SCAF, cross_fitted_value, verify
from fusionitr.datasets import make_scenario
from fusionitr.plots import plot_dendrogram, plot_paths

# %%
# Fit
# ---
# The data are scenario 2 of Ma, Zeng and Liu (2022). The truth is three groups of five arms, and
# of the ten covariates only ``Z1`` and ``Z2`` change the treatment effect.

data = make_scenario(2, n=600, random_state=0)
model = SCAF(random_state=0).fit(data.X, data.y, treatment=data.treatment)
print(model.summary())

# %%
# The groups
# ----------
# As the penalty grows, arms with like effects merge. The groups are a cut of this tree.

plot_dendrogram(model)

# %%
# Behind the tree are the arms' coefficients, which the penalty draws together.

plot_paths(model, columns=["Z1", "Z2"])

# %%
# The rule, and what it is worth
# ------------------------------
# The rule gives each patient an arm from the best group. Its value is estimated on rows that it
# was not learned from, beside that of giving everyone the best single arm.

print(model.predict(data.X.head()))
print(cross_fitted_value(model, data.X, data.y, data.treatment, random_state=0))

# %%
# Is the optimum right?
# ---------------------
# Two conic solvers solve the chosen problem again, from its cvxpy statement.

print(verify(model.loss_, model.solution_.penalty, model.lam_).summary)
plt.show()

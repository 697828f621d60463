r"""
Write your own penalty
======================

A penalty needs only a convex cvxpy expression. Here is one that the package lacks: each column's
range over the arms, :math:`\sum_k (\max_a B_{ak} - \min_a B_{ak})`. It gathers the arms at the two
extremes, which suits a belief that a treatment either works or does not.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

from fusionitr import SCAF, check_penalty, compare_penalties
from fusionitr.datasets import make_scenario
from fusionitr.penalties import GraphFusion, PairwiseFusion, Penalty, class_graph
from fusionitr.plots import plot_comparison, plot_dendrogram

# %%
# Three lines
# -----------
# ``coef`` has one row for each arm. The lambda grid, the path, the tree and the tuning follow.
# The expression is read as a sum of maxima, and runs on our compiled solver.


class Spread(Penalty):
    def expression(self, coef):
        return cp.sum(cp.max(coef, axis=0) - cp.min(coef, axis=0))


data = make_scenario(1, n=600, random_state=0)
model = SCAF(penalty=Spread(), random_state=0).fit(data.X, data.y, data.treatment)
print(model.groups_, model.solution_.solver)
plot_dendrogram(model)

# %%
# Add a prox, and check it
# ------------------------
# With a prox, FISTA takes over. This one shaves a total of ``step`` off the top of
# each column and adds as much at the bottom, unless the two levels would cross.


class FastSpread(Spread):
    def prox(self, coef, step):
        rising, count = np.sort(coef, axis=0), np.arange(1, len(coef) + 1)[:, None]
        low = ((rising.cumsum(axis=0) + step) / count).min(axis=0)
        high = ((rising[::-1].cumsum(axis=0) - step) / count).max(axis=0)
        return np.where(low < high, np.clip(coef, low, high), coef.mean(axis=0))


print(check_penalty(FastSpread()))

# %%
# Is it any good?
# ---------------
# Compare it with others on the same folds, now on a smaller trial that has three groups. The last
# penalty is told wrong drug classes, and can fuse arms only within them.

data = make_scenario(2, n=300, random_state=0)
penalties = {
    "l1 fusion": PairwiseFusion(),
    "spread": FastSpread(),
    "wrong classes": GraphFusion(class_graph({arm: arm % 3 for arm in range(1, 16)})),
}
comparison = compare_penalties(penalties, data.X, data.y, data.treatment, cv=3, random_state=0)
print(comparison)
plot_comparison(comparison)
plt.show()

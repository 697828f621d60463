"""
Reading the tree, with a path that splits
=========================================

Under unequal weights, two arms can fuse and then part again. The tree records only the merges that
last, and reports the others as splits.
"""

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

from fusionitr import LeastSquares, cluster_tree, fusion_graph, solve_path
from fusionitr.penalties import GraphFusion
from fusionitr.plots import plot_dendrogram, plot_paths

# %%
# Four arms, one number each
# --------------------------
# Arm b starts below a, and is tied strongly to the distant c. On its way up it meets a, and drags
# it along until the weak tie between them gives way.

loss = LeastSquares(np.ones((4, 1)), [2.0, 0.0, 20.0, 22.0], treatment=["a", "b", "c", "d"])
ties = nx.Graph()
ties.add_weighted_edges_from([("a", "b", 1), ("b", "c", 4), ("c", "d", 5)])
path = solve_path(loss, GraphFusion(ties), np.linspace(0, 2.5, 501))

[ax] = plot_paths(path, ax=plt.subplots(figsize=(6.4, 3.8), layout="constrained")[1])
ax.set(title="", ylabel="Arm's coefficient", xscale="linear", xlim=(0, 2.5))
together = [solution.lam for solution in path if ["a", "b"] in solution.groups]
ax.axvspan(min(together), max(together), color="0.92", zorder=0)
ax.annotate(
    "a and b are fused here",
    (max(together), 1),
    (0.35, 1),
    arrowprops={"arrowstyle": "->"},
    va="center",
)

# %%
# At each lambda, the groups are the connected components of the graph of fused arms.

for solution in (path[4], path[40], path[100], path[300], path[500]):
    components = [sorted(group) for group in nx.connected_components(fusion_graph(solution))]
    print(f"lambda {solution.lam:.2f}: {components}")

# %%
# The tree
# --------
# A pair's height is the lambda from which it stays together. So a joins last, though it was the
# first to touch b. Read heights as the penalty needed to hold arms together, not as distances.

tree = cluster_tree(path)
plot_dendrogram(tree, lam=1.5)
print(tree.merges)
print(tree.splits)
plt.show()

"""
The averaging model: one posterior, three readings
==================================================

Twelve arms fall into three groups. With few patients no grouping is sure, and yet the data already
say something about whom to give what. The default keeps these two questions apart.
"""

import matplotlib.pyplot as plt
import numpy as np

from fusionitr import SCAF
from fusionitr.datasets import World
from fusionitr.plots import plot_dendrogram

centres = np.array([[0.0, 0.6, 0.0, 0.0], [0.0, -0.6, 0.0, 0.0], [0.25, 0.0, 0.5, 0.0]])
world = World(np.repeat(centres, 4, axis=0))
trials = {n: world.sample(n, random_state=1) for n in (150, 600, 2400)}
models = {n: SCAF(random_state=0).fit(**data.arguments) for n, data in trials.items()}

# %%
# The posterior
# -------------
# The sampler visits partitions of the arms in proportion to their probability. ``together_`` is how
# often it put each two arms in one group.

figure, panels = plt.subplots(1, 3, figsize=(8.4, 3), layout="constrained")
for panel, (n, model) in zip(panels, models.items(), strict=True):
    image = panel.imshow(
        model.together_, cmap="Blues", vmin=0, vmax=1, extent=(0.5, 12.5, 12.5, 0.5)
    )
    panel.set(title=f"{n:,} patients", xticks=[1, 5, 9], yticks=[1, 5, 9])
figure.colorbar(image, label="Probability together")

# %%
# The rule
# --------
# It is the posterior mean. Each arm borrows from the others as far as they are likely to be its
# like, so the rule can gain before any group can be named.

by_chance = world.score(lambda X: np.resize(world.treatments, len(X))).regret
print(f"Arms at random lose {by_chance:.2f} beside the best rule.")
for n, model in models.items():
    chances = model.modifier_probability_.round(2).to_dict()
    print(f"{n:,} patients: loses {world.score(model).regret:.2f}; modifiers {chances}")

# %%
# The tree and the groups
# -----------------------
# The tree is a convex fusion path whose weights come from that mean. The number at a merge is the
# probability that all its arms share a group. The groups are the cut that is least likely to be
# regretted, where parting two like arms costs more than merging two unlike ones.

plot_dendrogram(models[600])
print(models[600].tuning_)
plt.show()

"""
Answers for the referee
=======================

A trial has a placebo and five drugs, and its outcome is a response. Which of the groups that were
found really differ? Which drugs beat placebo? How sure is the advice for one patient, and how large
must the next trial be?
"""

import matplotlib.pyplot as plt
import numpy as np

from fusionitr import SCAF, compare_arms, compare_groups, patient_effects, plan_trial
from fusionitr.datasets import Binary, World
from fusionitr.plots import plot_forest, plot_power

# %%
# Arm 1 is the placebo, and arms 2 and 3 do nothing. Arms 4 to 6 help, the more so as Z1 grows.

world = World(np.repeat([[-1.5, 0.0, 0.0], [-0.5, 1.0, 0.0]], 3, axis=0), outcome=Binary())
data = world.sample(1800, random_state=0)
model = SCAF(random_state=0).fit(**data.arguments)

# %%
# Which groups differ, and which arms are alike?
# ----------------------------------------------
# The intervals allow for the groups having been chosen on these data. Sharing a group does not
# show that arms are alike; a ``bound`` below the margin, here 20 points of response, does.

groups = compare_groups(model, **data.arguments, margin=0.2)
print(groups, groups.slopes.round(3).to_string(), sep="\n")

# %%
# Each arm against placebo
# ------------------------
# The best arm's estimate is lower than in the table, since it was picked for coming first.

arms = compare_arms(**data.arguments, control=1)
print(arms)
plot_forest(arms, groups=model.groups_)

# %%
# One patient at a time
# ---------------------
# The gain over placebo, and the probability that the advice is within 2 points of the best arm.

patients = patient_effects(model, data.X.head(3), margin=0.02, control=1)
print(patients.to_frame()[["recommended", "near_best", "effect_4", "lower_4", "upper_4"]])

# %%
# The next trial
# --------------
# Few runs keep this example quick, and the interval shows what that costs. The default is 600.

plot_power(plan_trial(world, chance=0.8, runs=32, smallest=200))
plt.show()

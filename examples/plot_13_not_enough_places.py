"""
Not enough of the best arms
===========================

Two patients in five would do best on one of five arms, which have places for only one in five.
We find who should get them, what another place is worth, and how to treat patients as they come.
"""

import matplotlib.pyplot as plt
import numpy as np

from fusionitr import SCAF
from fusionitr.datasets import make_scenario
from fusionitr.plots import plot_capacity

data = make_scenario(1, 600, random_state=0)
model = SCAF(random_state=0).fit(data.X, data.y, treatment=data.treatment)
waiting, scarce = data.world.patients(1000, random_state=1), (1, 2, 3, 4, 5)
print(np.isin(model.predict(waiting), scarce).sum(), "of 1,000 would get a scarce arm")

# %%
# Assign the waiting list
# -----------------------
# The places go to those who gain most. The shadow price is the gain of the first patient left out.

result = model.assign(waiting, capacity={scarce: 200})
print(result)

# %%
# What would more places bring?
# -----------------------------
# The first places are worth most, so the curve bends.

plot_capacity(model, waiting, scarce)

# %%
# Patients who come one at a time
# -------------------------------
# Charged as a cost, the shadow price admits about the same share of new patients, without a list.

later = data.world.patients(5000, random_state=2)
arms = model.predict(later, costs=result.shadow_costs)
print(f"{np.isin(arms, scarce).mean():.1%} get a scarce arm")
plt.show()

"""
Design a follow-up trial
========================

An earlier trial compared ten arms. We merge those that act alike, find how many patients a
trial of the groups needs, rehearse it under several policies, and recruit its first patients.
"""

import matplotlib.pyplot as plt
import numpy as np

from fusionitr import SCAF
from fusionitr.allocation import Pilot, next_recruits
from fusionitr.datasets import make_scenario
from fusionitr.plots import plot_allocation, plot_loss_curves

# %%
# The earlier trial
# -----------------
# Patients fall into three stages, and outcomes vary most in the rarest.

data = make_scenario(1, 900, random_state=0)
rng = np.random.default_rng(0)
stage = rng.choice(["early", "middle", "late"], len(data.y), p=[0.55, 0.3, 0.15])
outcome = data.y + rng.normal(scale=np.where(stage == "late", 4.0, 0.5))

model = SCAF(random_state=0).fit(data.X, outcome, treatment=data.treatment)
pilot = Pilot(stage, data.treatment, outcome, groups=model)
print(pilot)

# %%
# How many patients?
# ------------------
# We want every 95% interval for a difference within a stage to have a half-width of at most 1.
# Comparing groups takes far fewer patients than comparing single arms.

plan = pilot.plan(half_width=1)
single = Pilot(stage, data.treatment, outcome).plan(half_width=1)
print(f"{plan.budget:,.0f} patients for the groups, {single.budget:,.0f} for the single arms")
plot_allocation(plan)

# %%
# Rehearse it
# -----------
# The plan trusts the earlier variances. A policy learns them as the trial runs. Here outcomes are
# resampled from the earlier trial, and are seen once in ten patients, twenty patients late.

budget = int(plan.budget)
results = [
    pilot.simulate(budget, policy, runs=500, batch=10, delay=20)
    for policy in ("optimistic", "areoa", "random")
]
plot_loss_curves(results, relative=True)

# %%
# Run it
# ------
# The log is empty at first. Add each patient to it, with the outcome once it is known, and ask
# again with the same seed.

first = next_recruits(
    None, 6, subpopulations=["early", "middle", "late"], groups=model, random_state=8141
)
print(first.recruits.round(3).to_string())
plt.show()

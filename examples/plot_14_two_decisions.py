"""
Two decisions in a row
======================

Patients get one of eight first arms and later one of twelve second arms. The odd first arms look
better at first. The even ones move the patient's state to where the right second arm gains more.
"""

import matplotlib.pyplot as plt

from fusionitr import SCAF, Regime
from fusionitr.datasets import make_two_stage
from fusionitr.plots import plot_regime

data = make_two_stage("delayed", 1500, random_state=0)
regime = Regime([SCAF(random_state=0), SCAF(random_state=0)])
regime.fit(data.X, data.rewards, data.treatment)
print(regime.summary())

# %%
# Each stage has its own groups
# -----------------------------

plot_regime(regime)

# %%
# Looking ahead pays
# ------------------
# A first rule that is fitted to the first outcome alone misses what comes later.

myopic = SCAF(random_state=0).fit(data.X[0], data.rewards[0], treatment=data.treatment[0])


def short_sighted(X, stage):
    return regime.predict(X, stage) if stage else myopic.predict(X)


for name, rule in {"looking ahead": regime, "short-sighted": short_sighted}.items():
    print(f"{name}: regret {data.world.score(rule, n=2000).regret:.3f}")

# %%
# What is it worth?
# -----------------
# Only one patient in 96 got exactly the two arms that the regime gives. Many more got arms of the
# same groups, so we judge the regime that draws from each stage's best group.

print(regime.cross_fitted_value(data.X, data.rewards, data.treatment, randomised=True, cv=3))
plt.show()

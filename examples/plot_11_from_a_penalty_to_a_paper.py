"""
From a new penalty to a paper's table and figure
================================================

Elastic fusion adds a square to the l1 distance between arms, as the elastic net does. Does it beat
l1 fusion where the arms of a group are only nearly alike? For a paper, raise ``runs``, and pass
``n_jobs`` and a ``folder`` to resume from.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

from fusionitr import SCAF, simulation_study
from fusionitr.datasets import World
from fusionitr.penalties import PairwiseFusion, Penalty
from fusionitr.plots import plot_study


class ElasticFusion(Penalty):
    def expression(self, coef):
        first, second = np.triu_indices(coef.shape[0], 1)
        gaps = coef[first] - coef[second]
        return cp.sum(cp.abs(gaps)) + cp.sum_squares(gaps)


alike = np.repeat([[0.3, 1.0, 0.0], [-0.3, -1.0, 0.0]], 3, axis=0)
nearly = alike + np.random.default_rng(0).normal(0, 0.3, alike.shape)
worlds = {"Exact groups": World(alike), "Nearly alike": World(nearly)}
estimators = {"Elastic fusion": SCAF(ElasticFusion()), "l1 fusion": SCAF(PairwiseFusion())}

study = simulation_study(estimators, worlds, sizes=[150, 600], runs=3)
print(study.to_latex(["regret", "groups", "seconds"]))
print(study.ratios("l1 fusion"))
plot_study(study, "regret")
plt.show()

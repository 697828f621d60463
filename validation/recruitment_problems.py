"""Recruitment problems that played no part in choosing the default policy's constants."""

import numpy as np

from fusionitr.datasets.recruitment import RecruitmentProblem

SHAPES = ((2, 2), (5, 2), (10, 2), (2, 3), (4, 3), (6, 3), (3, 4), (5, 4), (2, 6), (4, 5))
SPREADS = ((3, 3), (30, 3), (1, 30), (10, 10), (1, 100))
"""The largest ratio of variances between subpopulations, and between the arms of one."""


def random_problems(seed: int) -> list[RecruitmentProblem]:
    """Twenty problems with log-uniform variances: each shape under two of the spreads."""
    rng = np.random.default_rng(seed)
    problems = []
    for number in range(20):
        subpopulations, arms = shape = SHAPES[number // 2]
        between, within = SPREADS[number % len(SPREADS)]
        variances = between ** rng.random((subpopulations, 1)) * within ** rng.random(shape)
        name = f"{subpopulations}x{arms}, spread {between}/{within}"
        prevalence = rng.dirichlet(np.full(subpopulations, 4.0))
        problems.append(RecruitmentProblem(name, rng.normal(size=shape), variances, prevalence))
    return problems


HELD_OUT = random_problems(seed=20110406)

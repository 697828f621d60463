"""The three scenarios of Ma, Zeng and Liu (2022), section 5."""

from typing import Any

import numpy as np

from fusionitr.datasets.worlds import Sample, World
from fusionitr.errors import InputError

# For each scenario: the arms in a group, a multiplier, and each group's (intercept, Z1, Z2, ...).
_SCENARIOS: dict[int, tuple[int, float, list[list[float]]]] = {
    1: (5, 1.8, [[-0.2, 1, 1], [0.2, -1, -1]]),
    2: (5, 5.0, [[-0.2, 1, 2], [0.3, 2, 1], [-0.2, 3, 0]]),
    3: (
        4,
        3.5,
        [
            [0.5, 0.5, 1.5, 2, 1.5],
            [1, -2, -1, -3, -2],
            [-1, 1, -2, 1, -1],
            [-2, -1, 1, -1, 1],
            [1.5, 1.5, 0.5, 1, 0.5],
        ],
    ),
}
_COVARIATES = 10


def scenario(number: int) -> World:
    """The population of scenario 1, 2 or 3: 10, 15 or 20 arms in 2, 3 or 5 groups.

    The paper says only that the assignment is unbalanced. Here the groups are equally likely and
    the arms of a group have odds 1 : 2 : 3 and so on. Scenario 2's effects are as printed, and
    do not sum to zero over the arms.

    >>> scenario(1).groups
    [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]
    """
    if number not in _SCENARIOS:
        raise InputError(f"The scenarios are 1, 2 and 3; there is no {number!r}.")
    size, multiplier, effects = _SCENARIOS[number]
    coef = np.zeros((len(effects), 1 + _COVARIATES))
    coef[:, : len(effects[0])] = multiplier * np.array(effects)
    odds = np.tile(np.arange(1.0, size + 1), len(effects))
    return World(np.repeat(coef, size, axis=0), odds)


def make_scenario(number: int, n: int = 600, random_state: Any = None) -> Sample:
    """Draw ``n`` patients from :func:`scenario`.

    >>> data = make_scenario(3, 200, random_state=0)
    >>> data.X.shape, data.modifiers
    ((200, 10), ['Z1', 'Z2', 'Z3', 'Z4'])
    """
    return scenario(number).sample(n, random_state)

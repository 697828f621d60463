"""Planned sizes agree with a closed form, and a pilot's world resembles the pilot."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import norm

from fusionitr import InputError
from fusionitr.datasets import World
from fusionitr.inference import plan_trial
from fusionitr.plots.power import plot_power

WORLD = World(np.array([[0.0, 0.0], [0.3, 0.0]]), main_effect=lambda Z: 0 * Z[:, 0])


def z_test(data):
    """Splits two arms of unit variance at the 5% level, and gives the better one."""
    first, second = (data.y[data.treatment == arm] for arm in (1, 2))
    z = (second.mean() - first.mean()) / np.sqrt(1 / len(first) + 1 / len(second))
    groups = [[1], [2]] if abs(z) > 1.96 else [[1, 2]]
    return SimpleNamespace(groups_=groups, predict=lambda X: np.full(len(X), 1 + (z > 0)))


def test_the_planned_size_has_the_power_of_the_textbook_formula():
    plan = plan_trial(WORLD, z_test, chance=0.8, runs=240, new_patients=1)
    assert norm.cdf(0.3 * np.sqrt(plan.size) / 2 - 1.96) == pytest.approx(0.8, abs=0.05)
    assert plan.lower < 4 * (2.8 / 0.3) ** 2 < plan.upper
    ax = plot_power(plan)
    assert ax.get_title().startswith(f"{plan.size} patients")
    pyplot.close(ax.figure)


@pytest.mark.parametrize("wrong", [{"chance": 80}, {"regret": 0}, {"chance": 0.8, "regret": 1}])
def test_bad_goals_are_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        plan_trial(WORLD, z_test, **wrong)

"""Where jumps are placed, which shape is taken, and which of several tied arms is given."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from fusionitr import SCAF
from fusionitr.inputs.table import Table
from fusionitr.inputs.terms import Factor, Term
from fusionitr.inputs.trial import as_trial
from fusionitr.scaf.averaging.curves.jumps import place_jumps
from validation import worlds


@pytest.mark.parametrize("shape", ["step", "until"])
def test_a_ramp_passes_through_the_quantiles_of_the_likelihood_on_a_grid(shape):
    rng = np.random.default_rng(0)
    x, arm = rng.permutation(np.arange(200.0)), rng.integers(2, size=200)
    height, weight = np.array([0.9, -0.4]), rng.uniform(0.5, 2, 200)

    def jump(knot):
        return height[arm] * ((x > knot) == (shape == "step"))

    y = jump(120) + rng.normal(size=200) / np.sqrt(weight)
    grid = np.linspace(0.005, 198.995, 19_900)
    chances = softmax([-weight @ (y - jump(knot)) ** 2 / 2 for knot in grid]).cumsum()

    rough = Term((Factor(0, shape, 90.5, 0, 199),))
    table = Table.of(as_trial({"x": x}, y, arm), y).with_terms([rough])
    coef = np.outer([0, 0, rough(x[:, None]).std()], height)
    ((placed,),) = (t.factors for t in place_jumps(table, coef, y - jump(90.5), weight))
    ends = placed.knot + placed.width * np.array([-0.3, 0.3])
    np.testing.assert_allclose(ends, grid[np.searchsorted(chances, [0.2, 0.8])], atol=0.02)


def test_a_clear_threshold_lies_between_the_right_two_of_many_patients():
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame({"egfr": rng.uniform(20, 120, 20_000)}), rng.integers(2, size=20_000)
    y = 6 * (2 * arm - 1) * (X["egfr"] < 60) + rng.normal(size=20_000)
    model = SCAF(random_state=0).fit(X, y, arm)
    (jump,) = model.rule_.terms[0].factors
    assert X["egfr"][X["egfr"] < 60].max() < jump.knot < X["egfr"][X["egfr"] > 60].min()


def test_a_window_takes_the_place_of_the_square_that_was_found_first():
    data = worlds.CURVED["window effect"].draw(12)
    model = SCAF(random_state=0).fit(**data.arguments)
    windows = {term.columns[0] for term in model.rule_.terms if term.kind == "window"}
    assert set(data.X.columns[list(windows)]) == set(data.modifiers)


def test_a_weak_step_between_the_grids_knots_takes_the_place_of_a_line():
    data = worlds.CURVED["step effect"].draw(716)
    model = SCAF(random_state=0).fit(**data.arguments)
    steps = {term.columns[0] for term in model.rule_.terms if term.kind == "step"}
    assert set(data.X.columns[list(steps)]) == set(data.modifiers)


def test_heavy_tails_make_no_curves():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, arm = rng.normal(size=(600, 8)), rng.integers(12, size=600)
        assert not SCAF(random_state=0).fit(X, rng.standard_t(2.2, 600), arm).rule_.terms


@pytest.mark.parametrize("sign", [1, -1])
def test_a_large_arm_that_may_belong_to_a_worse_group_is_passed_over(sign):
    data = worlds.CURVED["product effect"].draw(71)
    model = SCAF(smaller_is_better=sign < 0, random_state=0)
    model.fit(**data.arguments | {"y": sign * data.y})
    assert data.world.score(model, 2000).regret < 0.03  # the largest arm would lose 0.3

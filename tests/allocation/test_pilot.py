from functools import partial

import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF, InputError
from fusionitr.allocation import Pilot, next_recruits, oracle_allocation

recruit = partial(next_recruits, random_state=0)
GROUPS = [[10, 40], [20], [30, 50, 70]]
NAMES = {arm: f"group {k}" for k, group in enumerate(GROUPS, 1) for arm in group}


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    where, arm = rng.choice(["old", "young"], 500, p=[0.3, 0.7]), rng.choice(list(NAMES), 500)
    outcome = rng.exponential(np.where(where == "old", 3, 1) * np.where(arm == 20, 2, 1))
    return pd.DataFrame({"subpopulation": where, "treatment": arm, "outcome": outcome})


def by_group(trial):
    return trial.groupby(["subpopulation", trial["treatment"].map(NAMES)])["outcome"]


def test_a_plan_over_groups_is_the_oracles_for_their_pooled_rows(trial):
    pilot, variances = Pilot(**trial, groups=GROUPS), by_group(trial).var().unstack()
    pd.testing.assert_frame_equal(pilot.variances, variances)
    expected = oracle_allocation(variances, 300, integer=True, minimum=5)
    pd.testing.assert_frame_equal(pilot.plan(300).table, expected.table)
    fused, single = pilot.plan(half_width=1), Pilot(**trial).plan(half_width=1)
    assert 0.99 < fused.half_width() <= 1
    assert fused.budget < 0.8 * single.budget


def test_a_fitted_model_gives_its_groups_and_its_direction(trial):
    X = np.random.default_rng(1).normal(size=(500, 2))
    slope = trial["treatment"].map(NAMES).map({"group 1": -9, "group 2": 0, "group 3": 9})
    trial = trial.assign(outcome=trial["outcome"] + slope * X[:, 0])
    model = SCAF(smaller_is_better=True, random_state=0)
    with pytest.raises(InputError, match="Fit the model"):
        Pilot(**trial, groups=model)
    model.fit(X, trial["outcome"], treatment=trial["treatment"])
    for fitted in (model, model.rule_):
        pilot = Pilot(**trial, groups=fitted)
        assert (list(pilot.groups.values()), pilot.smaller_is_better) == (model.groups_, True)
        pooled = trial["treatment"].map({a: k for k, g in enumerate(model.groups_) for a in g})
        expected = trial.groupby(["subpopulation", pooled])["outcome"].var().unstack()
        np.testing.assert_allclose(pilot.variances, expected)
        assert 1 < len(pilot.groups) < len(NAMES)


def test_error_criteria_use_the_pilots_means_in_its_direction(trial):
    cells, given = by_group(trial), {"criterion": "most-found", "margin": 0.3, "minimum": 5}
    plan = Pilot(**trial, groups=GROUPS, smaller_is_better=True).plan(300, **given)
    means = -cells.mean().unstack()
    expected = oracle_allocation(cells.var().unstack(), 300, True, means=means, **given)
    np.testing.assert_array_equal(plan.counts, expected.counts)


def test_resampling_draws_each_cells_own_outcomes(trial):
    result = Pilot(**trial, groups=GROUPS).simulate(1030, "random", runs=100, record=1)
    for cell, drawn in result.log().groupby(["subpopulation", "treatment"])["outcome"]:
        assert drawn.isin(by_group(trial).get_group(cell)).all()
    np.testing.assert_allclose(
        result.means.mean(axis=0), by_group(trial).mean().unstack(), rtol=0.04
    )
    np.testing.assert_allclose(result.truth.variances, by_group(trial).var(ddof=0).unstack())
    share = (trial["subpopulation"] == "old").mean()
    assert result.counts[:, 0].sum(axis=1).mean() == pytest.approx(15 + 1000 * share, rel=0.02)


def test_the_planner_compares_groups_and_gives_arms(trial):
    plan = recruit(trial, 300, groups=GROUPS)
    renamed = recruit(trial.assign(treatment=trial["treatment"].map(NAMES)), 300)
    np.testing.assert_array_equal(plan.probabilities, renamed.probabilities)
    recruits = plan.recruits
    assert recruits["treatment"].map(NAMES).tolist() == recruits["group"].tolist()
    assert set(recruits["treatment"]) == set(NAMES)
    sizes = recruits["group"].map({name: len(arms) for name, arms in plan.groups.items()})
    expected = renamed.recruits["treatment_probability"] / sizes
    np.testing.assert_allclose(recruits["treatment_probability"], expected)


def test_an_empty_or_constant_cell_borrows_the_pooled_variance():
    pilot = Pilot(list("xxxxyy"), list("aabbaa"), [0, 2, 1, 1, 0, 4])
    np.testing.assert_allclose(pilot.variances, [[2, 10 / 3], [8, 10 / 3]])
    with pytest.warns(UserWarning, match="2 of 4 cells"):
        assert pilot.plan(100).counts.min() > 10
    with pytest.raises(InputError, match="'b' has 0 patients in subpopulation 'y'"):
        pilot.simulate(100)


def test_mistakes_are_named(trial):
    for change, message in [
        ({"groups": [list(NAMES)]}, "one group"),
        ({"groups": GROUPS[:2]}, "30, 50, 70"),
        ({"groups": [*GROUPS, [10]]}, "10 is named twice"),
        ({"groups": [10, 20]}, "lists of arms"),
        ({"subpopulation": "subpopulation"}, "column of values"),
        ({"outcome": trial["outcome"][::-1]}, "indexes"),
        ({"outcome": trial["outcome"].where(trial.index > 2)}, "outcome"),
        ({"outcome": np.ones(500)}, "variance is unknown"),
    ]:
        with pytest.raises(InputError, match=message):
            Pilot(**dict(trial) | change)
    with pytest.raises(InputError, match="Give one of"):
        Pilot(**trial).plan(100, half_width=1)

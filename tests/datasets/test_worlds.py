"""Each kind of world draws outcomes whose averages are the means that it states."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time

from fusionitr import InputError
from fusionitr.datasets import Binary, Counts, Subjects, Survival, Term, World
from validation import worlds

COEF = np.array([[0.0, 0.5, 0.0], [0.0, 0.5, 0.0], [-1.0, -0.5, 0.0]])


@pytest.mark.parametrize("subjects", [None, Subjects(2, sd=0.8)])
@pytest.mark.parametrize("outcome", [None, Binary(), Counts(dispersion=0.5)])
def test_outcomes_average_to_the_true_means(outcome, subjects):
    terms = [Term(np.multiply, ["Z1", "Z2"], np.array([1.0, 0.0, -1.0]))]
    data = World(COEF, terms=terms, outcome=outcome, subjects=subjects).sample(40_000, 0)
    rate = data.y if data.exposure is None else data.y / data.exposure
    residual = rate - data.means[np.arange(40_000), data.treatment - 1]
    for direction in (1, data.X["Z1"] * data.X["Z2"] * (data.treatment == 1)):
        assert abs(np.mean(residual * direction)) < 4 * np.std(residual * direction) / 200


def test_counts_have_the_stated_variance():
    y = Counts(0.5, (2, 2)).draw(np.random.default_rng(0), np.zeros(50_000), None)["y"]
    assert y.var() == pytest.approx(2 + 0.5 * 2**2, rel=0.04)


def test_mean_survival_is_that_of_kaplan_meier_under_uneven_censoring():
    outcome = Survival(3.0, shape=np.array([0.6, 2.0, 1.0]), dropout=np.array([0.0, 0.2, 0.5]))
    data = World(COEF, outcome=outcome).sample(30_000, 0)
    assert data.groups == [[1], [2], [3]]
    assert data.event[data.treatment == 1].all()
    for arm, truth in enumerate(data.means.mean(axis=0), start=1):
        rows = data.treatment == arm
        curve = KaplanMeierFitter().fit(data.y[rows], data.event[rows])
        assert restricted_mean_survival_time(curve, 3.0) == pytest.approx(truth, abs=0.04)


def test_terms_split_groups_and_name_modifiers():
    world = World(COEF, terms=[Term(np.square, ["Z2"], np.array([1.0, 0.0, 0.0]))])
    assert (world.groups, world.modifiers) == ([[1], [2], [3]], ["Z1", "Z2"])
    assert world.means([[0.0, 2.0]]).tolist() == [[7.0, 3.0, 2.0]]


def test_subjects_share_what_they_are_told_to_and_gaps_hide_only_covariates():
    world = World(COEF, subjects=Subjects(4, same_covariates=True, same_arm=True), missing=0.2)
    data = world.sample(2002, 0)
    assert data.to_frame().groupby("subject")[["Z1", "treatment"]].nunique().max().max() == 1
    assert data.X.isna().mean().tolist() == pytest.approx([0.2, 0.2], abs=0.03)
    assert np.isfinite(data.means).all()
    assert set(data.arguments) == {"X", "y", "treatment", "propensity", "subject"}


@pytest.mark.parametrize(
    "wrong",
    [
        {"terms": [Term(np.square, ["age"], np.ones(3))]},
        {"terms": [Term(np.square, ["Z1"], np.ones(2))]},
        {"missing": 15},
        {"odds": np.exp, "subjects": Subjects(3, same_arm=True)},
    ],
)
def test_impossible_worlds_are_refused(wrong):
    with pytest.raises(InputError):
        World(COEF, **wrong)


def test_the_skewed_world_has_its_best_mean_where_its_median_is_worst():
    frame = worlds.TRAPS["skewed outcome"].sample(30_000, 0).to_frame()
    by_arm = frame.groupby("treatment")["y"]
    assert {by_arm.mean().idxmax(), by_arm.median().idxmin()} <= {1, 2}

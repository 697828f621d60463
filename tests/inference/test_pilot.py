"""Trials drawn from a pilot's world have the fit's means, and the pilot's design."""

import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF
from fusionitr.datasets import Binary, Counts, Subjects, Survival, World
from fusionitr.inference import compare_arms, pilot_world
from fusionitr.inference.regression import subject_correlation
from fusionitr.inputs.trial import as_trial

COEF = np.repeat([[-1.0, 0.0], [0.0, -1.0]], 2, axis=0)


@pytest.mark.parametrize("outcome", [None, Binary(), Counts(0.5), Survival(2.0, 1.5, 0.3, 3.0)])
def test_new_trials_have_the_worlds_means(outcome):
    data = World(COEF, outcome=outcome).sample(500, 0).arguments
    data["treatment"] = np.array(list("_abcd"))[data["treatment"]]
    world = pilot_world(SCAF(random_state=0), **data)
    trial = world.sample(6000, 1).arguments | {"X": None}
    found = compare_arms(**trial, horizon=world.model.horizon_, control="a").arms
    assert found.index.tolist() == list("abcd")
    error = found["standard_error"].max()
    assert found["mean"].to_numpy() == pytest.approx(world.means.mean(axis=0), abs=3 * error)
    assert world.score(lambda X: found.index[world.means.argmax(axis=1)]).regret == 0


def test_subjects_keep_their_size_their_arm_and_their_correlation():
    data = World(COEF, subjects=Subjects(4, same_arm=True)).sample(800, 0).arguments
    world = pilot_world(SCAF(random_state=0), **data)
    new = world.sample(4002, 1)
    by_subject = pd.Series(new.treatment).groupby(new.subject)
    assert (by_subject.nunique().max(), set(by_subject.size())) == (1, {4, 2})
    residual = new.y - world.model.predict_outcome(new.X)[np.arange(4002), new.treatment - 1]
    assert subject_correlation(as_trial(**new.arguments), residual) == pytest.approx(0.5, abs=0.12)

"""A pipeline that ends in SCAF, against SCAF on the columns that the pipeline makes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fusionitr import (
    SCAF,
    InputError,
    Regime,
    compare_groups,
    compare_penalties,
    group_stability,
    make_report,
    patient_effects,
    pilot_world,
    save_regime,
)
from fusionitr.datasets import make_scenario, make_two_stage
from fusionitr.inputs.learners import fit_rule

DATA = make_scenario(1, 300, random_state=0)
MODEL, X = SCAF(random_state=0), DATA.X.iloc[:, :3]
X = X.mask(np.arange(X.size).reshape(X.shape) % 50 == 0)
FILLED, REST = -X.fillna(0), (DATA.y, DATA.treatment)
PIPELINE = make_pipeline(
    SimpleImputer(strategy="constant").set_output(transform="pandas"),
    FunctionTransformer(np.negative),
    MODEL,
)


def test_a_report_and_a_comparison():
    report = make_report(PIPELINE, X, *REST, folds=2, n_resamples=1)
    pd.testing.assert_frame_equal(report.model.coef_, clone(MODEL).fit(FILLED, *REST).coef_)
    assert report.stability.equals(group_stability(PIPELINE, X, *REST, n_resamples=1))
    assert report.evaluation.value.defined
    assert "put new patients through them" in report.notes[-1]
    compared = compare_penalties([None], X, *REST, model=PIPELINE, cv=2)
    assert compared.models["None"][-1].coef_.equals(report.model.coef_)


def test_a_search_is_a_learner_whose_candidates_are_scored():
    search = GridSearchCV(PIPELINE, {"scaf__lam": [100.0, 0.01]}, cv=2, error_score="raise")
    fitted = fit_rule(search, X, DATA.y, treatment=DATA.treatment)
    assert fitted.best_params_ == {"scaf__lam": 0.01}


def test_inference_from_a_fitted_pipeline():
    fitted = clone(PIPELINE).fit(X, DATA.y, scaf__treatment=DATA.treatment)
    assert patient_effects(fitted, X).effect.equals(patient_effects(fitted[-1], FILLED).effect)
    piped, plain = compare_groups(fitted, X, *REST), compare_groups(fitted[-1], FILLED, *REST)
    assert piped.pairs.equals(plain.pairs)
    assert (pilot_world(fitted, X, *REST).means == pilot_world(MODEL, FILLED, *REST).means).all()


def test_a_regimes_pipeline_sees_only_the_patients_of_its_stage(tmp_path):
    data = make_two_stage("delayed", 300, arms=(2, 3), random_state=0)
    first, second = (table.select_dtypes("number") for table in data.X)
    absent = np.arange(300) % 4 == 0
    arms = [data.treatment[0], pd.Series(data.treatment[1]).mask(absent)]
    second = second.astype(float).mask(pd.Series(absent), axis=0)
    strict = make_pipeline(FunctionTransformer(np.negative, validate=True), MODEL)
    piped = Regime([strict] * 2).fit([first, second], data.rewards, arms)
    plain = Regime([MODEL] * 2).fit([-first, -second], data.rewards, arms)
    assert piped.models_[0][-1].coef_.to_numpy() == pytest.approx(plain.models_[0].coef_.to_numpy())
    assert (piped.predict(first) == plain.predict(-first)).all()
    assert "225 of 300" in piped.summary()
    with pytest.raises(InputError, match="Pipeline"):
        save_regime(piped, tmp_path / "regime.json")

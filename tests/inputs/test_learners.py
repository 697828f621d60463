import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fusionitr import InputError
from fusionitr.inputs.learners import fit_model, fit_weighted, seeded
from fusionitr.inputs.parallel import parallel_map
from fusionitr.inputs.trial import as_trial

LINE = LinearRegression()
SCALED = make_pipeline(StandardScaler(), LINE)
WRAPPED = {
    "search": GridSearchCV(LINE, {"positive": [False]}, cv=2),
    "search of a pipeline": GridSearchCV(SCALED, {"linearregression__positive": [False]}, cv=2),
    "voting": VotingRegressor([("plain", LINE), ("scaled", SCALED), ("none", "drop")]),
    "stacking": StackingRegressor([("scaled", SCALED)], LINE, cv=2),
    "transformed": TransformedTargetRegressor(SCALED, transformer=StandardScaler()),
    "nested": make_pipeline(StandardScaler(), TransformedTargetRegressor()),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", WRAPPED)
def test_weights_reach_the_model_inside(name, routing):
    x, heavy = np.linspace(0, 1, 40), np.arange(40) % 2 == 0
    weight = np.where(heavy, 1.5, 1e-9)
    trial = as_trial(x[:, None], np.where(heavy, 2 * x, 9), heavy, sample_weight=weight)
    with config_context(enable_metadata_routing=routing):
        fitted = fit_model(WRAPPED[name], trial, trial.y, np.random.default_rng(0))
        np.testing.assert_allclose(fitted.predict(trial.X), 2 * x, atol=1e-5)
    assert type(SCALED).__name__ == "Pipeline"


def test_an_ensemble_names_its_member_that_takes_no_weights():
    model = VotingRegressor([("line", LINE), ("near", make_pipeline(KNeighborsRegressor(1)))])
    with pytest.raises(InputError, match="KNeighborsRegressor takes no weights"):
        fit_weighted(model, np.eye(3), np.arange(3), np.full(3, 0.5))


@pytest.mark.parametrize("dtype", [None, "object", "category", "string"])
def test_a_pipeline_may_select_the_users_columns_by_name_or_type(dtype):
    table = pd.DataFrame({"age": np.arange(9.0), "site": list("uvwuvwuuu"), "one": "x"})
    y = table["site"].map({"u": 1, "v": 5, "w": 2})
    columns = make_column_selector(dtype_include=dtype) if dtype else ["site"]
    trial = as_trial(table.astype({"site": dtype or object}), y, list("ab") * 4 + ["a"])
    model = make_pipeline(make_column_transformer((OneHotEncoder(), columns)), LINE)
    fitted = fit_model(model, trial, trial.y, np.random.default_rng(0))
    np.testing.assert_allclose(fitted.predict(trial.X[::-1]), y[::-1])


def test_splitters_and_candidates_are_seeded_and_a_frozen_model_is_left_alone():
    frozen = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    grid = {"decisiontreeclassifier": [DecisionTreeClassifier(), FrozenEstimator(frozen)]}
    search = GridSearchCV(make_pipeline(DecisionTreeClassifier()), grid, cv=KFold(shuffle=True))
    copy = seeded(search, np.random.default_rng(0))
    assert copy.cv.random_state is not None
    assert copy.param_grid["decisiontreeclassifier"][0].random_state is not None
    assert search.cv.random_state is grid["decisiontreeclassifier"][0].random_state is None
    assert frozen.random_state is None


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_a_parallel_map_keeps_its_order_and_shows_progress(backend):
    totals = []
    with joblib.parallel_config(backend):
        tasks = [(k, 2) for k in range(5)]
        found = parallel_map(pow, tasks, 2, lambda results, total: totals.append(total) or results)
        assert (list(found), totals) == ([0, 1, 4, 9, 16], [5])


def test_nested_seeds_are_set_and_the_users_own_are_kept():
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    first, again = (seeded(model, np.random.default_rng(0)) for _ in range(2))
    assert first[-1].random_state == again[-1].random_state is not None
    assert model[-1].random_state is None
    assert seeded(DecisionTreeClassifier(random_state=7), np.random.default_rng()).random_state == 7
    with pytest.raises(InputError, match="is not a model"):
        seeded(DecisionTreeClassifier, np.random.default_rng())


def test_weights_reach_a_pipeline_and_become_rows_for_a_model_that_takes_none():
    X, y, weight = np.array([[0.0], [0.0], [1.0]]), np.array([0, 4, 9]), np.array([3.0, 1.0, 1.0])
    pipeline = fit_weighted(make_pipeline(StandardScaler(), LinearRegression()), X, y, weight)
    assert pipeline.predict([[0]]) == pytest.approx(1)
    neighbours = fit_weighted(KNeighborsClassifier(4), X, y, weight)
    assert neighbours.predict_proba([[0]]).tolist() == [[0.75, 0.25, 0]]
    with pytest.raises(InputError, match="takes no weights"):
        fit_weighted(KNeighborsClassifier(), X, y, weight / 2)

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import helmert
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

from fusionitr import InputError
from fusionitr.evaluation import (
    AngleBasedRule,
    LassoRule,
    RandomForestRule,
    RidgeRule,
    cross_fitted_value,
)
from fusionitr.evaluation.baselines.angles import CentredGroupLasso, effects_path
from fusionitr.evaluation.baselines.linear import GRID, tuned_lasso

LINEAR = [LassoRule, AngleBasedRule, RidgeRule]
BASELINES = [*LINEAR, RandomForestRule]
ARMS = np.array(["down", "flat", "up"])


def draw(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n), "z": 1e4 * rng.normal(size=n)})
    X["site"] = rng.choice(["lung", "colon", "skin"], n, p=[0.5, 0.3, 0.2])
    arm = rng.choice(3, n, p=[0.25, 0.3, 0.45])
    y = X["z"] / 1e4 + 2 * (arm - 1) * X["x"] + 0.3 * rng.normal(size=n)
    return X, y.to_numpy(), ARMS[arm]


NEW = draw(seed=1)[0].query("abs(x) > 0.5")
BEST = np.where(NEW["x"] > 0, "up", "down")


@pytest.fixture(scope="module", params=BASELINES)
def model(request):
    return request.param(random_state=0).fit(*draw())


def test_it_finds_the_rule(model):
    assert np.mean(model.predict(NEW) == BEST) > 0.95
    truth = (NEW[["z"]].to_numpy() / 1e4) + NEW[["x"]].to_numpy() * [-2, 0, 2]
    assert np.mean((model.predict_outcome(NEW) - truth) ** 2) < 0.3 * truth.var()


def test_it_behaves_like_an_estimator(model):
    advice = model.predict(NEW)
    assert (pickle.loads(pickle.dumps(model)).predict(NEW.iloc[:, ::-1]) == advice).all()
    assert (ARMS[model.predict_proba(NEW).argmax(axis=1)] == advice).all()
    assert "up" not in model.predict(NEW, eligible=["down", "flat"])
    assert set(model.predict(NEW, costs={"up": 100, "down": 100})) == {"flat"}
    with pytest.raises(NotFittedError):
        clone(model).predict(NEW)
    with pytest.raises(InputError, match="lacks covariates"):
        model.predict(NEW.drop(columns="z"))


def test_units_row_order_and_names_of_arms_do_not_matter(model):
    X, y, treatment = draw()
    names, order = {"down": 30, "flat": 7, "up": 12}, np.random.default_rng(0).permutation(200)

    def moved(X):
        return X.assign(x=X["x"] * 1e-6, z=X["z"] + 1e6)

    renamed = np.array([names[arm] for arm in treatment])
    other = clone(model).fit(moved(X).iloc[order], (1e3 * y + 1e6)[order], renamed[order])
    assert np.mean(other.predict(moved(NEW)) == [names[a] for a in model.predict(NEW)]) > 0.98


@pytest.mark.parametrize("baseline", BASELINES)
def test_smaller_is_better_with_subjects_weights_and_an_arm_of_one_row(baseline):
    X, y, treatment = draw()
    treatment[np.argmin(y)] = "rare"
    model = baseline(cv=3, smaller_is_better=True, random_state=0)
    model.fit(X.assign(one=1), -y, treatment, None, np.arange(200) // 2, 1 + np.arange(200) % 2)
    assert np.mean(model.predict(NEW.assign(one=1), eligible=list(ARMS)) == BEST) > 0.95


@pytest.mark.parametrize("baseline", LINEAR)
def test_a_constant_outcome_gives_everyone_the_largest_arm(baseline):
    X, _, treatment = draw()
    assert set(baseline().fit(X, np.full(200, 3.0), treatment).predict(NEW)) == {"up"}


def test_the_tuned_lasso_agrees_with_scikit_learns():
    rng = np.random.default_rng(0)
    X, weight, folds = rng.normal(size=(90, 20)), rng.uniform(1, 3, 90), np.arange(90) % 3
    y = 5 + X[:, 0] - 0.5 * X[:, 1] + rng.normal(size=90)
    coef, lam = tuned_lasso(X, y, weight, folds)
    other = LassoCV(alphas=lam * GRID[:9] / GRID[4], cv=PredefinedSplit(folds))
    other.fit(X, y, sample_weight=weight)
    assert lam == pytest.approx(other.alpha_)
    np.testing.assert_allclose(coef, [other.intercept_, *other.coef_], atol=5e-3)


def test_the_angle_based_fit_solves_the_problem_on_the_simplex():
    rng = np.random.default_rng(0)
    arm, weight = rng.choice(4, 80, p=[0.1, 0.2, 0.3, 0.4]), rng.uniform(1, 2, 80) / 120
    Z = np.column_stack([np.ones(80), rng.normal(size=(80, 4))])
    y = arm * Z[:, 1] + rng.normal(size=80)
    vertices = helmert(4).T * np.sqrt(4 / 3)
    np.testing.assert_allclose(vertices @ vertices.T, np.eye(4) * 4 / 3 - 1 / 3, atol=1e-12)
    B = cp.Variable((5, 3))
    loss = weight @ cp.square(y - cp.sum(cp.multiply(Z @ B, vertices[arm]), axis=1)) / 2
    penalty = np.sqrt(4 / 3) * cp.sum(cp.norm(B[1:], axis=1))
    cp.Problem(cp.Minimize(loss + 0.2 * penalty)).solve(cp.CLARABEL)
    member = weight * (arm == np.arange(4)[:, None])
    table = np.column_stack([Z, y])
    moments = np.einsum("ai,ij,ik->ajk", member, table, table)
    (effects,) = next(effects_path(moments[None], [0.2 / weight.sum()]))
    np.testing.assert_allclose(effects, vertices @ B.value.T, atol=1e-3)
    assert 0 < np.count_nonzero(effects[0, 1:]) < 4


@pytest.mark.parametrize("randomised", [False, True])
def test_cross_fitting_survives_a_level_and_an_arm_that_one_fold_alone_holds(randomised):
    X, y, treatment = draw()
    X.loc[0, "site"], treatment[1] = "bone", "rare"
    learner = LassoRule(cv=2, smaller_is_better=True)
    found = cross_fitted_value(
        learner, X, -y, treatment, cv=2, randomised=randomised, random_state=0
    )
    assert found.smaller_is_better
    assert found.value.lower < -2 * np.sqrt(2 / np.pi) < found.value.upper
    assert found.gain.lower > 0
    with pytest.raises(InputError, match="False here but True in the model"):
        cross_fitted_value(learner, X, y, treatment, smaller_is_better=False)


def test_the_angle_based_prox_minimises_its_own_expression():
    point, coef = np.random.default_rng(0).normal(size=(6, 4)), cp.Variable((6, 4))
    penalty = CentredGroupLasso(arms=3)
    cp.Problem(cp.Minimize(cp.sum_squares(coef - point) / 2 + penalty.expression(coef))).solve()
    np.testing.assert_allclose(penalty.prox(point, 1.0), coef.value, atol=1e-3)

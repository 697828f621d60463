"""A study's numbers are those of a plain loop, and its labels stay text."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from fusionitr import InputError
from fusionitr.datasets import World, scenario
from fusionitr.plots.study import plot_study
from fusionitr.study import Study, simulation_study

WORLD = World(np.array([[0.0, 1], [0, 1], [0.3, -1], [0.3, -1]]))
ODD = r"[$5_a & 10%] \input{x} <b>"


class BestMean:
    def fit(self, X, y, treatment, propensity):
        self.arm = pd.Series(y).groupby(treatment).mean().idxmax()
        self.groups_ = [[1, 2, 3], [4]]

    def predict(self, X):
        return np.full(len(X), self.arm)


def first_arm(data):
    return SimpleNamespace(predict=lambda X: np.ones(len(X)), groups_=[[4, 3], [2, 1]])


@pytest.fixture(scope="module")
def study():
    estimators, measures = {"mean": BestMean(), ODD: first_arm}, {"y": lambda _, data: data.y[0]}
    return simulation_study(
        estimators, {"z": WORLD, ODD: WORLD}, [80, 40], 6, measures=measures, random_state=3
    )


def test_runs_are_paired_and_equal_a_plain_loop(study):
    regrets = []
    for seed in range(3, 9):
        model = BestMean()
        model.fit(**WORLD.sample(40, seed).arguments)
        regrets.append(WORLD.score(model, random_state=2**40 + seed).regret)
    found = study.summary().loc["z", 40, "mean"]
    assert found["regret"].tolist() == pytest.approx([np.mean(regrets), pd.Series(regrets).sem()])
    assert (found["recovery", "mean"], found["rand_index", "mean"]) == (0, 0)
    assert study.summary().loc["z", 40, ODD]["recovery", "mean"] == 1
    assert (study.runs.groupby(["n", "seed"])["y"].nunique() == 1).all()
    assert study.summary().index[:3].tolist() == [
        ("z", 80, "mean"),
        ("z", 80, ODD),
        ("z", 40, "mean"),
    ]


def test_the_error_of_a_ratio_is_its_spread_over_studies():
    rng = np.random.default_rng(0)
    b = rng.gamma(2, size=(300, 50))
    index = pd.MultiIndex.from_product([["a", "b"], range(300), range(50)])
    values = np.ravel([0.7 * b + rng.normal(0, 0.5, b.shape), b])
    runs = pd.DataFrame({"regret": values, "n": 1}, index.set_names(["estimator", "world", "seed"]))
    ratios = Study(runs.reset_index()).ratios("b")
    assert ratios["ratio"].mean() == pytest.approx(0.7, abs=0.01)
    assert ratios["se"].mean() == pytest.approx(ratios["ratio"].std(), rel=0.1)


def test_labels_stay_text(study):
    escaped = r"{[}\$5\_a \& 10\%{]} \textbackslash{}input\{x\} \textless{}b\textgreater{}"
    assert study.to_latex().count(escaped) == 6
    for runs, count in ((study.runs, 4), (study.runs.query("n == 40"), 2)):
        panels = plot_study(Study(runs), ["regret", "recovery"])
        panels[0].figure.canvas.draw()
        assert len(panels) == count
        assert r"\$5_a" in panels[-1].get_legend().get_texts()[1].get_text()
        pyplot.close(panels[0].figure)


def test_a_failing_run_is_named():
    with pytest.raises(ZeroDivisionError) as caught:
        simulation_study({"bad": lambda data: 1 / 0}, {"one": scenario(1)}, 50, 1)
    assert caught.value.__notes__ == ["In the run of 'bad' in 'one', with n=50 and seed 0."]


@pytest.mark.parametrize(
    "wrong",
    [{"estimators": [BestMean()]}, {"sizes": None}, {"runs": 0}, {"measures": {"regret": max}}],
)
def test_bad_settings_are_refused(wrong):
    with pytest.raises(InputError, match=f"{next(iter(wrong))[:-1]}"):
        simulation_study(
            **{"estimators": {"a": first_arm}, "worlds": {"w": WORLD}, "sizes": 9} | wrong
        )

"""The plots of a fitted model, checked by reading back what they drew."""

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from matplotlib import pyplot

from fusionitr import SCAF, InputError, plots
from fusionitr.inference import patient_effects
from fusionitr.penalties import Trend


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(60, 10, 300), "site": rng.choice(list("$$_x"), 300)})
    arm = rng.choice(3, 300, p=[0.3, 0.25, 0.45])
    y = (arm == 0) * ((X["age"] - 60) / 2 + 4 * (X["site"] == "x")) + rng.normal(size=300)
    return {"X": X, "y": y, "treatment": np.array(list("abc"))[arm]}


@pytest.fixture(scope="module")
def model(data):
    return SCAF(random_state=0).fit(**data)


@pytest.fixture(scope="module")
def by_path(data):
    return SCAF(criterion="error", cv=2, n_lams=6, random_state=0).fit(**data)


def test_each_merge_has_its_support(model):
    ax = plots.plot_dendrogram(model)
    dots = ax.collections[1]
    np.testing.assert_array_equal(dots.get_offsets()[:, 0], model.support_["lam"])
    np.testing.assert_array_equal(dots.get_array(), model.support_["support"])
    written = {text.xy[0]: float(text.get_text()) for text in ax.texts}
    assert written[model.support_["lam"][0]] == pytest.approx(
        model.together_.loc["b", "c"], abs=0.01
    )
    assert written[model.support_["lam"][1]] == 0


def test_supports_do_not_touch_with_many_arms():
    rng, arm = np.random.default_rng(0), np.arange(400) % 40
    y, names = 5 * (arm % 2) + rng.normal(size=400), [f"a fairly long name {k}" for k in arm]
    ax = plots.plot_dendrogram(SCAF(random_state=0).fit(rng.normal(size=(400, 1)), y, names))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) > 3
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_penalty_that_fuses_no_arms_gets_advice(data, by_path):
    trend = SCAF(Trend(list("abc")), lam=0.01, n_lams=3).fit(**data)
    assert "plot_complexity" in plots.plot_dendrogram(trend).get_title("left")
    assert "groups at" in plots.plot_dendrogram(by_path).get_title("left")
    with pytest.raises(InputError, match="nothing was tuned"):
        plots.plot_tuning(trend)


def test_the_heat_map_of_a_model(model, by_path):
    ax = plots.plot_stability(model)
    arms = [label.get_text() for label in ax.get_yticklabels()]
    np.testing.assert_array_equal(ax.images[0].get_array(), model.together_.loc[arms, arms])
    with pytest.raises(InputError, match="group_stability"):
        plots.plot_stability(by_path)


def test_the_choice_is_marked(model, by_path):
    for fit, along in ((model, "n_groups"), (by_path, "lam")):
        ring = plots.plot_tuning(fit).lines[-1].get_xydata().tolist()
        assert ring == fit.tuning_.query("chosen")[[along, "score"]].to_numpy().tolist()
    assert all(
        [model.lam_] * 2 in [list(x.get_xdata()) for x in ax.lines]
        for ax in plots.plot_paths(model)
    )


def test_effects_follow_the_truth_within_the_patients_intervals(model, data):
    along_age, by_site = plots.plot_effects(model, data["X"], control="c", at={"site": "x"})
    along_age.figure.canvas.draw()
    age, effect = along_age.lines[1].get_data()
    np.testing.assert_allclose(effect, (age - 60) / 2 + 4, atol=1)
    own = patient_effects(model, pd.DataFrame({"age": age, "site": "x"}), control="c")
    band = pd.DataFrame(along_age.collections[0].get_paths()[0].vertices).groupby(0)[1]
    np.testing.assert_allclose([band.min(), band.max()], [own.lower["a"], own.upper["a"]])
    levels = [label.get_text() for label in by_site.get_xticklabels()]
    jumps = by_site.lines[1].get_ydata() - by_site.lines[1].get_ydata()[0]
    np.testing.assert_allclose(jumps, [4 * (level == "x") for level in levels], atol=1)


def test_the_path_method_has_no_band(by_path, data):
    [ax] = plots.plot_effects(by_path, data["X"], "age")
    assert np.ptp(ax.lines[1].get_ydata()) > 10
    assert not any(len(path.vertices) for band in ax.collections for path in band.get_paths())


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"modifiers": ["sex"]}, "no covariate 'sex'"), ({"groups": [["z"]]}, "groups has 'z'")],
)
def test_mistakes_are_named(model, data, options, cause):
    with pytest.raises(InputError, match=cause):
        plots.plot_effects(model, data["X"], **options)


def test_survival_curves_are_those_of_lifelines(model, data):
    rng = np.random.default_rng(1)
    time, event = rng.integers(1, 50, 300), rng.random(300) < 0.7
    ax = plots.plot_survival(model, time, data["treatment"], event)
    rows = data["treatment"] != "a"
    expected = KaplanMeierFitter().fit(time[rows], event[rows]).survival_function_.reset_index()
    np.testing.assert_allclose(ax.lines[1].get_xydata(), expected)
    at_risk = [int(text.get_text()) for text in ax.texts[-5:]]
    assert at_risk == [np.sum(time[rows] >= t) for t in range(0, 50, 10)]

"""The comparison of penalties, and the convergence plot."""

import numpy as np
import pytest
from matplotlib import pyplot

from fusionitr import SCAF, InputError, compare_penalties
from fusionitr.checking import standard_problem
from fusionitr.datasets import make_scenario
from fusionitr.penalties import GraphFusion, PairwiseFusion, class_graph
from fusionitr.plots import plot_comparison, plot_convergence


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_penalties_are_compared_in_pairs_on_the_same_folds():
    data = make_scenario(1, 400, random_state=1)
    wrong = GraphFusion(class_graph({arm: arm % 2 for arm in range(1, 11)}))
    penalties = {"all pairs": PairwiseFusion(), "again": PairwiseFusion(), "$wrong": wrong}
    model = SCAF(n_groups=2, main_effect="linear")
    found = compare_penalties(
        penalties, data.X, data.y, data.treatment, model=model, cv=2, random_state=0
    )
    table, folds = found.table, [e.folds for e in found.evaluations.values()]
    assert np.ptp(folds, axis=0).max() == 0
    assert table.loc["again", ["difference", "difference se"]].tolist() == [0, 0]
    assert table["difference"].tolist() == pytest.approx(table["value"] - table["value"].iloc[0])
    assert table.loc["$wrong", "difference"] < -table.loc["$wrong", "difference se"] < 0
    assert found.models["all pairs"].groups_ == data.groups
    assert (model.penalty, model.random_state) == (None, None)

    left, _ = plot_comparison(found)
    left.figure.canvas.draw()
    points = [line.get_xdata()[0] for line in left.lines if line.get_marker() == "o"]
    assert points[:-1] == table["value"].tolist()


@pytest.mark.parametrize("bad", [[], PairwiseFusion(), [PairwiseFusion], [PairwiseFusion()] * 2])
def test_bad_lists_of_penalties_are_refused(bad):
    with pytest.raises(InputError, match="penalties"):
        compare_penalties(bad, None, None, None)


def test_fista_keeps_to_its_bound_and_restarts_beat_ista():
    p = standard_problem(1106, PairwiseFusion())
    ax = plot_convergence(p.loss, p.penalty, p.lam, max_iter=200)
    ista, fista, restarted, bound = (line.get_ydata() for line in ax.lines)
    assert (fista <= bound).all()
    assert restarted[-1] < ista[-1] / 100
    ax = plot_convergence(p.loss, p.penalty, p.lam, x="seconds", y="residual", max_iter=5)
    assert [len(line.get_xdata()) for line in ax.lines] == [5, 5, 5]

"""Plots are checked by reading back what they drew."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from fusionitr import InputError, LeastSquares, cluster_tree, solve, solve_path
from fusionitr.penalties import PairwiseFusion
from fusionitr.plots import plot_dendrogram, plot_fusion_graph, plot_paths, plot_stability, style

ARMS = ["$5 to $10", "<b>x</b>", "=1+1", "_hidden", r"$\bad{$"]
MEANS = [0.0, 9.0, 0.5, 9.2, 20.0]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def loss():
    return LeastSquares(pd.DataFrame({"$a$": np.ones(5)}), MEANS, treatment=ARMS)


@pytest.fixture(scope="module")
def path(loss):
    return solve_path(loss, PairwiseFusion())


def shown(texts):
    return [text.get_text().replace(r"\$", "$") for text in texts]


def test_a_dendrogram_has_the_trees_heights_and_frames_the_cut(path):
    tree = cluster_tree(path)
    lam = tree.heights[2]
    ax = plot_dendrogram(tree, lam=lam)
    ax.figure.canvas.draw()  # a label read as mathematics would fail here
    labels = shown(ax.get_yticklabels())
    framed = [
        {arm for row, arm in enumerate(labels) if 0 < row - box.get_y() < box.get_height()}
        for box in ax.patches
    ]
    assert framed == [{"$5 to $10", "=1+1"}, {r"$\bad{$"}, {"<b>x</b>", "_hidden"}]
    uprights = {a[0] for a, b in ax.collections[0].get_segments() if a[1] != b[1]}
    assert uprights == set(tree.heights[1:])
    assert ax.lines[0].get_xdata()[0] == lam
    colours = dict(zip(labels, (t.get_color() for t in ax.get_yticklabels()), strict=True))
    assert colours["$5 to $10"] == colours["=1+1"] != colours["_hidden"]


@pytest.mark.parametrize(
    ("weights", "joins"), [(np.zeros((4, 4)), 0), (np.kron(np.eye(2), np.ones((2, 2))), 2)]
)
def test_a_forest_with_simultaneous_merges_runs_to_the_edge(weights, joins):
    loss = LeastSquares(np.ones((4, 1)), [0.0, 1.0, 5.0, 6.0], treatment=[3, 10, 20, 70])
    ax = plot_dendrogram(cluster_tree(solve_path(loss, PairwiseFusion(weights))))
    segments = ax.collections[0].get_segments()
    assert sum(a[1] != b[1] for a, b in segments) == joins
    assert sum(b[0] == ax.get_xlim()[1] for _, b in segments) == 4 - joins
    assert shown(ax.get_yticklabels()) == ["3", "10", "20", "70"]


@pytest.mark.parametrize("count", [20, 100])
def test_names_neither_overlap_nor_leave_the_figure(count):
    arms = [f"BYL719 + cetuximab + encorafenib {k}" for k in range(count)]
    loss = LeastSquares(np.ones((2 * count, 1)), np.arange(2.0 * count), treatment=arms * 2)
    ax = plot_dendrogram(cluster_tree(solve_path(loss, PairwiseFusion())))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.get_yticklabels()]
    assert min(box.x0 for box in boxes) >= 0
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_yticklabels()[0].get_size() >= 8


def test_paths_are_the_solutions_coefficients(path):
    [ax] = plot_paths(path)
    ax.figure.canvas.draw()
    drawn = np.array([line.get_xydata()[:-1] for line in ax.lines[: len(ARMS)]])
    order = np.argsort(path.lams)
    np.testing.assert_array_equal(drawn[0, :, 0], path.lams[order])
    np.testing.assert_array_equal(drawn[:, :, 1], path.coefs[order, :, 0].T)
    assert sorted(shown(ax.figure.legends[0].get_texts())) == sorted(ARMS)


def test_the_fusion_graph_joins_the_fused_arms(loss):
    ax = plot_fusion_graph(solve(loss, PairwiseFusion(), 0.1))
    ax.figure.canvas.draw()
    arm_at = dict(zip((tuple(text.xy) for text in ax.texts), shown(ax.texts), strict=True))
    edges = {frozenset(arm_at[tuple(end)] for end in e) for e in ax.collections[0].get_segments()}
    assert edges == {frozenset(["$5 to $10", "=1+1"]), frozenset(["<b>x</b>", "_hidden"])}


def test_the_heat_map_keeps_each_share_with_its_arms():
    shares = np.exp(-abs(np.subtract.outer(MEANS, MEANS)))
    shares[0, 4] = shares[4, 0] = np.nan
    table = pd.DataFrame(shares, ARMS, ARMS)
    ax = plot_stability(table[ARMS[::-1]])
    ax.figure.canvas.draw()
    arms = shown(ax.get_yticklabels())
    assert shown(ax.get_xticklabels()) == arms
    assert abs(arms.index("$5 to $10") - arms.index("=1+1")) == 1
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), table.loc[arms, arms])


def test_mistakes_are_named(path):
    with pytest.raises(InputError, match="needs a fitted SCAF or its tree_"):
        plot_dendrogram(path)
    with pytest.raises(InputError, match="groups names 'other'"):
        plot_dendrogram(cluster_tree(path), groups=[["other"]])
    with pytest.raises(InputError, match="columns must be among"):
        plot_paths(path, "age")
    with pytest.raises(InputError, match="arms on both axes"):
        plot_stability(np.eye(3))


def test_long_labels_that_differ_at_their_ends_stay_different():
    assert style.plain("x" * 200 + "1") != style.plain("x" * 200 + "2")

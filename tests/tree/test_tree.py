import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy

from fusionitr import InputError, LeastSquares, cluster_tree, fusion_graph, refine_path, solve_path
from fusionitr.penalties import PairwiseFusion


def means_path(means, weights=None, lams=None, solver="auto"):
    """One row an arm, so each free arm moves at M * lam * (weight above - weight below)."""
    loss = LeastSquares(np.ones((len(means), 1)), means, list("abcdefgh")[: len(means)])
    return solve_path(loss, PairwiseFusion(weights), lams, solver)


@pytest.mark.parametrize("solver", ["fista", "clarabel"])
def test_merges_match_a_hand_calculation(solver):
    """0 and 1 close at 3 * 2 a unit of lambda; their mean and 9 then close at 3 * 3."""
    tree = cluster_tree(means_path([0, 1, 9], lams=np.arange(0.005, 1.1, 0.02), solver=solver))
    np.testing.assert_allclose(tree.heights, [0, 1 / 6 + 0.01, 8.5 / 9 + 0.01], atol=0.01)
    assert tree.cut(lam=0.5) == tree.cut(n_groups=2) == [["a", "b"], ["c"]]
    assert tree.cut(lam=0) == [["a"], ["b"], ["c"]]
    assert not tree.splits
    assert nx.is_arborescence(tree.graph)


def test_refinement_finds_every_merge_and_scipy_cuts_alike():
    coarse = means_path([0, 1, 3, 7, 15, 31], lams=[0.2])
    tree = cluster_tree(refine_path(coarse))
    assert [labels.max() + 1 for _, labels in tree.cuts()] == [6, 5, 4, 3, 2, 1]
    assert hierarchy.is_valid_linkage(tree.linkage)
    for lam, labels in tree.cuts():
        scipys = hierarchy.fcluster(tree.linkage, lam, "distance")
        np.testing.assert_array_equal(scipys == scipys[:, None], labels == labels[:, None])


def test_simultaneous_merges_share_a_level():
    tree = cluster_tree(refine_path(means_path([0, 1, 2])))
    assert tree.merges["joins"].tolist() == [[["a"], ["b"], ["c"]]]
    assert hierarchy.is_valid_linkage(tree.linkage)
    with pytest.raises(InputError, match=r"possible numbers are \[3, 1\]"):
        tree.cut(n_groups=2)


@pytest.mark.parametrize(("blocks", "groups"), [([0, 1, 0, 1], 2), ([0, 1, 2, 3], 4)])
def test_arms_that_never_merge_give_a_forest(blocks, groups):
    tree = cluster_tree(refine_path(means_path([0, 1, 4, 9], np.equal.outer(blocks, blocks))))
    assert tree.is_forest
    assert len(tree.cut(lam=np.inf)) == nx.number_weakly_connected_components(tree.graph) == groups
    assert hierarchy.is_valid_linkage(tree.linkage)


def test_a_fusion_that_parts_again_is_a_split_and_no_merge():
    """a meets b at 1 / 21. c pulls it free at 1 / 9, and meets it at 100 / 27."""
    weights = [[0, 1, 5], [1, 0, 0], [5, 0, 0]]
    path = means_path([0, 1, 100], weights, lams=[0.04, 0.05, 0.11, 0.12, 3.7, 3.71, 20])
    tree = cluster_tree(path)
    assert path[1].groups == [["a", "b"], ["c"]]
    assert tree.splits == [(0.11, 0.12, [["a"], ["b"]])]
    assert tree.heights.tolist() == [0, 3.71, 20]
    assert tree.cut(n_groups=2) == [["a", "c"], ["b"]]


def test_the_fusion_graphs_components_are_the_groups():
    [solution] = means_path([0, 0.1, 5, 5.1, 20], lams=[0.05])
    components = sorted(map(sorted, nx.connected_components(fusion_graph(solution))))
    assert components == solution.groups == [["a", "b"], ["c", "d"], ["e"]]


def test_a_path_of_lambda_zero_alone_can_be_refined():
    assert len(cluster_tree(refine_path(means_path([0, 1, 9], lams=[0]))).heights) == 3

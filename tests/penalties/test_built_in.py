"""The further built-in penalties, their algebra, and penalties that have only an expression."""

import pickle

import cvxpy as cp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import clone

from fusionitr import (
    SCAF,
    InputError,
    LeastSquares,
    check_penalty,
    cluster_tree,
    lambda_max,
    solve,
    solve_path,
    verify,
)
from fusionitr.datasets import make_scenario
from fusionitr.penalties import (
    MCP,
    SCAD,
    GraphFusion,
    GroupLasso,
    L2Fusion,
    LinfFusion,
    Log,
    NuclearNorm,
    PairwiseFusion,
    Penalty,
    RidgeFusion,
    SparseGroupLasso,
    class_graph,
    combination_graph,
    dose_ladder,
    graph_weights,
    neighbour_graph,
)
from fusionitr.plots import plot_dendrogram

COEF = np.array([[0.0, 0.0], [3.0, -4.0], [0.0, 1.0]])
WEIGHTS = np.array([[0, 2, 0.5], [2, 0, 0], [0.5, 0, 0]])
BUILT_IN = [
    L2Fusion(),
    LinfFusion(),
    RidgeFusion(),
    SparseGroupLasso(0.3),
    PairwiseFusion() + 0.5 * GroupLasso(),
]


class Lasso(Penalty):
    def expression(self, coef):
        return cp.sum(cp.abs(coef))


class ProxLasso(Lasso):
    def prox(self, coef, step):
        return coef - np.clip(coef, -step, step)


@pytest.fixture(scope="module")
def loss():
    rng = np.random.default_rng(0)
    arm = rng.choice(list("abcde"), 300, p=[0.4, 0.1, 0.2, 0.05, 0.25])
    X = np.column_stack([np.ones(300), 5 * rng.normal(size=300)])
    y = np.where(arm < "c", 1 + X[:, 1] / 5, -1) + rng.normal(size=300) / 3
    return LeastSquares(X, y, arm)


@pytest.mark.parametrize(
    ("penalty", "by_hand"),
    [
        (L2Fusion(WEIGHTS), 2 * 5 + 0.5),
        (LinfFusion(WEIGHTS), 2 * 4 + 0.5),
        (RidgeFusion(WEIGHTS), (2 * 25 + 0.5) / 2),
        (SparseGroupLasso(0.25, [2, 1]), 2 * 3 + 0.25 * 5 + 0.75 * 17**0.5),
        (PairwiseFusion(WEIGHTS) + Lasso() / 2, 2 * 7 + 0.5 + 8 / 2),
        (np.float64(3) * sum([Lasso(), GroupLasso("inf") * 2]), 3 * (8 + 2 * 7)),
    ],
)
def test_values_by_hand(penalty, by_hand):
    assert penalty.value(COEF) == pytest.approx(by_hand)
    assert penalty.expression(cp.Constant(COEF)).value == pytest.approx(by_hand)


@pytest.mark.parametrize("penalty", BUILT_IN, ids=repr)
def test_the_prox_agrees_with_the_expression(penalty):
    result = check_penalty(penalty)
    assert result, result
    assert {"prox_diagonal", "terms"} <= set(result.methods)


def test_a_prox_that_is_wrong_only_on_large_inputs_fails():
    class RankFour(NuclearNorm):
        def prox(self, coef, step):
            left, values, right = np.linalg.svd(coef, full_matrices=False)
            return left[:, :4] * np.maximum(values[:4] - step, 0) @ right[:4]

    result = check_penalty(RankFour(centre=False))
    assert not result
    assert min(result.failure.coef.shape) > 4


def test_parameters_are_read_changed_and_checked_again():
    table = pd.DataFrame(WEIGHTS, list("cab"), list("cab"))
    penalty = SCAD(L2Fusion(table) + 2 * GroupLasso(weights={"x": 1, "y": 0}))
    changed = clone(SCAF(penalty)).set_params(
        penalty__gamma=5, penalty__base__1__factor=3, penalty__base__1__base__norm="inf"
    )
    bound = changed.penalty.bind(list("cab"), ["y", "x"])
    assert (penalty.gamma, bound.gamma, bound.base.value(COEF)) == (3.7, 5, 2 * 5 + 0.5 + 3 * 4)
    assert penalty.get_params()["base__1__base__norm"] == 2
    with pytest.raises(InputError, match="above 1"):
        penalty.set_params(gamma=0.5)
    with pytest.raises(InputError, match="no parameter 'gama'"):
        penalty.set_params(gama=4)


@pytest.mark.parametrize("penalty", [*BUILT_IN, PairwiseFusion() + Lasso()], ids=repr)
@pytest.mark.parametrize("form", [Log, SCAD, MCP])
def test_concave_forms_descend_to_a_verified_solution(loss, penalty, form):
    solution = solve(loss, form(penalty), 0.03)
    assert np.diff(solution.history).max() <= 1e-10
    assert verify(loss, form(penalty), 0.03, solution).passed


@pytest.mark.parametrize("penalty", [L2Fusion(), LinfFusion()], ids=repr)
def test_whole_rows_fuse_in_identical_numbers(loss, penalty):
    path = solve_path(loss, penalty.adapted(solve(loss, penalty, 0).coef, cap=100))
    assert cluster_tree(path).cut(n_groups=2) == [["a", "b"], ["c", "d", "e"]]
    for solution in path[::6]:
        assert solution.groups == solve(loss, solution.penalty, solution.lam, "clarabel").groups
    end = lambda_max(loss, penalty)
    assert [len(solve(loss, penalty, c * end).groups) > 1 for c in (0.99, 1)] == [True, False]


def test_l2_fusion_with_one_column_is_l1_fusion():
    point = np.random.default_rng(1).normal(size=(12, 1))
    assert L2Fusion().prox(point, 0.1) == pytest.approx(
        PairwiseFusion().prox(point, 0.1), abs=1e-12
    )


def test_ridge_fusion_keeps_its_digits_at_a_huge_step():
    steps = np.array([[1.0], [2.0], [4.0]]) * 1e18
    assert RidgeFusion().prox_diagonal(COEF[:, :1], steps) == pytest.approx(np.full((3, 1), 6 / 7))


@pytest.mark.parametrize("penalty", [PairwiseFusion(), ProxLasso(), Lasso(), Log(GroupLasso())])
def test_a_multiple_is_a_larger_lambda(loss, penalty):
    scaled, plain = solve(loss, 3 * penalty, 0.01), solve(loss, penalty, 0.03)
    assert scaled.solver == plain.solver
    assert scaled.coef == pytest.approx(plain.coef, abs=1e-5)
    assert solve(loss, 0 * penalty, 1.0).coef == pytest.approx(
        solve(loss, Lasso(), 0).coef, abs=1e-6
    )


@pytest.mark.parametrize(
    ("penalty", "solver"),
    [
        (PairwiseFusion() + 5 * GraphFusion(dose_ladder(list("edcba"))), "lagrangian"),
        (PairwiseFusion() + GroupLasso(weights=[0, 9]), "lagrangian"),
        (PairwiseFusion() + GroupLasso("inf"), "lagrangian"),
        (ProxLasso() + L2Fusion(), "lagrangian"),
    ],
)
def test_a_sum_runs_on_the_solver_that_its_parts_allow(loss, penalty, solver):
    penalty = pickle.loads(pickle.dumps(penalty))
    result = verify(loss, penalty, 0.02, solve(loss, penalty, 0.02))
    assert (result.solution.solver, result.passed) == (solver, True)


def test_algebra_that_is_not_convex_is_refused():
    with pytest.raises(InputError, match="not convex"):
        -1 * Lasso()
    with pytest.raises(InputError, match=r"Log\(a \+ b\)"):
        Log(PairwiseFusion()) + Lasso()
    with pytest.raises(TypeError):
        Lasso() * Lasso()


def edges(graph):
    return {(*sorted([a, b]), w) for a, b, w in graph.edges(data="weight", default=1)}


def test_graphs_by_hand():
    classes = pd.Series({"a": "x", "b": "x", "c": None, "d": None})
    assert edges(class_graph(classes)) == {("a", "b", 1)}
    assert class_graph(classes, between=0.1).size("weight") == pytest.approx(1.5)
    assert edges(dose_ladder(["0", "a", "A"], ["0", "b"])) == {
        ("0", "a", 1),
        ("A", "a", 1),
        ("0", "b", 1),
    }
    assert edges(combination_graph(["a+b", "b + c", "d"])) == {("a+b", "b + c", 1 / 3)}
    assert edges(combination_graph({1: ["a"], 2: ["a", "b"], 3: []})) == {(1, 2, 0.5)}
    features = pd.DataFrame({"x": [0, 1, 2, 2.1, -0.1]}, list("abcde"))
    assert edges(neighbour_graph(features, 1)) == {(*pair, 1) for pair in ("ab", "bc", "cd", "ae")}
    assert graph_weights(nx.DiGraph([("a", "b")])).to_numpy().tolist() == [[0, 1], [1, 0]]


def test_a_graph_is_matched_by_label_and_gives_a_forest(loss):
    graph = class_graph({"e": 1, "unused": 1, "b": 0, "d": 2, "a": 0, "c": 1})
    for penalty in (GraphFusion(graph), L2Fusion(graph_weights(graph))):
        tree = cluster_tree(solve_path(loss, penalty))
        assert tree.cut(lam=1e9) == [["a", "b"], ["c", "e"], ["d"]]
    with pytest.raises(InputError, match=r"no nodes for the arms \['d', 'e'\]"):
        solve(loss, GraphFusion(dose_ladder(["a", "b", "c"])), 1.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dose_ladder("low", "high"), "list of arms"),
        (lambda: dose_ladder(["a", "b", "a"]), "more than once"),
        (lambda: GraphFusion([("a", "b")]), "networkx graph"),
        (lambda: GraphFusion(nx.Graph([("a", "b", {"weight": -1})])), "not negative"),
        (lambda: neighbour_graph(pd.DataFrame({"x": [1, np.nan]}), 1), "missing"),
        (lambda: SparseGroupLasso(2), "from 0 to 1"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


class Spread(Penalty):
    def expression(self, coef):
        return cp.sum(cp.max(coef, axis=0) - cp.min(coef, axis=0))


def test_a_five_line_penalty_finds_the_groups_of_scenario_1():
    data = make_scenario(1, 600, random_state=0)
    model = SCAF(penalty=Spread(), random_state=0).fit(data.X, data.y, data.treatment)
    assert model.solution_.solver == "lagrangian"
    assert model.groups_ == model.tree_.cut(n_groups=2) == data.groups
    assert len(plot_dendrogram(model).get_yticklabels()) == 10
    pyplot.close("all")

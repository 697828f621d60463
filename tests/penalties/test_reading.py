"""Expressions read as terms: equal in value, or not read at all."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from fusionitr import InputError
from fusionitr.penalties import (
    GroupLasso,
    L2Fusion,
    LinfFusion,
    PairwiseFusion,
    Penalty,
    RidgeFusion,
    SparseGroupLasso,
)

indicator = cp.transforms.indicator


class Formula(Penalty):
    def __init__(self, formula):
        self.formula = formula

    def expression(self, coef):
        return self.formula(coef)


def random_affine(x, rng):
    """A matrix that is made from the matrix ``x`` by a few linear atoms."""
    for _ in range(rng.integers(4)):
        m, d = x.shape
        steps = [
            lambda x=x: x.T,
            lambda x=x: -x / 3,
            lambda x=x: x[::-1] + 2 * x,
            lambda x=x, m=m: x[rng.integers(m, size=3)],
            lambda x=x, d=d: x - rng.normal(size=d),
            lambda x=x: x - cp.mean(x, axis=0, keepdims=True),
            lambda x=x: x - x[0],
            lambda x=x: cp.multiply(x, rng.normal(size=x.shape)),
            lambda x=x, m=m: rng.normal(size=(2, m)) @ x,
            lambda x=x, m=m: sparse.random_array((3, m), density=0.6, rng=rng).tocsr() @ x,
            lambda x=x, d=d: x @ rng.normal(size=(d, 3)),
            lambda x=x, m=m, d=d: cp.vstack([rng.normal(size=m) @ x, x[-1], np.ones(d)]),
            lambda x=x, d=d: cp.vstack([x @ rng.normal(size=d), cp.sum(x, axis=1)]),
            lambda x=x: cp.hstack([x, cp.Parameter(value=2.0) * x[:, :1]]),
            lambda x=x, m=m, d=d: cp.reshape(x, (d, m), order=rng.choice(["C", "F"])),
            lambda x=x: cp.diff(cp.concatenate([x, x / 2]), axis=0),
            lambda x=x: cp.cumsum(x, axis=int(rng.integers(2))),
            lambda x=x: cp.kron(np.array([[1.0], [-2.0]]), x),
            lambda x=x: cp.diag(x[:, 0]),
        ]
        x = steps[rng.integers(len(steps))]()
    return x


def random_convex(x, rng):
    axis = [0, 1][rng.integers(2)]
    root = rng.normal(size=(x.shape[1], 2))
    atoms = [
        *(cp.abs, cp.pos, cp.neg, cp.square, cp.norm1, cp.sum_squares, cp.norm_inf, cp.max),
        lambda x: x,
        lambda x: cp.norm(x, "fro"),
        lambda x: cp.norm(x, [1, 2, "inf"][rng.integers(3)], axis=axis),
        lambda x: cp.norm(x[0]) ** 2,
        lambda x: cp.mixed_norm(x, 2, 1),
        lambda x: cp.max(cp.abs(x), axis=axis),
        lambda x: cp.ptp(x, axis=axis),
        lambda x: cp.maximum(x, x[0], 0.3),
        lambda x: -cp.minimum(x, 1),
        lambda x: cp.quad_form(x[0], cp.psd_wrap(root @ root.T)),
        lambda x: cp.quad_over_lin(x, 3),
    ]
    found = cp.vec(atoms[rng.integers(len(atoms))](x), order=rng.choice(["C", "F"]))
    weights = rng.exponential(size=found.size) * (rng.random(found.size) < 0.8)
    sums = [cp.sum(found) / 2, weights @ found, cp.sum(cp.multiply(found, weights)), found[-1] + 1]
    return sums[rng.integers(len(sums))]


def test_random_expressions_are_read_as_terms_of_equal_value():
    for seed in range(200):

        def formula(coef, seed=seed):
            rng = np.random.default_rng(seed)
            return sum(random_convex(random_affine(coef, rng), rng) for _ in range(2))

        rng, penalty = np.random.default_rng([1, seed]), Formula(formula)
        coef = rng.normal(size=rng.integers(1, 5, size=2))
        terms, expected = penalty.terms(coef.shape), formula(cp.Constant(coef)).value
        assert terms.value(coef) == pytest.approx(expected, rel=1e-11, abs=1e-11), seed
        shifted = terms.value(coef + 5 * terms.ignores_shift())
        assert shifted == pytest.approx(expected, rel=1e-11, abs=1e-10), seed
        assert not terms.is_norm() or terms.value(3 * coef) == pytest.approx(3 * expected), seed
        if seed < 40:
            assert terms.expression(cp.Constant(coef)).value == pytest.approx(expected), seed


class Doubled(cp.abs):
    def numeric(self, values):
        return 2 * abs(values[0])


@pytest.mark.parametrize(
    "formula",
    [
        cp.normNuc,
        lambda b: cp.norm(b, 2),
        lambda b: cp.norm(b, 1),
        lambda b: cp.norm(b[0], 3),
        lambda b: cp.sum(cp.abs(b) ** 1.5),
        lambda b: cp.sum(cp.huber(b)),
        lambda b: cp.norm1(b) ** 2,
        lambda b: cp.pos(cp.norm1(b) - 1),
        lambda b: cp.norm(cp.norm(b, 1, axis=0)),
        lambda b: cp.quad_over_lin(b[0], b[1, 1]),
        lambda b: cp.norm1(b) + cp.log_sum_exp(b),
        lambda b: cp.sum(Doubled(b)),
        lambda b: indicator([cp.norm1(b) <= 1]),
        lambda b: indicator([b[:2] >> 0]),
        lambda b: cp.norm1(b - cp.Variable(bounds=[0, 1])),
        lambda b: cp.norm1(b[:2] - cp.Variable((2, 2), symmetric=True)),
        lambda b: cp.sum(cp.abs(b + 1j)),
    ],
)
def test_what_cannot_be_read_is_never_taken_for_something_else(formula):
    assert Formula(formula).terms((3, 2)) is None


@pytest.mark.parametrize(
    "penalty",
    [
        *(kind([[0, 2, 0], [2, 0, 0.5], [0, 0.5, 0]]) for kind in (PairwiseFusion, L2Fusion)),
        LinfFusion(),
        RidgeFusion(),
        GroupLasso("inf", [1, 0, 1, 3], blocks=list("abac")),
        SparseGroupLasso(0.3, [1, 0, 2, 3]),
        2 * GroupLasso() + Formula(cp.norm1) + 0 * Formula(cp.normNuc),
    ],
    ids=repr,
)
def test_declared_terms_and_facts_are_those_of_the_expression(penalty):
    coef, plain = np.random.default_rng(0).normal(size=(3, 4)), Formula(penalty.expression)
    assert penalty.terms((3, 4)).value(coef) == pytest.approx(plain.value(coef))
    for fact in ("ignores_shift", "is_norm", "fuses_rows"):
        assert np.array_equal(getattr(penalty, fact)((3, 4)), getattr(plain, fact)((3, 4)))


@pytest.mark.parametrize(
    ("formula", "shift", "is_norm", "fuses_rows", "takes_weights"),
    [
        (lambda b: cp.sum(cp.ptp(b, axis=0)), [1, 1], True, True, False),
        (lambda b: cp.norm1(cp.diff(b, 2)), [1, 1], True, False, True),
        (lambda b: cp.norm1(cp.diff(b)) + cp.norm1(b[:, 1]), [1, 0], True, True, True),
        (lambda b: cp.norm1(cp.diff(b[:, 0])), [1, 1], True, False, True),
        (lambda b: cp.sum(cp.pos(b[:, 0] - 1e30)), [0, 1], False, False, True),
        (lambda b: cp.sum_squares(cp.diff(b)), [1, 1], False, False, False),
        (lambda b: cp.normNuc(b - cp.mean(b, axis=0)), [1, 1], True, False, False),
        (lambda b: cp.norm(b[0] - b[1], 3), [1, 1], True, True, False),
        (lambda b: cp.sum(cp.huber(b[:, 1])), [1, 0], False, False, False),
    ],
)
def test_what_a_penalty_can_do_is_read_off_its_form(
    formula, shift, is_norm, fuses_rows, takes_weights
):
    penalty, shape = Formula(formula), (4, 2)
    assert penalty.ignores_shift(shape).tolist() == shift
    found = penalty.is_norm(shape), penalty.fuses_rows(shape), penalty.takes_weights(shape)
    assert found == (is_norm, fuses_rows, takes_weights)


def test_auxiliary_variables_are_minimised_over():
    """The least total distance from a centre is that from the median, here held above 0."""
    coef = np.array([[1.0, -1.0], [2.0, -2.0], [7.0, -7.0]]) * 1e6
    penalty = Formula(lambda b: cp.norm1(b - cp.Variable((1, 2), nonneg=True)))
    assert penalty.value(coef) == pytest.approx(6e6 + 10e6, rel=1e-10)
    assert penalty.weighable().sizes(coef) == pytest.approx([1e6, 1e6, 0, 2e6, 5e6, 7e6], abs=0.1)
    unreadable = Formula(lambda b: cp.sum(cp.huber(b - cp.Variable(), 100)))
    assert unreadable.value(np.array([[0.0], [2.0]])) == pytest.approx(2)


def test_adaptive_weights_reach_norms_and_spare_squares():
    coef = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 4.001]])
    penalty = Formula(lambda b: cp.sum(cp.norm(cp.diff(b), axis=1)) + cp.sum_squares(b[:, 0]))
    adapted = penalty.adapted(coef, cap=100)
    assert adapted.value(coef) == pytest.approx(1 + 0.1 + 18)
    assert adapted.expression(cp.Constant(coef)).value == pytest.approx(1 + 0.1 + 18)
    with pytest.raises(InputError, match="another shape"):
        adapted.value(coef[:2])


def test_a_subclass_with_another_expression_inherits_no_shortcut():
    class Ridged(PairwiseFusion):
        def expression(self, coef):
            return super().expression(coef) + cp.sum_squares(coef)

    penalty, coef = Ridged(), np.array([[1.0], [3.0]])
    assert (penalty.value(coef), penalty.adapted(coef, 9).value(coef)) == (12, 11)
    assert not any([penalty.has_prox, penalty.is_norm((2, 1)), *penalty.ignores_shift((2, 1))])

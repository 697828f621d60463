import numpy as np
import pytest

from fusionitr import InputError
from fusionitr.inputs.covariates import Encoder
from fusionitr.plots.capacity import plot_capacity
from fusionitr.rule import Rule

X = np.array([[-3.0], [1], [-1], [-2]])
RULE = Rule(
    Encoder(["x"], {}, named=False), ["a", "$b$"], np.array([[0, 0], [0, 1.0]]), np.arange(2),
    np.full(2, 0.5), np.arange(2), smaller_is_better=True,
)  # fmt: skip
ELIGIBLE = np.array([[1, 1], [1, 1], [0, 1], [1, 1]], dtype=bool)


def test_a_rule_fills_its_places_by_gain_net_of_costs_among_the_eligible():
    assert RULE.predict(X, capacity={"$b$": 2}).tolist() == ["$b$", "a", "a", "$b$"]
    result = RULE.assign(X, {"$b$": 0.5}, ELIGIBLE, budget=25, prices={"$b$": 10})
    assert result.treatment.tolist() == ["$b$", "a", "$b$", "a"]
    assert result.shadow_costs == pytest.approx({"a": 0, "$b$": 1.5})


@pytest.mark.parametrize(("given", "unit"), [({"limit": "$b$"}, 1), ({"prices": [0, 10]}, 10)])
def test_the_plot_adds_patients_in_order_of_gain_from_the_least_that_can_be_met(given, unit):
    sizes, values = plot_capacity(RULE, X, eligible=ELIGIBLE, **given).lines[0].get_data()
    assert unit <= sizes[0] < 1.1 * unit
    assert sizes[-1] == 3 * unit
    np.testing.assert_allclose(np.diff(np.unique(values)), [3 / 4, 2 / 4])
    with pytest.raises(InputError, match="Name the arm"):
        plot_capacity(RULE, X)

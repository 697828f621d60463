"""Patients' intervals and probabilities, against a posterior with a closed form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fusionitr import InputError
from fusionitr.inference import patient_effects
from fusionitr.inputs.covariates import Encoder
from fusionitr.rule import Rule

X = pd.DataFrame({"x": [-1.0, 0.2, 3.0]}, index=list("pqr"))
# The advantage of b over a is normal, with mean 2 x and standard deviation 1.
SHIFTS = norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None, None] * np.array([[-0.5, 0], [0.5, 0]])
RULE = Rule(
    Encoder(["x"], {}),
    ["a", "b"],
    coef=np.array([[0.0, -1], [0, 1]]),
    group=np.arange(2),
    shares=np.full(2, 0.5),
    priority=np.arange(2),
    draws=SHIFTS,
)


def test_intervals_against_a_control_and_against_the_mean():
    found = patient_effects(RULE, X, control="a")
    assert found.upper["b"].to_numpy() == pytest.approx(2 * X["x"] + 1.96, abs=0.01)
    assert (found.lower["a"] == 0).all()
    table = patient_effects(RULE, X, level=0.8).to_frame()
    assert table["lower_b"].to_numpy() == pytest.approx(X["x"] - 1.282 / 2, abs=0.01)
    assert table["recommended"].to_dict() == {"p": "a", "q": "b", "r": "b"}


@pytest.mark.parametrize("sign", [1, -1])
def test_the_chance_of_being_near_the_best_is_net_of_costs(sign):
    rule = replace(RULE, smaller_is_better=sign < 0)
    found = patient_effects(rule, X, costs={"b": 0.6}, margin=0.3).near_best
    assert found.to_numpy() == pytest.approx(norm.cdf(abs(2 * sign * X["x"] - 0.6) + 0.3), abs=1e-3)
    assert (patient_effects(rule, X, eligible=["a"], margin=0.3).near_best == 1).all()


def test_a_rule_without_a_posterior_is_refused():
    with pytest.raises(InputError, match="draws"):
        patient_effects(replace(RULE, draws=None), X)

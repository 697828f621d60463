"""A rule knows where it applies, and keeps that when it is saved."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF, InputError, load_rule, save_rule
from fusionitr.inputs.terms import Factor, Term

KEPT = Path(__file__).parent / "files" / "rule-version-2.json"


@pytest.fixture(scope="module")
def model():
    """The arm "new" is best for everyone, but nobody with a low eGFR received it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"egfr": rng.normal(75, 20, 1500), "age": rng.uniform(30, 80, 1500)})
    arm = np.where(
        X["egfr"] < 60, rng.choice(["a", "b"], 1500), rng.choice(["a", "b", "new"], 1500)
    )
    y = 3 * (arm == "new") + (arm == "a") * (X["age"] - 55) / 10 + rng.normal(size=1500)
    return SCAF(random_state=0).fit(X, y, arm)


def test_no_arm_is_given_where_it_had_no_patients(model, tmp_path):
    new = pd.DataFrame({"egfr": [45, 45, 90], "age": [40, 70, 40]})
    save_rule(model, tmp_path / "rule.json")
    for rule in (model.rule_, load_rule(tmp_path / "rule.json").on_modifiers()):
        assert rule.predict(new).tolist() == ["b", "a", "new"]
        assert rule.predict(new, extrapolate=True, capacity={"a": 3}).tolist() == ["b", "a", "new"]
        assert rule.predict_proba(new)[:, 2].tolist() == [0, 0, 1]
        with pytest.raises(InputError, match="no eligible arm had patients like them"):
            rule.predict(new, eligible=["new"])


@pytest.mark.parametrize("age", [12 * 55, -999])
def test_a_modifier_far_outside_its_range_is_refused(model, age):
    new = pd.DataFrame({"egfr": 45, "age": [95, age]})
    with pytest.raises(InputError, match=r"'age' was from 30.* to 79.* 1 of 2 rows"):
        model.predict(new)
    assert model.predict(new, extrapolate=True).tolist() == ["a", "a" if age > 0 else "b"]


def test_every_release_opens_the_rule_of_version_2():
    # The log odds are -1 + weight / 100 for both, plus or minus (age - 50)^2 / 100 - 1. Age is 60
    # if missing, and "b" had no patients who weigh over 120.
    rule = load_rule(KEPT)
    patients = pd.DataFrame({"age": [50, 70, np.nan, 50], "weight": [100, 100, 100, 130]})
    odds = np.exp([[-1, 1], [3, -3], [0, 0], [-0.7, 1.3]])
    np.testing.assert_allclose(rule.outcomes(patients), odds / (1 + odds))
    assert rule.predict(patients).tolist() == ["b", "a", "a", "a"]
    assert rule.predict(patients[:1], costs={"b": 0.5}).tolist() == ["a"]
    assert rule.effect_draws(patients).shape == (2, 4, 2)
    with pytest.raises(InputError, match="'age' was from 30 to 80"):
        rule.predict(patients.assign(age=600))


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("terms", [], "each with 3 coefficients"),
        ("terms", [[]], "a term is empty"),
        ("terms", [[{"column": 2, "shape": "step", "knot": 0, "low": 0, "high": 1}]], '"column"'),
        ("link", {"kind": "logit", "predictors": [], "outcomes": [0]}, '"link"'),
        ("main", None, '"main"'),
        ("main", [1.0], '"main" must have 4'),
        ("regions", [{"arm": 2, "bounds": []}], 'an "arm" does not exist'),
        ("draws", [[[1.0]]], '"draws"'),
        ("draws", [[["a"]]], r"got `str` - at `\$.draws"),
    ],
)
def test_a_damaged_rule_of_version_2_is_refused(tmp_path, field, value, cause):
    data = json.loads(KEPT.read_bytes()) | {field: value}
    (tmp_path / "rule.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=cause):
        load_rule(tmp_path / "rule.json")


def test_a_saved_ramp_rises_across_its_width_in_whatever_order_the_fields_come(tmp_path):
    data = json.loads(KEPT.read_bytes())
    (path := tmp_path / "rule.json").write_text(json.dumps(data, sort_keys=True))
    ramp = Term((Factor(0, "step", 60.0, 30.0, 80.0, width=4.0),))
    save_rule(replace(load_rule(path), terms=(ramp,)), path, overwrite=True)
    (term,) = (rule := load_rule(path)).terms
    assert term(np.array([[57.0], [59], [60], [62]])).tolist() == [0, 0.25, 0.5, 1]
    assert (rule.columns[-1], rule.regions) == ("[age > 60 +/- 2]", load_rule(KEPT).regions)


def test_a_rule_of_version_1_advises_alike_when_saved_again(tmp_path):
    old = load_rule(KEPT.with_name("rule-version-1.json"))
    save_rule(old, tmp_path / "rule.json")
    patients = pd.DataFrame({"age": [40, 6000], "site": "lung", "weight": 70})
    assert load_rule(tmp_path / "rule.json").predict(patients).tolist() == ["café", "NA"]
    assert replace(old, smaller_is_better=True).predict(patients).tolist() == ["NA", "café"]

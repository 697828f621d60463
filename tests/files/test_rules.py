import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fusionitr import InputError, load_rule, save_rule
from fusionitr.inputs.covariates import Encoder
from fusionitr.rule import Rule

KEPT = Path(__file__).with_name("rule-version-1.json")


def test_every_release_opens_the_rule_of_version_1():
    # The first two arms are worth age - 50, and 20 more at the site "=1+1"; the third, -2 times it.
    patients = pd.DataFrame({"age": [40, 60, 40], "site": ["lung", "colon", "=1+1"], "weight": 70})
    rule = load_rule(KEPT)
    assert rule.predict(patients).tolist() == ["café", "NA", "NA"]
    assert (rule.groups, rule.modifiers) == ([["<b>x</b>", "NA"], ["café"]], ["age", "site"])


@pytest.mark.parametrize("labels", [[3, 10, 250], [0.5, 1.0, 2.5], ["007", "7", 'a"\n\\']])
@pytest.mark.parametrize("smaller", [False, True])
def test_a_reloaded_rule_is_the_same_to_the_last_bit(tmp_path, labels, smaller):
    rng = np.random.default_rng(0)
    coef = rng.normal(size=(3, 3)) * [1, 1e-7, 1e7]
    encoder = Encoder(["x0", "x1"], {}, named=False)
    rule = Rule(encoder, labels, coef, np.arange(3), np.full(3, 1 / 3), np.arange(3), smaller)
    save_rule(rule, tmp_path / "rule.json")
    back, X = load_rule(tmp_path / "rule.json"), rng.normal(size=(200, 2)) * [1e7, 1e-7]
    assert list(map(repr, back.treatments)) == list(map(repr, labels))
    np.testing.assert_array_equal(back.effects(X), rule.effects(X))
    np.testing.assert_array_equal(back.predict(X), rule.predict(X))
    np.testing.assert_array_equal(back.predict_proba(X), rule.predict_proba(X))


DAMAGE = [
    ('"version": 1', '"version": 3', "Upgrade fusionitr"),
    ('"version": 1', '"version": "1"', "version, '1', is not known"),
    ("fusionitr-rule", "other", "not a saved rule"),
    ("100.0", "101.0", "checksum"),
    ("false", "true", "checksum"),
    ("100.0", "NaN", "Out of range float"),
    ("100.0", "1e999", "Out of range float"),
    ("100.0", "9" * 400, "damaged"),
    ("100.0, ", "", "each with 5 coefficients"),
    ('"group": 2', '"group": 1', "checksum"),
    ('"NA"', '"café"', "an arm, a covariate or a level twice"),
    ('"arms"', '"legs"', "missing required field `arms`"),
    ('"lung"', "[]", r"covariates\[1\].levels"),
    ("]\n}", "", "damaged"),
]


@pytest.mark.parametrize(("old", "new", "cause"), DAMAGE, ids=range(len(DAMAGE)))
def test_a_damaged_or_newer_file_is_refused(tmp_path, old, new, cause):
    text = KEPT.read_text("utf-8")
    (tmp_path / "r.json").write_text(text.replace(old, new) if old in text else text[:200], "utf-8")
    with pytest.raises(InputError, match=cause):
        load_rule(tmp_path / "r.json")


def test_another_program_may_write_the_file(tmp_path):
    data = json.loads(KEPT.read_bytes())
    (tmp_path / "r.json").write_text(json.dumps(data, sort_keys=True).replace(".0,", ","))
    assert load_rule(tmp_path / "r.json").coef[2, 0] == 100
    del data["checksum"]
    data["arms"][2]["coefficients"][0] = 7
    (tmp_path / "r.json").write_text(json.dumps(data))
    assert load_rule(tmp_path / "r.json").coef[2, 0] == 7


def test_what_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(InputError, match="Only a Rule"):
        save_rule(object(), tmp_path / "r.json")
    with pytest.raises(InputError, match="text or numbers"):
        save_rule(replace(load_rule(KEPT), treatments=[(1, 2), "b", "c"]), tmp_path / "r.json")
    with pytest.raises(InputError, match="not finite"):
        save_rule(replace(load_rule(KEPT), coef=np.full((3, 5), np.nan)), tmp_path / "r.json")
    assert not list(tmp_path.iterdir())

"""The estimator that each option of ``fit`` asks for. Nothing here is fitted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fusionitr import InputError
from fusionitr.cli.fit import fit
from fusionitr.cli.model import build_model
from fusionitr.cli.source import read_source
from fusionitr.files import open_table

TRIAL = pd.DataFrame({"arm": [0, 10, 20, 40] * 5, "a": [0, 1] * 10, "b": list("nnyy") * 5})
TRIAL["y"] = np.random.default_rng(0).normal(size=20)


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(typed, table=TRIAL):
        table.to_csv("trial.csv", index=False)
        given = fit.make_context("fit", ["trial.csv", "--outcome", "y", *typed.split()]).params
        file = open_table("trial.csv")
        return build_model(file, read_source(file, given).data["treatment"], given)

    return invoke


def value(model, coef, arms=(0, 10, 20, 40)):
    return model.penalty.bind(list(arms), ["x"]).value(np.array(coef, dtype=float)[:, None])


def test_settings_reach_the_estimator_and_override_the_published_ones(build):
    model = build("--treatment arm --loss huber --effects linear --impute")
    assert (model.loss, model.effects, model.missing) == ("huber", "linear", "impute")
    assert build("--treatment arm --group-by slopes").group_by == "slopes"
    published = build("--treatment arm --published --loss logistic")
    assert (published.loss, published.effects) == ("logistic", "linear")


def test_doses(build):
    assert value(build("--treatment arm --doses 0,10,20,40"), [0, 1, 2, 4]) == pytest.approx(0)
    assert value(build("--treatment arm --doses 10=1,20=2,40=3"), [9, 1, 2, 3]) == pytest.approx(0)
    steps = build("--treatment arm --doses 0,10 --doses 0,20,40 --dose-response steps")
    assert value(steps, [0, 1, 2, 4]) == pytest.approx(1 + 2 + 2)
    monotone = build("--treatment arm --doses 0,10,20,40 --dose-response monotone")
    assert value(monotone, [0, 2, 1, 4]) == np.inf
    with pytest.raises(InputError, match="no arm '30'"):
        build("--treatment arm --doses 0,10,30")


def test_factors_with_and_without_a_column_of_arms(build):
    factors = build("--treatment arm --factors a,b").penalty.factors
    assert factors.loc[20].tolist() == [0, "y"]
    factors = build("--factors a,b").penalty.factors
    assert factors.loc["a 1 + b n"].tolist() == [1, "n"]
    with pytest.raises(InputError, match="'a' must have one level in each arm"):
        build("--treatment arm --factors a,b", TRIAL.assign(a=[0] * 19 + [1]))


def test_factors_are_accounted_for_as_used(tmp_path):
    TRIAL.to_csv(path := tmp_path / "trial.csv", index=False)
    given = fit.make_context("fit", [str(path), "--outcome", "y", "--factors", "a,b"]).params
    roles = read_source(open_table(path), given).columns.set_index("column")["role"]
    assert roles[["a", "b", "arm"]].tolist() == ["factor", "factor", "not used"]


def test_drug_classes(build):
    Path("classes.csv").write_text("drug,class\n0,\n10,statin\n20,statin\n40,fibrate\n80,other\n")
    model = build("--treatment arm --classes classes.csv")
    assert value(model, [0, 1, 0, 0]) == pytest.approx(1 + 0.1 + 0.1)
    Path("classes.csv").write_text("drug,class\n10,statin\n20,statin\n40,fibrate\n")
    with pytest.raises(InputError, match=r"classes\.csv: There is no arm '0'"):
        build("--treatment arm --classes classes.csv")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "Missing option '--treatment'"),
        ("--treatment arm --doses 0,10 --factors a", "Give one of"),
        ("--treatment arm --horizon 3", "--horizon needs --event"),
    ],
)
def test_options_that_do_not_go_together(run, typed, cause):
    TRIAL.to_csv("trial.csv")
    assert cause in run("fit", "trial.csv", "--outcome", "y", *typed.split(), status=2)

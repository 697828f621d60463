"""Where ``fit`` stops and asks, and each way on. Nothing here is fitted."""

import numpy as np
import pandas as pd
import pytest

from fusionitr import InputError
from fusionitr.cli.fit import fit
from fusionitr.cli.source import read_source
from fusionitr.files import open_table
from fusionitr.inputs.covariates import Encoder

RNG = np.random.default_rng(0)
ARM, AGE, NOISE = RNG.choice(list("ABC"), 300), RNG.integers(30, 80, 300), RNG.normal(size=(2, 300))
TRIAL = pd.DataFrame({"arm": ARM, "age": AGE, "y": NOISE[0].round(2)})


@pytest.fixture
def read(tmp_path):
    def invoke(table, typed=""):
        table.to_csv(path := tmp_path / "trial.csv", index=False)
        words = [str(path), "--outcome", "y", "--treatment", "arm", *typed.split()]
        return read_source(open_table(path), fit.make_context("fit", words).params)

    return invoke


def test_an_identifier_that_repeats(read):
    twice = pd.concat([TRIAL.assign(id=range(300), visit=visit) for visit in (1, 2)])
    with pytest.raises(InputError, match=r"'id' repeats, first in row 302.*--where visit=1"):
        read(twice, "--covariates age")
    assert read(twice, "--where visit=2").rows.tolist() == list(range(302, 602))
    for way_on in (
        "--subject id",
        "--independent-rows",
        "--subject id --where visit=1 --where visit=2",
    ):
        assert len(read(twice, way_on).rows) == 600
    with pytest.raises(InputError, match="no visit '3'"):
        read(twice, "--where visit=3")
    assert list(read(TRIAL.assign(site_id=AGE % 7, study_id=1)).data["X"]) == ["age"]


@pytest.mark.parametrize(
    "column",
    [
        {"marker": NOISE[1] + 2.5 * (ARM == "B")},
        {"week_4": NOISE[1] + 1.0 * (ARM == "B")},
        {"rash": np.where(NOISE[1] + 3.5 * (ARM == "B") > 1.75, "yes", "no")},
    ],
)
def test_a_column_that_differs_sharply_between_the_arms(read, column):
    (name,) = column
    with pytest.raises(InputError, match=f"sharply in '{name}'.*--covariates"):
        read(TRIAL.assign(**column))
    assert name in read(TRIAL.assign(**column), f"--covariates age,{name}").data["X"]


def test_ordinary_confounding_is_no_cause_to_stop(read):
    assert "risk" in read(TRIAL.assign(risk=NOISE[1] + (ARM == "B"))).data["X"]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d%b%Y", "%B %d, %Y"])
def test_a_date_is_no_category(read, spelling):
    days = pd.Timestamp("2024-01-20") + pd.to_timedelta(AGE % 30, "D")
    source = read(TRIAL.assign(enrolled=days.strftime(spelling)))
    assert "Left out 'enrolled': it holds dates." in source.notes
    with pytest.raises(InputError, match="'enrolled' holds dates"):
        Encoder.fit({"enrolled": days.strftime(spelling)})


@pytest.mark.parametrize("days", [45_300 + AGE, 20_240_101 + AGE % 28, 1.7e9 + 86_400 * AGE])
def test_a_date_that_was_saved_as_a_number_is_not_silently_a_covariate(read, days):
    for name in ("visit_date", "Date of visit", "VisitDate"):
        assert list(read(TRIAL.assign(**{name: days})).data["X"]) == ["age"]
    with pytest.raises(InputError, match=r"'enrolled' runs from .* as dates do"):
        read(TRIAL.assign(enrolled=days))
    assert "salary" in read(TRIAL.assign(salary=days), "--covariates age,salary").data["X"]
    assert "paid_to_date" in read(TRIAL.assign(paid_to_date=1000 * AGE)).data["X"]


@pytest.mark.parametrize("name", ["y", "age"])
def test_a_missing_code_in_a_column_that_is_used(read, name):
    with pytest.raises(InputError, match=f"'{name}' holds -999 in row 9 "):
        read(TRIAL.assign(**{name: TRIAL[name].mask(TRIAL.index == 7, -999)}))
    assert len(read(TRIAL.assign(other=[-999] + [1] * 299), "--covariates age").rows) == 300


TIMES = TRIAL.assign(y=np.exp(NOISE[0]).round(2), status=1 * (NOISE[1] > 0))


def test_a_follow_up_time_beside_its_status(read):
    with pytest.raises(InputError, match=r"'y' looks like a follow-up time.*--event status"):
        read(TIMES, "--covariates age")
    data = read(TIMES, "--event status").data
    assert (data["event"].tolist(), list(data["X"])) == (TIMES["status"].tolist(), ["age"])
    for way_on in ("--uncensored", "--covariates age,status"):
        assert "event" not in read(TIMES, way_on).data
    assert "event" not in read(TIMES.assign(months=AGE % 9), "--covariates age").data
    assert "event" not in read(TIMES.rename(columns={"status": "smoking_status"})).data


@pytest.mark.parametrize(
    ("name", "coding"), [("status", (1, 2)), ("status", ("alive", "dead")), ("CNSR", (1, 0))]
)
def test_the_coding_of_an_event_is_never_guessed(read, name, coding):
    coded = TIMES.drop(columns="status").assign(**{name: np.take(coding, TIMES["status"])})
    with pytest.raises(InputError, match="--event-value"):
        read(coded, f"--event {name}")
    event = read(coded, f"--event {name} --event-value {coding[1]}").data["event"]
    assert event.tolist() == TIMES["status"].tolist()


def test_an_outcome_in_two_words(read):
    words = TRIAL.assign(y=np.where(TIMES["status"], "cured", "ill"))
    with pytest.raises(InputError, match=r"holds 'cured', 'ill'\. Say which"):
        read(words)
    assert read(words, "--event-value cured").data["y"].tolist() == TIMES["status"].tolist()


def test_gaps_are_dropped_or_kept_for_imputing_and_counted_by_arm(read):
    table = pd.DataFrame({"arm": list("ab") * 4, "age": [1, None, 3, None, 5, 4, 2, 8]})
    table["y"] = [None, 2, 3, 4, 9, 7, 1, 0]
    with pytest.raises(InputError, match=r"5 of 8 rows remain\. With --impute"):
        read(table)
    note = "Dropped 3 of 8 rows for gaps in 'y' (1), 'age' (2). By arm: a, 1 of 4; b, 2 of 4."
    assert note in read(table, "--drop-missing").notes
    assert read(table, "--drop-missing --impute").data["X"]["age"].isna().sum() == 2

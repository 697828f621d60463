from dataclasses import fields

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fusionitr.errors import InputError
from fusionitr.inputs.covariates import Encoder
from fusionitr.inputs.outcomes import default_horizon
from fusionitr.inputs.trial import as_trial


@pytest.fixture
def data():
    X = pd.DataFrame(
        {
            "age": [50, 61, 72, 43, 58, 66],
            "site": ["lung", "NA", "lung", "skin", "lung", "skin"],
            "smoker": [True, False, True, True, False, False],
        },
        index=list("uvwxyz"),
    )
    return {"X": X, "y": [1.0, 2, 3, 4, 5, 6], "treatment": ["b", "a", "None", "b", "a", "b"]}


def test_categories_are_encoded_against_the_commonest_level(data):
    trial = as_trial(**data)
    assert trial.encoder.columns == ["age", "site=skin", "site=NA", "smoker"]
    assert trial.encoder.blocks.tolist() == [0, 1, 1, 2]
    assert trial.X[:4].tolist() == [[50, 0, 0, 1], [61, 0, 1, 0], [72, 0, 0, 1], [43, 1, 0, 1]]
    assert trial.treatments == ["None", "a", "b"]


@pytest.mark.parametrize(
    ("treatment", "labels"),
    [
        (pd.Categorical(list("cacaca"), categories=list("cba")), ["a", "c"]),
        (np.array([10, 2, 10, 700, 2, 2]), [2, 10, 700]),
        (["=1+1", "<b>x</b>", "$5 to $10"] * 2, ["$5 to $10", "<b>x</b>", "=1+1"]),
    ],
)
def test_labels_come_back_unchanged(data, treatment, labels):
    trial = as_trial(**data | {"treatment": treatment})
    assert trial.treatments == labels
    assert [labels[k] for k in trial.arm] == list(treatment)


@pytest.mark.parametrize("treatment", [np.arange(20.0), np.zeros(20)])
def test_arms_must_be_a_few_discrete_values(treatment):
    with pytest.raises(InputError, match="a few discrete values"):
        as_trial(np.ones((20, 1)), np.ones(20), treatment)


def test_new_tables_are_matched_by_name(data):
    trial = as_trial(**data)
    encoder = trial.encoder
    other = data["X"][["smoker", "site", "age"]].assign(note=None)
    np.testing.assert_array_equal(encoder.transform(other), trial.X)
    with pytest.raises(InputError, match=r"lacks.*'site'"):
        encoder.transform(other.drop(columns="site"))
    with pytest.raises(InputError, match=r"'site'.*not seen at fit: 'liver'"):
        encoder.transform(other.assign(site="liver"))
    with pytest.raises(InputError, match=r"'age' must hold numbers, but holds 'old'"):
        encoder.transform(other.assign(age="old"))
    with pytest.raises(InputError, match="has 2 columns, but 3"):
        encoder.transform(np.ones((4, 2)))


def test_numbered_columns_are_matched_by_number_when_reordered():
    X = pd.DataFrame(np.arange(6.0).reshape(2, 3))
    np.testing.assert_array_equal(Encoder.fit(X).transform(X[[2, 0, 1]]), X)
    numbered = X[[2, 0, 1]]
    np.testing.assert_array_equal(Encoder.fit(numbered).transform(X), numbered)


def test_gaps_are_counted_by_column_at_fit_and_afterwards(data):
    broken = data["X"].assign(
        age=[np.nan, np.inf, 1, 2, 3, 4],
        site=["lung", None, "lung", "skin", "lung", "skin"],
        smoker=pd.array([True, None, None, None, False, True], dtype="boolean"),
    )
    message = r"'age' \(2 rows\), 'site' \(1 row\), 'smoker' \(3 rows\)"
    with pytest.raises(InputError, match=message):
        as_trial(**data | {"X": broken})
    with pytest.raises(InputError, match=message):
        Encoder.fit(data["X"]).transform(broken)
    with pytest.raises(InputError, match=r"'x1' \(1 row\)"):
        as_trial(np.ma.masked_equal([[1, 2], [3, -9]], -9), [1, 2], ["a", "b"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, 2, None, 4, np.inf, 6]}, r"'y' \(2 rows\)"),
        ({"y": [1, 2, "3", 4, 5, 6]}, "y must hold numbers"),
        ({"y": [1, 2]}, "y must have one value for each of the 6 rows"),
        ({"y": pd.Series(range(6), index=list("zyxwvu"))}, "indexes of X and y disagree"),
        ({"propensity": pd.Series([0.5] * 6)}, "indexes of X and propensity disagree"),
        ({"treatment": "arm"}, "the values themselves"),
        ({"treatment": ["a", "b", None, "a", "b", "a"]}, "treatment is missing in 1"),
        ({"subject": [1, 1, np.nan, 2, 2, 3]}, "subject is missing in 1"),
        ({"sample_weight": [1, 1, -1, 1, 1, 1]}, "negative in 1"),
        ({"sample_weight": np.zeros(6)}, "0 in every row"),
        ({"propensity": [0.5, 0, 0.5, 0.5, 0.5, 0.5]}, "0 or negative in 1 of 6"),
        ({"propensity": 25}, "above 1"),
        ({"propensity": [0.5, np.nan, 0.5, 0.5, 0.5, 0.5]}, r"'propensity' \(1 row\)"),
        ({"propensity": [0.2, 0.3, 0.5]}, "one value for each of the 6 rows"),
        ({"propensity": np.full((6, 2), 0.5)}, "each of the 3 arms"),
        ({"propensity": np.full((6, 3), 0.3)}, "sum to 1"),
        ({"propensity": {"a": 0.5, "b": 0.5}}, "no column for the arms 'None'"),
        ({"X": np.arange(6.0)}, "reshape"),
        ({"X": pd.DataFrame(np.ones((6, 2)), columns=["a", "a"])}, "more than one column"),
        ({"X": pd.DataFrame({"dose": [1, 2, "high", 4, 5, 6]})}, "'dose' mixes"),
        ({"X": pd.DataFrame({"sex": ["M", "m", "F", "F", "M", "F"]})}, "differ only in case"),
        ({"X": pd.DataFrame({"day": pd.date_range("2020", periods=6)})}, "'day' holds datetime"),
    ],
)
def test_bad_input_names_its_cause(data, change, message):
    with pytest.raises(InputError, match=message):
        as_trial(**data | change)


def test_a_text_identifier_is_refused():
    X = pd.DataFrame({"id": [f"p{i}" for i in range(30)]})
    with pytest.raises(InputError, match="identifier"):
        as_trial(X, np.ones(30), [0, 1] * 15)


def test_every_form_of_propensity_gives_the_received_arm(data):
    by_arm = {"b": 0.5, "None": 0.2, "a": 0.3}
    named = pd.DataFrame([by_arm] * 6, index=data["X"].index)
    expected = [0.5, 0.3, 0.2, 0.5, 0.3, 0.5]
    for form in (expected, by_arm, named, np.tile([0.2, 0.3, 0.5], (6, 1))):
        assert as_trial(**data, propensity=form).propensity.tolist() == expected
    assert as_trial(**data, propensity=0.25).propensity.tolist() == [0.25] * 6


def test_weight_zero_is_a_deleted_row_even_if_it_is_broken(data):
    keep = np.array([1, 0, 0, 1, 1, 1], dtype=bool)
    data["y"][1] = np.nan
    table = pd.DataFrame(np.tile([0.2, 0.3, 0.5], (6, 1)), columns=["None", "a", "b"])
    weighted = as_trial(**data, propensity=table.to_numpy(), sample_weight=keep)
    deleted = as_trial(
        data["X"][keep].reset_index(drop=True),
        np.array(data["y"])[keep],
        np.array(data["treatment"])[keep],
        table[keep].reset_index(drop=True),
    )
    for field in fields(deleted):
        if field.name not in ("rows", "n_given"):
            np.testing.assert_equal(getattr(weighted, field.name), getattr(deleted, field.name))
    assert weighted.rows.tolist() == [0, 3, 4, 5]


def test_take_keeps_every_arm_and_renumbers_subjects(data):
    part = as_trial(**data, subject=list("ppqqrr")).take([0, 4, 5])
    assert part.arm_sizes.tolist() == [0, 1, 2]
    assert part.subject.tolist() == [0, 1, 1]


def test_a_float_array_is_not_copied():
    X = np.random.default_rng(0).normal(size=(20, 3))
    assert np.shares_memory(as_trial(X, X[:, 0], [0, 1] * 10).X, X)


def test_arrow_categories_are_categories_and_dates_are_not():
    coded = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(list("abbb")).dictionary_encode()))
    assert Encoder.fit(pd.DataFrame({"site": coded})).columns == ["site=a"]
    with pytest.raises(InputError, match="holds dates"):
        Encoder.fit(pd.DataFrame({"seen": ["2024-01-05", "2024-02-11"] * 5}))


def test_a_table_of_propensities_may_close_an_arm_to_a_row():
    table = [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.2, 0.3, 0.5]]
    assert as_trial(np.eye(3), range(3), list("abc"), table).propensity.tolist() == [0.5] * 3
    with pytest.raises(InputError, match="0 or negative"):
        as_trial(np.eye(3), range(3), list("cab"), table)


def test_the_default_horizon_stops_where_an_arms_follow_up_does():
    time = np.concatenate([np.arange(1, 101), np.arange(1, 101) / 4])
    arm = np.repeat(["old", "late"], 100)
    for event, horizon in ((np.ones(200), 80), (arm == "old", 22)):
        assert default_horizon(as_trial(np.ones((200, 1)), time, arm, event=event)) == horizon

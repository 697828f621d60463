from pathlib import Path

import pandas as pd
import pytest

from fusionitr import read_table

RULE = Path(__file__).parents[1] / "files" / "rule-version-1.json"
PATIENTS = "Patient,SITE,Age,fit\n007,lung,40,0\n=A1,colon,60,1\nNA,=1+1,40,1\n"


@pytest.fixture
def predict(run):
    def invoke(text, *arguments, status=0):
        Path("new.csv").write_text(text)
        return run("predict", RULE, "new.csv", *arguments, status=status)

    return invoke


def recommended(result):
    return [row["recommended"] for row in result["recommendations"]]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_columns_are_matched_by_name_and_the_identifier_is_kept(predict, name):
    assert "2  NA" in predict(PATIENTS, "--id", "patient", "--out", name)
    assert read_table(name, labels="patient").to_dict("list") == {
        "Patient": ["007", "=A1", "NA"],
        "recommended": ["café", "NA", "NA"],
        "recommended_group": [2, 1, 1],
    }


def test_by_default_it_prints_csv_with_all_that_is_not_a_covariate(predict):
    assert predict(PATIENTS).splitlines()[::2] == [
        '"Patient","fit","recommended","recommended_group"',
        '"\'=A1","1","NA",1',
    ]
    assert predict("age,site\n\n40,lung\n").splitlines()[1] == '3,"café",2'


def test_long_identifiers_of_a_parquet_file_keep_their_digits(run):
    ids = pd.array([2**62 + 1, None], "Int64")
    pd.DataFrame({"id": ids, "age": 40, "site": "lung"}).to_parquet("new.parquet")
    assert run("predict", RULE, "new.parquet").splitlines()[1].startswith(f"{2**62 + 1},")
    assert run("predict", RULE, "new.parquet", "--json")["recommendations"][1]["id"] is None


def test_costs_eligibility_and_effects(predict):
    assert recommended(predict(PATIENTS, "--cost", "NA=1", "--json"))[1:] == ["<b>x</b>"] * 2
    assert recommended(predict(PATIENTS, "--eligible", "café=fit", "--json"))[0] == "NA"
    first = predict(PATIENTS, "--effects", "--json")["recommendations"][0]
    assert (first["effect_group_1"], first["effect_group_2"]) == (-10, 20)
    assert "Did you mean 'café'" in predict(PATIENTS, "--cost", "cafe=1", status=1)
    assert "not a valid float" in predict(PATIENTS, "--cost", "NA=much", status=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,site\n1,lung\n", "no column 'age'"),
        ("age,site\n40,skin\n", "not seen at fit: 'skin'"),
        ("age,site\n40,lung\n,lung\ninf,\n", "'age' (2 rows), 'site' (1 row)"),
        ("age,site\nold,lung\n40,lung\n", "row 2 holds 'old'"),
        ("age,site,recommended\n40,lung,x\n", "--id"),
    ],
)
def test_a_file_that_does_not_suit_the_rule(predict, text, cause):
    assert cause in predict(text, status=1)


def test_rows_are_dropped_only_on_request(predict):
    result = predict("id,age,site\na,,lung\nb,60,lung\n", "--drop-missing", "--json")
    assert result["recommendations"] == [{"id": "b", "recommended": "NA", "recommended_group": 1}]


def test_neither_the_input_nor_an_earlier_result_is_replaced(predict):
    assert "is an input" in predict(PATIENTS, "--out", "new.csv", "--force", status=1)
    Path("out.csv").write_text("earlier")
    assert "--force" in predict(PATIENTS, "--out", "out.csv", status=1)
    assert Path("out.csv").read_text() == "earlier"
    predict(PATIENTS, "--out", "out.csv", "--force")
    assert len(read_table("out.csv", "recommended")) == 3


def test_an_arm_must_meet_all_its_conditions_and_has_one_cost(predict):
    text = "age,site,kidney,liver\n40,lung,0,1\n40,lung,1,0\n40,lung,1,1\n"
    options = ("--eligible", "café=kidney", "--eligible", "café=liver")
    assert recommended(predict(text, *options, "--json")) == ["NA", "NA", "café"]
    assert "two numbers" in predict(text, "--cost", "NA=1", "--cost", "NA=2", status=1)
    others = [word for arm in ("NA", "<b>x</b>") for word in ("--eligible", f"{arm}=liver")]
    assert "No arm is eligible in row 3" in predict(text, *options, *others, status=1)


def test_copied_columns_come_back_as_they_were_written(run, predict):
    text = 'id,change,age,site\n999,-1e-05,40,lung\n7,"-2,5",40,lung\n'
    rows = predict(text, "--missing", "999").splitlines()[1:]
    assert rows == ['"999","-1e-05","café",2', '"7","-2,5","café",2']
    pd.DataFrame({"id": [19850412345, 7], "age": 40, "site": "lung"}).to_excel("new.xlsx")
    assert run("predict", RULE, "new.xlsx", "--id", "id").splitlines()[1] == '19850412345,"café",2'


def test_a_missing_code_is_no_age(predict):
    assert "--missing -999" in predict("age,site\n40,lung\n-999,lung\n", status=1)


def test_capacities_and_a_budget_with_their_shadow_prices(predict):
    text = "age,site\n40,lung\n45,lung\n60,lung\n"  # café leads by 30, by 15, and trails
    result = predict(text, "--capacity", "café=1", "--json")
    assert recommended(result) == ["café", "NA", "NA"]
    assert result["limits"] == [{"limit": "café", "capacity": 1, "used": 1, "shadow_price": 15}]
    assert recommended(predict(text, "--capacity", "NA,<b>x</b>=0", "--json")) == ["café"] * 3
    spent = predict(text, "--budget", 5, "--price", "café=3", "--out", "out.csv")
    assert "shadow_price" in spent
    assert read_table("out.csv")["recommended"].tolist() == ["café", "NA", "NA"]
    assert "capacity of 2" in predict(text, "--capacity", "NA,<b>x</b>,café=2", status=1)
    assert "need each other" in predict(text, "--budget", 5, status=2)

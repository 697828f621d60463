import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusionitr import InputError
from fusionitr.files import Reading, open_table, read_table
from fusionitr.files.opening import read_bytes
from fusionitr.inputs import limits

CLEAN = "arm,y,âge,site\nZDV é,1.5,40,NA\nddI,-0.25,51,None\nZDV é,1234.5,33,=1+1\n"
EXPECTED = {
    "arm": ["ZDV é", "ddI", "ZDV é"],
    "y": [1.5, -0.25, 1234.5],
    "âge": [40, 51, 33],
    "site": ["NA", "None", "=1+1"],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join(f'"{line.replace(",", chr(34) + "," + chr(34))}"\n' for line in CLEAN.splitlines())


@pytest.fixture
def saved(tmp_path):
    def save(content, name="trial.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Trial 7, final\n\n" + CLEAN,
    "padded title": "Étude 7;;;\n;;;\n" + EUROPEAN,
    "comments": "# exported 2024-01-02\n# rows: 3\n" + CLEAN,
    "hint for excel": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "spaces": CLEAN.replace(",", " ,\xa0"),
    "invisible characters": CLEAN.replace("é,", "é\u200b\0,", 1),
    "quotes": QUOTED,
    "spaces before quotes": QUOTED.replace(",", ", "),
    "spaces around quotes": QUOTED.replace(",", " , "),
    "a title of two lines": '"Trial\n7"\n\n\n' + CLEAN,
    "capitals": CLEAN.replace("arm,y,âge", "ARM,Y,Âge"),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 1).replace("â", "a\u0302"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("\n", ",\n", 1),
    "separator after the data": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, text):
    assert read_table(saved(text), EXPECTED).to_dict("list") == EXPECTED


def test_gzip_parquet_and_excel_read_as_the_clean_file(saved, tmp_path):
    frame = pd.DataFrame(EXPECTED)
    frame.astype({"arm": "category"}).to_parquet(tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Trial 7"], [], list(frame), *frame.to_numpy().tolist()]:
        sheet.append(row)
    sheet["D6"].data_type = "s"
    book.save(tmp_path / "t.xlsx")
    zipped = saved(gzip.compress(CLEAN.encode()), "t.csv.gz")
    for path in (zipped, tmp_path / "t.parquet", tmp_path / "t.xlsx"):
        assert read_table(path).to_dict("list") == EXPECTED
    assert "sheet 'Data' of 2; header on row 3" in str(open_table(tmp_path / "t.xlsx"))
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(tmp_path / "t.xlsx", sheet="Dta")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_and_never_guessed(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding).to_dict("list") == EXPECTED


REFUSED = {
    "": "empty",
    "a,b\n": "no rows",
    "a,a\n1,2\n": "More than one column is called 'a'",
    "a,b\n1,2\n\n3\n4,5\n": "Row 4 has 1 cell where the header has 2",
    "T\n\na,b\n1,2\n3,4,5\n6,7\n": "Row 5 has 3 cells",
    "a,b\n1,2\n \n<3,4\n5,6\n": "row 4 holds '<3'",
    "a,b\nkg,cm\n1,2\n3,4\n": "row 2 holds 'kg'",
    'a,b\n1,x\n2,"y\n3,z\n4,w\n': "Row 3 opens a quote",
    'a,b\n1,x\n2,"y\n': "Row 3 opens a quote",
    "a,b\n1_000,1\n2,2\n": "row 2 holds '1_000'",
    "a,b\nx,1\ny,2\nTotal,3\n": "Row 4 is a row of totals",
    "a;b\n1,234;1\n2;2\n": "decimals or thousands",
    "a;b\n1.234;1\n2;2\n": "decimals or thousands",
    "a;b\n1.5;1\n2,5;2\n": "looks like numbers",
    "a,b\n" + "".join(f"{i} kg,1\n" for i in range(20)): "row 2 holds '0 kg'",
}


@pytest.mark.parametrize(("text", "cause"), REFUSED.items(), ids=range(len(REFUSED)))
def test_an_ambiguous_file_gets_its_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(text))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.xls", "t.parquet"])
def test_a_damaged_file_is_named(saved, name):
    with pytest.raises(InputError, match=name):
        read_table(saved(CLEAN, name))


def test_the_decimal_mark_comes_from_other_columns_or_the_option(saved):
    assert read_table(saved("a;b\n1.234;0,5\n2;2\n"))["a"][0] == 1234
    assert read_table(saved("a;b\n1,234;0,5\n2;2\n"))["a"][0] == 1.234
    assert read_table(saved("a,b\n1.234,1\n2,2\n"))["a"][0] == 1.234
    assert read_table(saved("a;b\n1,234;1\n2;2\n"), decimal=".")["a"][0] == 1234


def test_labels_stay_as_written(saved):
    file = open_table(saved("code,dose,n,word\n007,0.50,10,NA\n7,1,2,\n010,1.5,-3,None\n"))
    assert file.column("code").tolist() == ["007", "7", "010"]
    assert read_table(file.path, labels="code")["code"].tolist() == ["007", "7", "010"]
    assert file.labels("dose").tolist() == ["0.50", "1", "1.5"]
    assert file.labels("n").tolist() == [10, 2, -3]
    assert file.labels("word").isna().tolist() == [False, True, False]
    with pytest.raises(InputError, match=r"labels '1' and '1\.0'"):
        open_table(saved("a,b\n1,x\n1.0,y\n")).labels("a")


def test_missing_numbers_truth_values_and_declared_codes(saved):
    path = saved("a,b,c,d\n1,TRUE,-999,NA\nNA,false,2,x\n,True,3,y\n.,NA,4,x\n")
    table = read_table(path, missing=["-999"])
    np.testing.assert_array_equal(table["a"], [1, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(table["b"], [1, 0, 1, np.nan])
    np.testing.assert_array_equal(table["c"], [np.nan, 2, 3, 4])
    assert table.attrs["readings"]["d"] == "text: 'NA', 'x', 'y'"
    assert read_table(path, missing="NA")["d"].isna().sum() == 1


def test_an_odd_cell_far_down_is_found(saved):
    text = "a,b\n" + "1.5,x\n" * 3000
    assert np.isnan(read_table(saved(text + "n/a,x\n"))["a"].iloc[-1])
    with pytest.raises(InputError, match="row 3002 holds 'high'"):
        read_table(saved(text + "high,x\n"))


def test_unnamed_row_names_and_cells_of_several_lines(saved):
    table = read_table(saved('"","note","arm"\n"a","x\ny, z","p"\n"b","w","q"\n'))
    assert list(table) == ["(column 1)", "note", "arm"]
    assert table["note"][0] == "x\ny, z"


def test_a_mistyped_column_gets_the_nearest_names(saved):
    file = open_table(saved("treatment,Outcome,x,X\na,1,2,3\n"))
    with pytest.raises(InputError, match="Did you mean 'treatment'"):
        file.find("treatmnet")
    assert (file.find("outcome"), file.find("X")) == ("Outcome", "X")


def test_header_row_overrides_the_search(saved):
    file = open_table(saved("a,b\n1,2\n3,4\n"), Reading(header_row=2))
    assert (file.names, file.rows.tolist()) == (["1", "2"], [3])


def test_size_limits(saved):
    with pytest.raises(InputError, match="columns; the limit"):
        read_table(saved("a," * limits.MAX_COLUMNS + "a\n"))
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["ZZ100000"] = "x"
    book.save(buffer)
    with pytest.raises(InputError, match="cells in a sheet, up to ZZ100000"):
        read_table(saved(buffer.getvalue(), "t.xlsx"))
    with pytest.raises(InputError, match="once unpacked"):
        read_bytes(saved(gzip.compress(b"1,2\n" * 1000), "t.csv.gz"), limit=1000)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_numbers_come_back_to_the_last_bit(tmp_path_factory, values, mark):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_text("a;b\n" + "".join(f"{v!r};0.5\n".replace(".", mark) for v in values))
    assert read_table(path)["a"].tolist() == values


@pytest.mark.parametrize("text", ["arm,y", "arm,y\n", "Log\n\narm;y\n;\n"])
def test_a_header_alone_is_allowed_on_request(saved, text):
    file = open_table(saved(text), allow_empty=True)
    assert (len(file), file.labels("arm").tolist(), file.numbers("y").tolist()) == (0, [], [])


def test_the_table_that_was_read_can_be_edited(tmp_path):
    (tmp_path / "trial.csv").write_text("y,arm\n1.5,a\n2.5,b\n")
    table = read_table(tmp_path / "trial.csv")
    table.loc[0, "y"] = 7.0
    assert table["y"].tolist() == [7.0, 2.5]


@pytest.mark.parametrize("cell", ["-999", "-999.0", "-999,00", "-9.99e2"])
def test_a_missing_code_matches_however_its_number_is_written(saved, cell):
    table = read_table(saved(f"arm;y\na;{cell}\nb;-9990\n"), missing="-999")
    np.testing.assert_array_equal(table["y"], [np.nan, -9990])


@pytest.mark.parametrize("pair", [("0.5", "0.50"), ("1.00", "1"), ("2,5", "2.5"), (".5", "0.5")])
def test_two_spellings_of_a_dose_are_not_two_arms(saved, pair):
    with pytest.raises(InputError, match="Spell them alike"):
        read_table(saved("arm;y\n{};1\n{};2\n".format(*pair)), labels="arm")


def test_labels_that_only_look_like_one_number_stay_apart(saved):
    file = open_table(saved("dose;id\n1;3.1\n1,000;3.10\n10;3.2\n"))
    assert file.labels("dose").tolist() == ["1", "1,000", "10"]
    assert file.labels("id", "last zeros").tolist() == ["3.1", "3.10", "3.2"]


def test_a_workbooks_error_is_no_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in [["y", "z"], [1.5, 2], ["#N/A", "#DIV/0!"], [3, 4]]:
        book.active.append(row)
    book.save(path := tmp_path / "trial.xlsx")
    np.testing.assert_array_equal(read_table(path, "y")["y"], [1.5, np.nan, 3])
    for labels in ([], ["z"]):
        with pytest.raises(InputError, match="row 3 holds '#DIV/0!'"):
            read_table(path, "z", labels=labels)


def test_an_average_patient_is_no_row_of_totals(saved):
    rows = "risk,arm,y\nlow,new,1\nhigh,usual,2\nlow,usual,3\n"
    assert len(read_table(saved(rows + "average,new,4\n"))) == 4
    assert len(read_table(saved("risk,arm,y\nlow,1,1\nhigh,2,2\nlow,2,3\nAverage,1,\n"))) == 4
    with pytest.raises(InputError, match="row of totals"):
        read_table(saved(rows + "average,,2\n"))


@pytest.mark.parametrize("title", ["", "Trial 7,,,\n"])
def test_a_row_with_a_comment_is_not_the_header(saved, title):
    rows = "risk,arm,y,\nlow,new,1,\nhigh,usual,2,\nhigh,new,pending,moved away\nlow,new,4,\n"
    assert open_table(saved(title + rows)).names == ["risk", "arm", "y", "(column 4)"]


def test_a_headers_word_may_recur_in_its_column(saved):
    text = "Study:,ABC-1,\nrisk,treatment,y\nlow,treatment,1\nhigh,control,2\nlow,control,3\n"
    assert open_table(saved(text)).names == ["risk", "treatment", "y"]
    with pytest.raises(InputError, match="give --header-row"):
        read_table(saved(text), "Study")


def test_a_missing_code_may_be_a_number_have_a_comma_or_stand_among_labels(saved):
    file = saved("grade;y\n1.0;-99,90\n-999.0;1,5\n")
    table = read_table(file, labels="grade", missing=[-999, "-99,9"])
    assert table.isna().to_numpy().tolist() == [[False, True], [True, False]]


R_TABLE = '"arm" "y" "âge" "site"\n"1" "ZDV é" 1.5 40 "NA"\n"2" "ddI" -0.25 51 "None"\n'
R_TABLE += '"3" "ZDV é" 1234.5 33 "=1+1"\n'
WORDING = 'Which arm?,"How well, in all?",Age in full years,Site\n{"a"},{"b"},{"c"},{"d"}\n'


@pytest.mark.parametrize(
    "text",
    [
        R_TABLE,
        R_TABLE.replace(".", ","),
        R_TABLE.replace('" ', '"\t').replace("5 ", "5\t").replace(' "', '\t"'),
        R_TABLE.replace('" ', '",').replace("5 ", "5,").replace(' "', ',"'),
        CLEAN.replace("\n", "\n" + WORDING, 1),
    ],
)
def test_the_tables_of_r_and_of_survey_tools(saved, text):
    assert read_table(saved(text), EXPECTED).to_dict("list") == EXPECTED


def test_a_patient_is_not_taken_for_wording_nor_a_stray_comma_for_row_names(saved):
    with pytest.raises(InputError, match="row 2 holds 'lost to follow up'"):
        read_table(saved("arm,y\na,lost to follow up\nb,1\na,2\n"))
    with pytest.raises(InputError, match="Row 2 has 3 cells"):
        read_table(saved("id,y\n1,2,5\n2,3,5\n"))


def test_a_file_with_no_header_needs_names_and_loses_no_row(saved):
    path = saved(CLEAN.partition("\n")[2])
    with pytest.raises(InputError, match="--names"):
        read_table(path)
    assert read_table(path, names=list(EXPECTED)).to_dict("list") == EXPECTED
    with pytest.raises(InputError, match="has 4 cells"):
        read_table(path, names=["arm", "y"])


def test_percentages_are_fractions_and_do_not_mix_with_plain_numbers(saved):
    assert read_table(saved("a;b\n12,3%;1\n-5 %;2\n"))["a"].tolist() == [0.123, -0.05]
    with pytest.raises(InputError, match="row 3 holds '5%'"):
        read_table(saved("a,b\n12,1\n5%,2\n"))


@pytest.mark.parametrize("separator", ",;\t")
def test_a_file_has_one_decimal_mark(saved, separator):
    text = 'y|ticks\n0.5|"1,3"\n1.25|2\n7|"2,3"\n'.replace("|", separator)
    assert read_table(saved(text))["ticks"].tolist() == ["1,3", "2", "2,3"]
    rows = "".join(f'{i}.5|"{i + 40},25"\n' for i in range(20)).replace("|", separator)
    with pytest.raises(InputError, match=r"looks like numbers.*--decimal"):
        read_table(saved(f"a{separator}b\n{rows}"))


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([0.5, 1.2, -0.3, -999], -999),
        ([-999], -999),
        ([0, 1, 1, 99], 99),
        ([20_000, 250_000, 0, -99], -99),
        ([*range(200, 5000, 7), 9999], 9999),
        ([*range(30, 80), -998, -999, 2500], -999),
        ([*range(30, 80), 5000, 5000], 5000),
        ([*range(30, 80), 2500], None),
        ([*range(30, 95), 99], None),
        ([0] * 500 + [*range(5, 100, 5), 150, 400, 400], None),
        ([*range(-1200, 1200, 3), -999], None),
    ],
)
def test_a_missing_code_is_far_from_the_rest_and_a_large_value_is_not_one(saved, values, code):
    path = saved("y,arm\n" + "".join(f"{value},a\n" for value in values))
    if code is None:
        return open_table(path).refuse_codes(["y"])
    with pytest.raises(InputError, match=f"row {values.index(code) + 2} .* --missing {code};"):
        open_table(path).refuse_codes(["y"])
    for option in ("missing", "genuine"):
        open_table(path, Reading(**{option: [code, -998]})).refuse_codes(["y"])

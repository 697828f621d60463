"""Workbooks, and Parquet, Stata, SPSS and SAS files."""

import datetime
import decimal
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from fusionitr import InputError
from fusionitr.files import Reading, open_table, read_table


@pytest.fixture
def workbook(tmp_path):
    def save(*rows, change=None, replace=(b"", b"")):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        if change:
            change(book.active)
        book.save(tmp_path / "first.xlsx")
        path = tmp_path / "trial.xlsx"
        with zipfile.ZipFile(tmp_path / "first.xlsx") as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(b"<v />", b"<v></v>").replace(*replace))
        return path

    return save


@pytest.mark.parametrize("mark", [None, ","])
def test_a_typed_number_is_never_parsed_again(workbook, tmp_path, mark):
    path = workbook(["y", "x"], [1.234, 1], ["2,5", 2], [3, 3])
    assert read_table(path, decimal=mark)["y"].tolist() == [1.234, 2.5, 3]
    pd.DataFrame({"y": [decimal.Decimal("1.234")]}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", decimal=mark)["y"].tolist() == [1.234]


def test_typed_and_written_labels_are_the_same_labels(workbook):
    path = workbook(["dose", "ticks"], [10, 1], ["10", "1,3"], [0.5, 2], ["control", 2])
    assert read_table(path, labels="dose").to_dict("list") == {
        "dose": ["10", "10", "0.5", "control"],
        "ticks": ["1", "1,3", "2", "2"],
    }


@pytest.mark.parametrize("stored", [b"<v></v>", b"", b"<v>0</v>"])
def test_formulas_never_calculated_stop_only_their_own_column(workbook, stored):
    rows = (["x", "y"], [1, "=A2*2"], [2, "=A3*2"])
    path = workbook(*rows, replace=(b"<v></v>", stored))
    with pytest.raises(InputError, match="a spreadsheet must first calculate: row 2"):
        read_table(path)
    assert read_table(path, "x")["x"].tolist() == [1, 2]
    assert read_table(workbook(*rows, replace=(b"<v></v>", b"<v>0.5</v>")))["y"][1] == 0.5


@pytest.mark.parametrize("error", ["#CALC!", "#SPILL!", "#BUSY!"])
def test_the_newer_errors_are_no_labels(workbook, tmp_path, error):
    path = workbook(["arm", "y"], ["a", 1], ["#REF!", 2], replace=(b"#REF!", error.encode()))
    (tmp_path / "t.csv").write_text(f"arm,y\na,1\n{error},2\n")
    for file in (path, tmp_path / "t.csv"):
        with pytest.raises(InputError, match=f"row 3 holds '{error}'"):
            read_table(file)


def test_a_merged_cell_belongs_to_each_of_its_rows(workbook):
    def merge(sheet):
        for cells in ("A1:A2", "B1:C1", "A3:A4"):
            sheet.merge_cells(cells)

    rows = (["arm", "Measured"], [None, "x", "y"], ["a", 1, 2], [None, 3, 4], ["b", 5, 6])
    table = read_table(workbook(*rows, change=merge))
    assert table.to_dict("list") == {"arm": ["a", "a", "b"], "x": [1, 3, 5], "y": [2, 4, 6]}


def test_hidden_rows_count_or_not_as_the_user_says(workbook):
    def hide(sheet):
        sheet.row_dimensions[3].hidden = True

    path = workbook(["arm", "y"], ["a", 1], ["b", 2], ["a", 3], change=hide)
    with pytest.raises(InputError, match=r"Row 3 is hidden.*--hidden-rows"):
        read_table(path)
    assert read_table(path, hidden_rows="keep")["y"].tolist() == [1, 2, 3]
    assert open_table(path, Reading(hidden_rows="skip")).rows.tolist() == [2, 4]


def test_parquet_with_a_range_index_and_unusual_types(tmp_path):
    frame = pd.DataFrame({"dose": np.float32([0.1, 2, -99.9])}, pd.RangeIndex(7, 10, name="id"))
    keys = [uuid.UUID(int=2**127 + i) for i in range(3)]
    table = pa.Table.from_pandas(frame)
    for name, cells in {
        "key": pa.array([key.bytes for key in keys], pa.uuid()),
        "raw": pa.array([b"\xff", b"a", None]),
        "arm": pa.array(["a", "b", "a"]).dictionary_encode(),
        "day": pa.array([datetime.date(2024, 1, 31)] * 3),
        "flag": pa.array([True, None, False]),
        "long": pa.array([2**62 + i for i in range(3)]),
    }.items():
        table = table.append_column(name, cells)
    parquet.write_table(table, path := tmp_path / "t.parquet")
    read = read_table(path, missing="-99.9")
    assert read["id"].tolist() == [7, 8, 9]
    assert read["dose"].isna().tolist() == [False, False, True]
    assert read["key"].tolist() == list(map(str, keys))
    assert read.loc[2, ["arm", "day", "long"]].tolist() == ["a", "2024-01-31", str(2**62 + 2)]
    assert open_table(path).text("flag").dropna().tolist() == ["True", "False"]
    assert open_table(path).labels("dose").tolist() == ["0.1", "2", "-99.9"]


FRAME = pd.DataFrame({"arm": [1, 2, 1, 3], "y": [1.5, 99, 0.25, 2], "site": list("abab")})
ARMS = {1: "placebo", 2: "new", 3: "unknown"}


def test_spss_value_labels_and_declared_missing_codes(tmp_path):
    labels = {"arm": ARMS, "y": {2: "high"}}
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(FRAME, path, variable_value_labels=labels, missing_ranges={"y": [99]})
    table = read_table(path)
    assert table["arm"].tolist() == ["placebo", "new", "placebo", "unknown"]
    np.testing.assert_array_equal(table["y"], [1.5, np.nan, 0.25, 2])
    assert read_table(path, missing=2)["arm"].isna().tolist() == [False, True, False, False]


def test_stata_with_a_lettered_gap_and_a_code_that_was_only_labelled(tmp_path):
    frame = FRAME.assign(y=[1.5, "a", 0.25, 2.0], age=[40, 99, 50, 60])
    labels = {"arm": ARMS, "age": {99: "Refused"}}
    path = tmp_path / "t.dta"
    pyreadstat.write_dta(
        frame, path, variable_value_labels=labels, missing_user_values={"y": ["a"]}
    )
    with pytest.raises(InputError, match="--missing 'Refused'"):
        read_table(path)
    table = read_table(path, missing="Refused")
    assert table["arm"][1] == "new"
    assert table[["y", "age"]].isna().to_numpy().sum(axis=1).tolist() == [0, 2, 0, 0]


def test_sas_transport(tmp_path):
    pyreadstat.write_xport(FRAME, tmp_path / "t.xpt")
    assert read_table(tmp_path / "t.xpt").to_dict("list") == FRAME.to_dict("list")


@pytest.mark.parametrize("name", ["t.dta", "t.sav", "t.sas7bdat", "t.xlsx"])
def test_a_file_of_another_kind_is_named(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("notes.txt", "nothing")
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)

import csv
import os

import openpyxl
import pandas as pd
import pytest

from fusionitr import InputError
from fusionitr.files import check_output, read_table, write_file, write_folder, write_table

LABELS = ["<b>x</b>", "=1+1", "'=1", "@a", "-b", "-1", "$5 to $10", "NA", "None", "007", 'a,"b"']
TABLE = pd.DataFrame({"=arm": LABELS, "y": [i / 7 - 1 for i in range(len(LABELS))]})


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.xlsx", "t.parquet"])
def test_labels_come_back_unchanged(tmp_path, name):
    write_table(TABLE, tmp_path / name)
    table = read_table(tmp_path / name)
    assert table["=arm"].tolist() == LABELS
    assert table["y"].tolist() == pytest.approx(TABLE["y"].tolist(), rel=1e-14)


def test_no_cell_is_a_formula(tmp_path):
    write_table(TABLE, tmp_path / "t.csv")
    first = [row[0] for row in csv.reader((tmp_path / "t.csv").read_text().splitlines())]
    assert [cell for cell in first if cell[0] in "=+-@"] == ["-1"]
    write_table(TABLE, tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_nothing_is_replaced_unless_asked_and_never_the_input(tmp_path):
    path = tmp_path / "new" / "a.txt"
    write_file(path, b"first")
    with pytest.raises(InputError, match="already exists"):
        write_file(path, b"second")
    assert path.read_bytes() == b"first"
    with pytest.raises(InputError, match="is an input"):
        check_output(tmp_path / "new" / ".." / "new" / "a.txt", overwrite=True, inputs=[path])
    with pytest.raises(InputError, match="not a folder"):
        check_output(path / "b.txt")
    write_folder(path.parent, {"b.txt": b"b"})
    write_file(path, b"second", overwrite=True)
    assert {p.name: p.read_bytes() for p in path.parent.iterdir()} == {
        "a.txt": b"second",
        "b.txt": b"b",
    }


def test_a_full_disk_leaves_the_earlier_result(tmp_path, monkeypatch):
    write_folder(tmp_path, {"a": b"old", "b": b"old"})
    synced = []

    def sync(descriptor):
        if synced:
            raise OSError(28, "No space left on device")
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", sync)
    for folder in (tmp_path, tmp_path / "fresh"):
        with pytest.raises(InputError, match="No space left"):
            write_folder(folder, {"a": b"new", "b": b"new"}, overwrite=True)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {"a": b"old", "b": b"old"}


def test_a_file_that_cannot_be_replaced_is_named_and_the_others_are_put_back(tmp_path, monkeypatch):
    write_folder(tmp_path, {"a": b"old", "c": b"old"})
    replace = os.replace

    def held_open(source, target):
        if target.name == "c":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", held_open)
    with pytest.raises(InputError, match=r"c: Access is denied\. Close it"):
        write_folder(tmp_path, dict.fromkeys("abc", b"new"), overwrite=True)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {"a": b"old", "c": b"old"}


def test_long_identifiers_keep_every_digit_in_a_workbook(tmp_path):
    ids = [10**15 + 1, 20260101000000001, 7]
    write_table(pd.DataFrame({"id": ids, "y": 1}), tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", labels="id")["id"].tolist() == ids

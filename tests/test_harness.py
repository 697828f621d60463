"""Studies resume after an interruption, and never reuse a run of other code."""

import os
import subprocess
import sys

import pytest

from validation.harness import ROOT, Study


@pytest.fixture
def calls():
    return []


@pytest.fixture
def square(calls):
    def square(number):
        calls.append(number)
        if calls == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return number**2

    return square


def test_an_interrupted_study_redoes_no_finished_run(tmp_path, square, calls):
    tasks = [(number,) for number in range(6)]
    with pytest.raises(KeyboardInterrupt):
        Study(tmp_path).run(square, tasks)
    assert Study(tmp_path).run(square, tasks) == [0, 1, 4, 9, 16, 25]
    assert Study(tmp_path).run(square, [(7,), (2,), (7,)]) == [49, 4, 49]
    assert calls == [0, 1, 2, 3, 3, 4, 5, 7]


def test_only_a_change_in_its_sources_makes_a_run_stale(tmp_path, square, calls):
    used, other = tmp_path / "used.py", tmp_path / "other.py"
    for changed, text, runs in [(used, "a", 1), (other, "b", 1), (used, "c", 2)]:
        changed.write_text(text)
        Study(tmp_path).run(square, [(5,)], sources=[used])
        assert len(calls) == runs


STUDY = """
from functools import cache
from pathlib import Path
from validation.harness import Study

@cache
def square(k):
    return k * k

def run(k):
    return square(k)

if __name__ == "__main__":
    print(Study(Path("out"), n_jobs=2).run(run, [(2,), (3,)], sources=()))
"""


def test_a_study_run_as_a_command_can_use_workers(tmp_path):
    (tmp_path / "squares.py").write_text(STUDY)
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "squares"]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment).strip() == b"[4, 9]"

"""Studies resume after an interruption, and never reuse a run of other code."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from fusionitr import InputError
from fusionitr.study import run_tasks
from fusionitr.study.fingerprints import fingerprint


def logged_square(number, log):
    with open(log, "a") as file:
        file.write(str(number))
    if Path(log).read_text() == "0123":
        raise KeyboardInterrupt
    return number**2


def test_an_interrupted_study_redoes_no_finished_run(tmp_path):
    log, settings = tmp_path / "log", {"folder": tmp_path / "runs", "sources": ()}
    tasks = [(number, log) for number in range(6)]
    with pytest.raises(KeyboardInterrupt):
        run_tasks(logged_square, tasks, **settings)
    assert run_tasks(logged_square, [*tasks, (7, log)], **settings) == [0, 1, 4, 9, 16, 25, 49]
    assert log.read_text() == "01233457"


def test_only_a_change_in_its_sources_makes_a_run_stale(tmp_path):
    used, other, log = tmp_path / "used.csv", tmp_path / "other.py", tmp_path / "log"
    for changed, text, calls in [(used, "a", "5"), (other, "b", "5"), (used, "c", "55")]:
        changed.write_text(text)
        run_tasks(logged_square, [(5, log)], folder=tmp_path / "runs", sources=[used])
        assert log.read_text() == calls


CELL = """
from dataclasses import dataclass
from functools import cache
import numpy as np
import own_helpers
from fusionitr import SCAF
from fusionitr.penalties import Penalty

POWER, TABLE = 1, np.array([10.0])

@cache
def helper(k=20):
    from own_late import late
    return [own_helpers.early() + late() + k in {"x", "y", "z"} for _ in TABLE]

def times(factor):
    return lambda x: factor * x

class Base(Penalty):
    @property
    def weight(self):
        return 30

@dataclass
class Mine(Base):
    gamma: float = 40.0
    scale = staticmethod(times(50))

    def expression(self, coef):
        return helper() * POWER * super().weight

model = SCAF(Mine(), lam=60)
"""


def digest(tmp_path, monkeypatch, old="", new=""):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, text in (("own_helpers", "early = lambda: 70"), ("own_late", "late = lambda: 80")):
        (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        sys.modules.pop(name, None)
    names = {"__name__": "__main__"}
    exec(CELL.replace(old, new), names)
    return fingerprint(names["model"])


@pytest.mark.parametrize("old", ["POWER, TABLE = 1", *(str(k) for k in range(10, 90, 10))])
def test_any_change_that_an_estimator_can_reach_is_noticed(tmp_path, monkeypatch, old):
    before = digest(tmp_path, monkeypatch)
    assert digest(tmp_path, monkeypatch) == before
    assert digest(tmp_path, monkeypatch, old, old + "1") != before


def test_another_process_finds_the_same_fingerprint():
    code = (
        "from fusionitr.study.fingerprints import fingerprint\n"
        "from validation.worlds import CURVED\n"
        "print(fingerprint([CURVED, lambda x: x in {'a', 'b', 'c'}]))"
    )
    found = [
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": k}
        )
        for k in "12"
    ]
    assert found[0] == found[1]


def test_what_cannot_be_described_is_not_stored(tmp_path):
    with pytest.raises(InputError, match="cannot be kept"):
        run_tasks(id, [(threading.Lock(),)], folder=tmp_path)

"""A study runs as a command, on workers."""

import os
import subprocess
import sys

from validation.harness import ROOT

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

"""The command among notebooks, Windows, full disks and Ctrl-C."""

import os
import subprocess
import sys
from pathlib import Path

import click
import pytest

from fusionitr.cli import main


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device stands for a full disk")
def test_a_full_disk_behind_standard_output_gives_one_message():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "fusionitr", "--help"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "Error: Cannot write the output: No space left on device.\n"


def test_patterns_are_not_matched_to_files_on_windows(monkeypatch):
    monkeypatch.setattr(click.Command, "main", lambda self, **settings: settings)
    assert main() == {"windows_expand_args": False}


def test_ctrl_c_ends_quietly_and_a_notebooks_backend_is_not_used(run, monkeypatch):
    def interrupt(*_):
        assert os.environ["MPLBACKEND"] == "agg"
        raise KeyboardInterrupt

    monkeypatch.setenv("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    monkeypatch.setattr("fusionitr.files.open_table", interrupt)
    Path("trial.csv").touch()
    assert not run("fit", "trial.csv", "--outcome", "y", "--treatment", "arm", status=130)

import json

import pytest
from click.testing import CliRunner

from fusionitr.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder. It must end with ``status``, and never in a traceback."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        if status in (1, 2):
            return " ".join(result.stderr.split())
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return invoke

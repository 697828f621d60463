"""``SCAF()`` of another checkout of this package, as an estimator for paired studies.

It runs in an interpreter of its own. Release 0.1.0 knows no censoring, exposure or gaps, so it is
given what its users gave it: the times as they are, the rates, and the complete rows.
"""

import atexit
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

_SERVER = """
import pickle, sys
import fusionitr
requests, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
while requests.peek(1):
    try:
        match pickle.load(requests):
            case "fit", columns:
                model = fusionitr.SCAF(random_state=columns.pop("random_state")).fit(**columns)
                answer = model.groups_
            case "predict", X:
                answer = model.predict(X)
    except Exception as error:
        answer = RuntimeError(repr(error))
    pickle.dump(answer, answers)
    answers.flush()
"""


@dataclass
class Release:
    """The checkout in the folder ``checkout``. Only the latest fit of a process can predict."""

    checkout: str
    random_state: int = 0

    def fit(self, X: Any, y: Any, event: Any = None, exposure: Any = 1, **others: Any) -> "Release":
        complete = X.notna().all(axis=1).to_numpy()
        columns = {"X": X, "y": y / exposure, **others}
        columns = {name: values[complete] for name, values in columns.items()}
        self.groups_ = self._ask("fit", columns | {"random_state": self.random_state})
        return self

    def predict(self, X: Any) -> Any:
        return self._ask("predict", X)

    def _ask(self, *request: Any) -> Any:
        server = _server(self.checkout)
        pickle.dump(request, server.stdin)
        server.stdin.flush()
        if isinstance(answer := pickle.load(server.stdout), Exception):
            raise answer
        return answer


@cache
def _server(checkout: str) -> Any:
    if not os.path.isdir(os.path.join(checkout, "fusionitr")):
        raise FileNotFoundError(f"{checkout} is not a checkout of fusionitr.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-c", _SERVER], cwd=checkout, **pipes)
    atexit.register(server.communicate)
    return server

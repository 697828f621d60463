"""What a benchmark case is, and how it is timed."""

import json
import statistics
import subprocess
import time
import venv
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from validation.harness import ROOT

Contestant = Callable[[], Any]


@dataclass(frozen=True)
class Timed:
    """A result from a contestant that keeps its own time, such as one in another process."""

    seconds: float
    result: Any = None


@dataclass(frozen=True)
class Case:
    """One job at one size, done by us and by any peers.

    ``accurate`` takes every contestant's result, by name and with ours under "fusionitr", and
    returns the names of those that met the job's accuracy. Only they are compared.
    """

    job: str
    size: str
    ours: Contestant
    peers: Mapping[str, Contestant] = field(default_factory=dict)
    accurate: Callable[[dict[str, Any]], set[str]] = set


def race(case: Case, seconds: float = 1.0) -> tuple[dict[str, float], set[str]]:
    """Median times, taken in turns so that noise falls on all alike, and who was accurate.

    The first call of each contestant warms it up, unless it is so slow that this cannot matter.
    """
    contestants = {"fusionitr": case.ours, **case.peers}
    first = {name: _timed(run) for name, run in contestants.items()}
    times = {
        name: [timed.seconds] if name != "fusionitr" and timed.seconds > 10 * seconds else []
        for name, timed in first.items()
    }
    for turn in range(25):
        for name, run in contestants.items():
            if sum(times[name]) < seconds * (3 if turn < 3 else 1):
                times[name].append(_timed(run).seconds)
    accurate = case.accurate({name: timed.result for name, timed in first.items()})
    return {name: statistics.median(spent) for name, spent in times.items()}, accurate


def in_environment(name: str, requirements: list[str], script: Path, *arguments: Any) -> Timed:
    """Run a peer's script in an environment of its own, made on first use.

    The script times itself after warming up, and prints ``[seconds, result]`` as its last line.
    """
    folder = ROOT / "validation" / "results" / "environments" / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        (folder / "ready").touch()
    command = [python, "-I", script, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Timed(*json.loads(output.splitlines()[-1]))


def _timed(run: Contestant) -> Timed:
    start = time.perf_counter()
    result = run()
    return result if isinstance(result, Timed) else Timed(time.perf_counter() - start, result)

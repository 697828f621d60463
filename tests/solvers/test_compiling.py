import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import cvxpy as cp
import pytest

from fusionitr import solve, verify
from fusionitr.kernels import compiling
from fusionitr.kernels.interrupts import allow_interrupt, interrupt_pending

HEADER = "from fusionitr.kernels.compiling import compiled\n"


def python(code, folder, **environment):
    environment = os.environ | {"PYTHONPATH": str(folder)} | environment
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def test_a_cached_kernel_is_compiled_again_when_one_that_it_calls_changes(tmp_path):
    kernels = tmp_path / "fusionitr" / "kernels"
    kernels.mkdir(parents=True)
    (kernels.parent / "__init__.py").touch()
    shutil.copy(compiling.__file__, kernels)
    caller = "from fusionitr.kernels.inner import inner\n@compiled\ndef outer():\n return inner()\n"
    (kernels / "outer.py").write_text(HEADER + caller)
    code = "from fusionitr.kernels.outer import outer as f; print(f())"
    for value in (1, 20):
        (kernels / "inner.py").write_text(f"{HEADER}@compiled\ndef inner():\n return {value}\n")
        assert python(code, tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) == [str(value)]
        assert list(tmp_path.rglob("outer*.nbi"))


def test_the_solvers_run_as_plain_python():
    code = """
from fusionitr.losses import Cox, LeastSquares
from fusionitr.penalties import GroupLasso, PairwiseFusion
from fusionitr.solvers import solve
data = [[1, 0.5], [1, -1], [1, 2], [1, 0], [1, 1], [1, -2]], [0, 1, 9, 4, 2, 7], list("abcabc")
print(solve(LeastSquares(*data), PairwiseFusion(), 0.1).converged)
print(solve(Cox(*data, event=[1] * 6), GroupLasso(), 0.1).converged)
"""
    root = Path(compiling.__file__).parents[2]
    assert python(code, root, NUMBA_DISABLE_JIT="1") == ["True", "True"]


@pytest.fixture
def press_ctrl_c():
    """Send this process the signal a moment from now."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    code = f"import os, time; time.sleep(0.1); os.kill({os.getpid()}, {signal.SIGINT.value})"
    senders = []
    yield lambda: senders.append(subprocess.Popen([sys.executable, "-S", "-c", code]))
    senders[0].wait()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C there")
class TestCtrlC:
    def test_it_stops_fista(self, study, press_ctrl_c):
        solve(study.loss, study.fusion, 0.02)
        press_ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            solve(study.loss, study.fusion, 0.02, tol=0, max_iter=10**8, momentum="plain")

    def test_a_kernel_can_see_it_coming(self, press_ctrl_c):
        @compiling.compiled
        def wait(most):
            while most > 0 and not interrupt_pending():
                most -= 1
            if most:
                allow_interrupt()

        wait(1)
        press_ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            wait(10**9)

    def test_it_stops_the_wait_for_clarabel(self, study, press_ctrl_c, monkeypatch):
        chain, released = cp.reductions.solvers.solving_chain.SolvingChain, threading.Event()
        monkeypatch.setattr(chain, "solve_via_data", lambda *_: (press_ctrl_c(), released.wait(30)))
        with pytest.raises(KeyboardInterrupt):
            solve(study.loss, study.fusion, 0.02, "clarabel")
        released.set()

    def test_scs_does_not_turn_it_into_a_verdict(self, study, press_ctrl_c, monkeypatch):
        def endless(*_):
            press_ctrl_c()
            return {"eps_abs": 1e-300, "eps_rel": 0.0, "max_iters": 10**7}

        monkeypatch.setattr("fusionitr.losses.conic.solver_options", endless)
        with pytest.raises(KeyboardInterrupt):
            verify(study.loss, study.fusion, 0.02, solvers=["scs"])

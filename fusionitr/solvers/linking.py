"""Compile the FISTA loop once for all kernels, which it calls through their addresses."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import config, types

from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.solvers.fista import Steering, fista

NUMBER, COUNT, FLAG = types.float64, types.intp, types.boolean
VECTOR, MATRIX, STACK = NUMBER[::1], NUMBER[:, ::1], NUMBER[:, :, ::1]
QUADRATIC = types.NamedTuple((STACK, MATRIX, MATRIX, NUMBER), Quadratic)
STEERING = types.NamedTuple((MATRIX, MATRIX, NUMBER, NUMBER, COUNT, FLAG, FLAG), Steering)
PROX = types.void(MATRIX, MATRIX, NUMBER, MATRIX, STACK, MATRIX)
POLISH = COUNT(QUADRATIC, MATRIX, NUMBER, MATRIX, MATRIX, COUNT, NUMBER)


@cache
def linked(prox: Any, polish: Any) -> tuple[Callable[..., Any], Any, Any]:
    """The compiled loop, and the two kernels in the form that it takes them."""
    if config.DISABLE_JIT:
        return fista, prox, polish
    return _loop(), _address(prox, PROX), _address(polish, POLISH)


@cache
def _loop() -> Callable[..., Any]:
    kernels = (PROX.as_type(), POLISH.as_type())
    loop: Any = compiled(fista)
    loop.compile((QUADRATIC, *kernels, MATRIX, STACK, STEERING, VECTOR, MATRIX))
    loop.disable_compile()
    return loop


def _address(kernel: Any, signature: Any) -> Any:
    """Given the kernel itself, numba would look this up on every call, at 0.1 ms a time."""
    kernel.compile(signature.args)
    address = types.CompileResultWAP(kernel.overloads[signature.args])
    address._numba_type_ = signature.as_type()
    return address

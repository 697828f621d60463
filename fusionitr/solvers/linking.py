"""Compile the FISTA loop for a kernel, which it calls through its address, so that it is cached."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import config, typeof, types

from fusionitr.kernels.compiling import compiled
from fusionitr.kernels.quadratic import Quadratic
from fusionitr.solvers.fista import Steering, fista

NUMBER, COUNT, FLAG = types.float64, types.intp, types.boolean
VECTOR, MATRIX, STACK = NUMBER[::1], NUMBER[:, ::1], NUMBER[:, :, ::1]
QUADRATIC = types.NamedTuple((STACK, MATRIX, MATRIX, NUMBER), Quadratic)
STEERING = types.NamedTuple((MATRIX, MATRIX, NUMBER, NUMBER, COUNT, FLAG, FLAG), Steering)

_LINKED: dict[tuple[Any, Any], tuple[Callable[..., Any], Any, Any]] = {}


def compiled_fista(
    quadratic: Quadratic, prox: Any, polish: Any, parameters: Any, memory: Any, *rest: Any
) -> Any:
    """:func:`fista`, compiled for the types of this kernel's parameters and memory."""
    loop, prox, polish = _linked(prox, polish, parameters, memory)
    return loop(quadratic, prox, polish, parameters, memory, *rest)


def _linked(
    prox: Any, polish: Any, parameters: Any, memory: Any
) -> tuple[Callable[..., Any], Any, Any]:
    """The compiled loop, and the two kernels in the form that it takes them."""
    if config.DISABLE_JIT:
        return fista, prox, polish
    if (prox, polish) not in _LINKED:
        own = typeof(parameters), typeof(memory)
        prox_type = types.void(MATRIX, MATRIX, NUMBER, *own, MATRIX)
        polish_type = COUNT(QUADRATIC, MATRIX, NUMBER, own[0], MATRIX, COUNT, NUMBER)
        loop = _loop(prox_type.as_type(), polish_type.as_type(), *own)
        _LINKED[prox, polish] = loop, _address(prox, prox_type), _address(polish, polish_type)
    return _LINKED[prox, polish]


@cache
def _loop(*kernel: Any) -> Callable[..., Any]:
    loop: Any = compiled(fista)
    loop.compile((QUADRATIC, *kernel, STEERING, VECTOR, MATRIX))
    loop.disable_compile()
    return loop


def _address(kernel: Any, signature: Any) -> Any:
    """Given the kernel itself, numba would look this up on every call, at 0.1 ms a time."""
    kernel.compile(signature.args)
    address = types.CompileResultWAP(kernel.overloads[signature.args])
    address._numba_type_ = signature.as_type()
    return address

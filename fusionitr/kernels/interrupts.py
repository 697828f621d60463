"""Let Ctrl-C stop a compiled loop."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload


def allow_interrupt() -> None:
    """Raise ``KeyboardInterrupt`` here if Ctrl-C was pressed, as plain Python does by itself.

    It takes a few nanoseconds. An exception cannot leave a prox or a polish, which FISTA calls by
    address, so FISTA asks between them.
    """


def interrupt_pending() -> bool:
    """Whether the next :func:`allow_interrupt` will raise, so that a long polish can give up."""
    return False


@overload(interrupt_pending)
def _compiled_interrupt_pending() -> Callable[[], bool]:
    take = types.ExternalFunction("PyOS_InterruptOccurred", types.intc())
    put_back = types.ExternalFunction("PyErr_SetInterrupt", types.void())

    def pending() -> bool:
        if take() == 0:
            return False
        put_back()
        return True

    return pending


@overload(allow_interrupt)
def _compiled_allow_interrupt() -> Callable[[], None]:
    return lambda: _run_signal_handlers()


@intrinsic
def _run_signal_handlers(_: Any) -> Any:
    """``if (PyErr_CheckSignals()) return the exception``; numba's ``raise`` cannot raise this."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        signature = cgutils.ir.FunctionType(cgutils.int32_t, [])
        check = cgutils.get_or_insert_function(builder.module, signature, "PyErr_CheckSignals")
        with builder.if_then(cgutils.is_not_null(builder, builder.call(check, [])), likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(), emit

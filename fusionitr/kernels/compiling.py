"""The one way that kernels are compiled."""

import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_IMPORT = re.compile(rb"^from fusionitr\.(kernels\.\w+) import", re.MULTILINE)


def compiled(function: Function, inline: bool = False) -> Function:
    """Compile with numba on first use, and cache between runs.

    Sums may be reordered so that they vectorise; NaN and infinity keep their meaning. What a kernel
    calls or reads must be in its own file, or imported by name from a module of ``kernels``.
    """
    if numba.config.DISABLE_JIT:
        return function
    options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "forceinline": inline}
    kernel = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no writable folder, neither the package's nor the user's
        kernel._cache = _Cache(function)
    return cast(Function, kernel)


def inlined(function: Function) -> Function:
    """A kernel that is compiled into its callers, since passing its arrays would cost the most."""
    return compiled(function, inline=True)


class _Cache(FunctionCache):
    """numba watches a kernel's own file, but its machine code holds all that the kernel calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _fingerprint(Path(inspect.getfile(function)))


@cache
def _fingerprint(file: Path) -> bytes:
    """A hash of a source file and, in turn, of the kernel modules that it imports."""
    source, package = file.read_bytes(), Path(__file__).parents[1]
    names = [name.decode().replace(".", "/") for name in _KERNEL_IMPORT.findall(source)]
    imported = [_fingerprint(package / f"{name}.py") for name in names]
    return hashlib.sha256(b"".join([source, *imported])).digest()

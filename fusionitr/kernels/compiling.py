"""The one way that kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, signature: Any = None) -> Function:
    """Compile with numba on first use, or now for a given signature, and cache between runs.

    Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
    """
    jit = partial(numba.njit, signature, fastmath={"reassoc", "contract"}, error_model="numpy")
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # numba found no writable folder, neither the package's nor the user's
        return cast(Function, jit(cache=False)(function))

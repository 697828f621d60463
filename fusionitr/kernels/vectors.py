"""Vector operations for compiled kernels, which allocate nothing and compile quickly.

They take contiguous arrays of any shape. A call on a slice costs about 25 ns, so the innermost
loops over short rows are written out where they occur.
"""

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled


@compiled
def assign(target: Floats, source: Floats) -> None:
    """``target[:] = source``."""
    for i in range(target.size):
        target.flat[i] = source.flat[i]


@compiled
def add_multiple(target: Floats, multiple: float, source: Floats) -> None:
    """``target += multiple * source``, where ``source`` may be the longer."""
    for i in range(target.size):
        target.flat[i] += multiple * source.flat[i]


@compiled
def dot(first: Floats, second: Floats) -> float:
    """The inner product, where ``second`` may be the longer."""
    total = 0.0
    for i in range(first.size):
        total += first.flat[i] * second.flat[i]
    return total

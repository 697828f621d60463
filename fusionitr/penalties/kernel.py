"""How a penalty hands FISTA a compiled prox."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Kernel(NamedTuple):
    """A compiled prox, which lets the whole FISTA loop run compiled.

    ``prox(point, metric, lam, parameters, memory, out)`` writes into ``out`` the minimiser of
    ``sum(metric * (B - point)**2) / 2 + lam * P(B)``. On entry ``out`` and ``memory`` hold what the
    previous call left, as a warm start that changes no answer. ``parameters`` and ``memory`` are
    arrays or named tuples of the kernel's choosing.

    ``exact`` says that the prox gives fused entries identical numbers, and dropped ones 0.

    ``polish(quadratic, curvature, lam, parameters, coef, spent, goal)`` may lower the objective in
    place by other means, and then returns 0. If the ``spent`` iterations since it last did are too
    few to justify its cost, it returns how many would. ``goal`` is the size of gradient, over the
    root of ``curvature``, that FISTA accepts.
    """

    prox: Callable[..., None]
    parameters: Any
    memory: Any
    exact: bool = True
    polish: Callable[..., int] | None = None

"""A penalty's settings, as scikit-learn reads and changes them."""

import copy
import inspect
from numbers import Real
from typing import Any, Self

from fusionitr.errors import InputError


class Parametrised:
    """Its parameters are the arguments of ``__init__`` that it keeps under their own names."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with ``deep``, also those inside them, as ``base__weights``."""
        params = self._arguments()
        for name, value in list(params.items()):
            if deep and isinstance(value, Parametrised):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Build this penalty again with other parameters, which are checked as they were at first.

        >>> from fusionitr.penalties import MCP, SparseGroupLasso
        >>> MCP(SparseGroupLasso()).set_params(gamma=2.0, base__l1_ratio=0.25)
        MCP(SparseGroupLasso(l1_ratio=0.25), gamma=2.0)
        """
        arguments = self._arguments()
        for key in sorted(params, key=len):  # a new base comes before the changes to it
            name, _, inner = key.partition("__")
            if name not in arguments or (inner and not isinstance(arguments[name], Parametrised)):
                raise InputError(
                    f"{self!r} has no parameter {key!r}; it has {list(self.get_params())}. An "
                    "argument of __init__ is a parameter if it is stored under its own name."
                )
            arguments[name] = (
                copy.copy(arguments[name]).set_params(**{inner: params[key]})
                if inner
                else params[key]
            )
        if params:
            self.__dict__ = vars(self._rebuilt(arguments))
        return self

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._signature() if hasattr(self, name)}

    def _rebuilt(self, arguments: dict[str, Any]) -> Self:
        if lost := [name for name in self._signature() if name not in arguments]:
            raise InputError(
                f"To change its parameters, {type(self).__name__} must store the arguments {lost} "
                "of __init__ under their own names."
            )
        return type(self)(**arguments)

    def _signature(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(type(self)).parameters)

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        shown = [
            repr(value) if isinstance(value, Parametrised) else f"{name}={value!r}"
            for name, value in self._arguments().items()
            if isinstance(value, Real | str | Parametrised)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

"""Digests of all that a stored run depends on, so that a stale run is never reused.

Pickle names a function or class and ignores its code. Here the user's own are described by value:
their bytecode, and the globals, closures and imports that it names, followed to the end. Installed
libraries count by their versions, and this package by its source.
"""

import dis
import hashlib
import importlib.metadata
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from fusionitr.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = [
    Path(folder).resolve()
    for folder in (PACKAGE, sysconfig.get_path("stdlib"), site.getusersitepackages())
] + [Path(folder).resolve() for folder in site.getsitepackages()]
_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_BOOKKEEPING |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__doc__"}


def environment(sources: Iterable[str | Path]) -> str:
    """A digest of the libraries' versions, these files, and the Python files in these folders."""
    versions = {(found.name or "", found.version) for found in importlib.metadata.distributions()}
    digest = hashlib.sha256(repr((sys.version, sorted(versions))).encode())
    for path in map(Path, sources):
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def fingerprint(thing: Any) -> str:
    """A digest of an object's state and of the user's code that it can reach.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 2)
    False
    """
    stream = io.BytesIO()
    try:
        _ByValue(stream).dump(thing)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"Runs of {thing!r} cannot be kept in a folder, since it is not possible to tell when "
            f"it changes: {error}."
        ) from error
    return hashlib.sha256(stream.getvalue()).hexdigest()


class _ByValue(pickle.Pickler):
    """Writes a description in place of code. The result is hashed, and never loaded."""

    def __init__(self, stream: io.BytesIO):
        super().__init__(stream)
        self.seen: dict[Any, int] = {}

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, pd.DataFrame | pd.Series | np.ndarray):
            return joblib.hash(obj)
        if isinstance(obj, set | frozenset):  # their order differs from process to process
            return sorted(map(fingerprint, obj))
        if isinstance(obj, ModuleType):
            return obj.__name__
        if isinstance(obj, CodeType):
            return [obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames]
        if isinstance(obj, property):
            return [obj.fget]
        if isinstance(obj, cached_property):
            return [obj.func]
        if isinstance(obj, staticmethod | classmethod):
            return [obj.__func__]
        if isinstance(obj, FunctionType | type):
            return self._definition(obj)
        if callable(obj) and hasattr(obj, "__wrapped__"):  # cached or compiled
            return [obj.__wrapped__]
        return None

    def _definition(self, obj: Any) -> Any:
        if obj in self.seen:
            return self.seen[obj]
        self.seen[obj] = len(self.seen)
        home: Any = sys.modules.get(obj.__module__)
        if _is_library(home):
            for name in obj.__qualname__.split("."):
                home = getattr(home, name, None)
            if home is obj:
                return f"{obj.__module__}.{obj.__qualname__}"
        if isinstance(obj, type):
            members = {name: item for name, item in vars(obj).items() if name not in _BOOKKEEPING}
            return [obj.__bases__, members]
        closure = [cell.cell_contents for cell in obj.__closure__ or ()]
        return [obj.__code__, obj.__defaults__, obj.__kwdefaults__, closure, list(_named(obj))]


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    if file is None:
        return module.__name__ in sys.stdlib_module_names
    return any(Path(file).resolve().is_relative_to(folder) for folder in _LIBRARIES)


def _named(function: FunctionType) -> Iterator[Any]:
    """The values of the names in a function's code, among its globals and the user's modules."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    if _is_library(module) and vars(module) is function.__globals__:
        return
    steps = [step for step in _instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                scope = function.__globals__
                found.append(__import__(step.argval, scope, None, members.argval, level.argval))
    opened = set()
    for value in found:  # the list grows as the user's modules are opened
        if isinstance(value, ModuleType) and not _is_library(value) and value not in opened:
            opened.add(value)
            found += [vars(value)[name] for name in names if name in vars(value)]
        yield value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)

"""Compiled C functions, which Python and other compiled code call by address.

A function that is called by address stays out of the code that PyTensor and nutpie compile for each
model. That keeps those compilations short, and their disk cache can never hold an old version of it.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib import import_module
from typing import Any

import numba

from covertly.inference.native import OPTIONS, SOURCE_HASH, publish

_ENTRIES: dict[str, "Entry"] = {}
_postponed: ContextVar[list["Entry"] | None] = ContextVar("postponed", default=None)


class Entry:
    """A function that returns nothing. It is compiled once for each version of this folder, when first needed."""

    def __init__(self, function: Callable[..., None], *arguments: Any) -> None:
        self.name, self._function, self._arguments = function.__name__.lstrip("_"), function, arguments
        self.path = f"{function.__module__}:{self.name}"
        # numba watches only the function's own file. The name carries the state of all the others.
        function.__qualname__ = f"{function.__name__}_{SOURCE_HASH}"
        _ENTRIES[self.name] = self
        publish(self.name, 0)

    @cached_property
    def compiled(self) -> Any:
        return numba.cfunc(numba.void(*self._arguments), cache=True, **OPTIONS)(self._function)

    def load(self) -> None:
        """Make the address available to compiled code, as `published(name)`."""
        if (postponed := _postponed.get()) is None:
            publish(self.name, self.compiled.address)
        elif "compiled" not in vars(self):
            postponed.append(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.path,)


def _find(path: str) -> Entry:
    module, name = path.split(":")
    import_module(module)
    return _ENTRIES[name]


@contextmanager
def compiling_meanwhile(load: Callable[[], None]) -> Iterator[None]:
    """Have another process fill numba's disk cache with the entries that `load` needs. None may run in this block.

    numba compiles one function at a time in each process, so this is the only way to use a second core.
    """
    postponed: list[Entry] = []
    token, helper = _postponed.set(postponed), None
    try:
        load()
        if postponed:
            script = f"import sys, {__name__} as entries\nfor path in sys.argv[1:]: entries._find(path).compiled"
            # If it fails, this process meets the same error in compiling, and reports it.
            command = [sys.executable, "-P", "-c", script, *(entry.path for entry in postponed)]
            helper = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        yield
        if helper:
            helper.wait()
    finally:
        _postponed.reset(token)
        if helper:
            helper.kill()
            helper.wait()

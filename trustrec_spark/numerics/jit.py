"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numba

from trustrec_spark.numerics.source_digest import digest_of

Function = TypeVar("Function", bound=Callable[..., Any])

# No `nnan` or `ninf`: the trainer must be able to see that a step diverged. No `parallel`: a task
# owns one core.
_njit: Any = partial(
    numba.njit, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"}
)


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where a folder is writable."""
    compiled, name = _njit(function), function.__qualname__
    # Numba watches only the function's own file, and not those of what it inlines. It names its
    # cache files after the function, so a digest in the name makes any change compile anew.
    function.__qualname__ = f"{name}.{digest_of(function.__module__)}"
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves it plain
        with suppress(RuntimeError):
            compiled.enable_caching()
    function.__qualname__ = name
    return compiled


def inner(function: Function) -> Function:
    """A part of a kernel that allocates nothing, so its arrays need no reference counting."""
    return _njit(_nrt=False, no_cpython_wrapper=True, forceinline=True)(function)

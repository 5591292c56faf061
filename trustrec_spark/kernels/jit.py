"""How every kernel is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No `nnan` or `ninf`: the trainer must be able to see that a step diverged. No `parallel`: a task
# owns one core.
_njit: Any = partial(
    numba.njit, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"}
)


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where a folder is writable."""
    try:
        return _njit(cache=True)(function)
    except RuntimeError:
        return _njit(function)


def inner(function: Function) -> Function:
    """A part of a kernel that allocates nothing, so its arrays need no reference counting."""
    return _njit(_nrt=False, no_cpython_wrapper=True, forceinline=True)(function)

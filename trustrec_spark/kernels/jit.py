"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No `nnan` or `ninf`: the trainer must be able to see that a step diverged. No `parallel`: a task
# owns one core.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where a folder is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def inner(function: Function) -> Function:
    """A part of a kernel that allocates nothing, so its arrays need no reference counting."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)

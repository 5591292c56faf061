"""Removing the shuffle and broadcast files that no frame refers to any more, on classic Spark.

Spark removes a shuffle's files once the JVM has collected its handle, which on a quiet driver takes
half an hour. The file behind a Python broadcast stays until the JVM ends.
"""

import gc
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

_WORK_PER_COLLECTION = 70  # in time, so collections take about 1.5% of it at most


@dataclass
class _State:
    # The first collection waits as if one had just taken a tenth of a second.
    due: float = field(default_factory=lambda: time.monotonic() + 0.1 * _WORK_PER_COLLECTION)
    files: dict[Path, Any] = field(default_factory=dict)  # with a weak reference in the JVM


_states: WeakKeyDictionary[Any, _State] = WeakKeyDictionary()  # by SparkContext
_lock = threading.Lock()


def broadcast(context: Any, value: Any) -> Any:
    """A broadcast variable whose file `remove_unused` knows."""
    remove_unused(context)
    variable = context.broadcast(value)
    # A frame holds its broadcasts only in the JVM, so Python cannot tell when one is unused.
    handle = context._jvm.java.lang.ref.WeakReference(variable._jbroadcast)
    with _lock:
        _states.setdefault(context, _State()).files[Path(variable._path)] = handle
    return variable


def remove_unused(context: Any) -> None:
    """Call this before making more files. Most calls return at once."""
    with _lock:
        state, start = _states.setdefault(context, _State()), time.monotonic()
        if start < state.due:
            return
        gc.collect()  # Python objects in cycles hold the JVM's
        context._jvm.System.gc()
        for path, handle in list(state.files.items()):
            if handle.get() is None:
                path.unlink(missing_ok=True)
                del state.files[path]
        end = time.monotonic()
        state.due = end + (end - start) * _WORK_PER_COLLECTION

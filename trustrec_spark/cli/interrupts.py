"""Ctrl-C as one KeyboardInterrupt, which unwinds the command quietly."""

import logging
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trustrec_spark.errors import Interrupted, is_interrupt

_SECONDS_TO_RECORD = 10  # a second Ctrl-C within this time would only cut the run's record short


@contextmanager
def interruptible() -> Iterator[None]:
    """Raises Interrupted after Ctrl-C, whatever error the libraries have made of it."""
    pressed = -math.inf
    previous_handler, previous_hook = signal.getsignal(signal.SIGINT), sys.unraisablehook

    def interrupt(*_: Any) -> None:
        nonlocal pressed
        if time.monotonic() > pressed + _SECONDS_TO_RECORD:
            pressed = time.monotonic()
            logging.disable()  # py4j logs a traceback for the call that is cut short
            raise KeyboardInterrupt

    def repeat_if_swallowed(unraisable: Any) -> None:
        # Python drops an exception in a finalizer or a callback, and py4j and Numba run many.
        nonlocal pressed
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            pressed -= _SECONDS_TO_RECORD
            main = threading.main_thread().ident
            threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGINT]).start()
        elif pressed == -math.inf:
            previous_hook(unraisable)

    on_main_thread = threading.current_thread() is threading.main_thread()
    # A caller that ignores the signal, as a shell does for a background job, is obeyed.
    if ours := on_main_thread and previous_handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = repeat_if_swallowed
    try:
        yield
    except BaseException as error:
        if pressed > -math.inf or is_interrupt(error):
            raise Interrupted("Interrupted.") from None
        raise
    finally:
        if ours and pressed == -math.inf:  # otherwise the process is ending, and stays quiet
            signal.signal(signal.SIGINT, previous_handler)
            sys.unraisablehook = previous_hook

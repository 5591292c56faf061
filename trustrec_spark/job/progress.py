"""Stages as they happen: a live line on a terminal, plain log lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from rich.console import Console
from rich.status import Status
from rich.text import Text

from trustrec_spark.terminal import printable

_SECONDS_BETWEEN_LINES = 5.0


class Progress:
    """Reports stages on standard error, and keeps the seconds that each took."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        self._status: Status | None = None
        self._stage = ""
        self._next_line = 0.0
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, start = name, time.perf_counter()
        self._next_line = start
        if self._console.is_interactive and not self._console.is_jupyter:
            self._status = self._console.status(name)
            self._status.start()
        else:
            self.say(f"{name}: started")
        try:
            yield
        finally:
            self.seconds[name] = round(time.perf_counter() - start, 3)
            live, self._status = self._status, None
            if live:
                live.stop()
        if live:
            self._console.print(f"  {name:<10}{self.seconds[name]:6.1f} s", style="dim")
        else:
            self.say(f"{name}: done in {self.seconds[name]:.1f} s")

    def update(self, text: str) -> None:
        """Where the current stage stands. A terminal shows every update, and a log only a few."""
        if self._status:
            self._status.update(Text(printable(f"{self._stage}: {text}")))
        elif (now := time.perf_counter()) >= self._next_line:
            self._next_line = now + _SECONDS_BETWEEN_LINES
            self.say(f"{self._stage}: {text}")

    def say(self, text: str) -> None:
        stamp = "" if self._console.is_interactive else f"{datetime.now():%Y-%m-%d %H:%M:%S} "
        self._console.print(printable(f"{stamp}{text}"), soft_wrap=True)

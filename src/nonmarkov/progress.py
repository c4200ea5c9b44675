"""Time budgets, and progress bars on stderr when it is a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nonmarkov.errors import positive

DEFAULT_SECONDS = 30.0
_has_bar = ContextVar("has_bar", default=False)


class Deadline:
    """A soft budget of wall-clock seconds, counted from now."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = DEFAULT_SECONDS if seconds is None else positive("seconds", seconds)
        self._began = time.monotonic()
        self._compiled_before = _CompileClock.seconds

    @property
    def elapsed(self) -> float:
        """Seconds used. Compiling is free, or a first run would search less than later ones."""
        return time.monotonic() - self._began - (_CompileClock.seconds - self._compiled_before)

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed

    @property
    def passed(self) -> bool:
        return self.left <= 0


class _CompileClock:
    seconds = 0.0


def record_compile_time(seconds: float) -> None:
    _CompileClock.seconds += seconds


@contextmanager
def bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes how much of `total` is done. Only the outermost bar shows."""
    if not sys.stderr.isatty() or _has_bar.get():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeRemainingColumn,
    )

    name = TextColumn("{task.description}", markup=False)
    columns = (name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left")
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(description, total=total)
        outermost = _has_bar.set(True)
        try:
            yield lambda done: display.update(task, completed=done)
        finally:
            _has_bar.reset(outermost)


class Slices:
    """Sizes pieces of compiled work, which ignores Ctrl-C, to last about a tenth of a second."""

    def __init__(self) -> None:
        self._length = 1024
        self._began = 0.0

    def __enter__(self) -> int:
        self._began = time.monotonic()
        return self._length

    def __exit__(self, *error: object) -> None:
        taken = time.monotonic() - self._began
        if taken < 0.05:
            self._length = min(2 * self._length, 1 << 23)
        elif taken > 0.2:
            self._length = max(self._length // 2, 1)

"""Time budgets, and progress bars on stderr when it is a terminal."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from nonmarkov.errors import positive

if TYPE_CHECKING:
    from rich.progress import Progress

DEFAULT_SECONDS = 30.0
_is_quiet = ContextVar("is_quiet", default=False)
_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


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
def quiet() -> Iterator[None]:
    """Work within shows no progress of its own."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


@contextmanager
def bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes how much of `total` is done. Only the outermost bar shows."""
    with _display(lambda: "") as bars:
        if bars is None:
            yield lambda done: None
            return
        task = bars.add_task(description, total=total)
        try:
            with quiet():
                yield lambda done: bars.update(task, completed=done)
        finally:
            bars.remove_task(task)


@contextmanager
def countdown(deadline: Deadline | None, doing: str = "Working") -> Iterator[None]:
    """Shows the time that has passed and the budget that is left, whenever no bar shows."""
    began = time.monotonic()

    def status() -> str:
        working = f"{doing} for {time.monotonic() - began:.0f} s"
        if deadline is None or deadline.passed:
            return working
        return f"{working}, with up to {math.ceil(deadline.left)} s left to search"

    with _display(status):
        yield


@contextmanager
def _display(idle: Callable[[], str]) -> Iterator["Progress | None"]:
    """The line that is already showing, or a new one. None off a terminal, or under a bar."""
    if _is_quiet.get() or _bars.get() is not None or not sys.stderr.isatty():
        yield None if _is_quiet.get() else _bars.get()
        return
    from rich import progress
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        "left",
        console=console,
    )
    with Live(
        console=console,
        get_renderable=lambda: bars if bars.tasks else idle(),
        transient=True,
        redirect_stdout=False,
    ):
        outermost = _bars.set(bars)
        try:
            yield bars
        finally:
            _bars.reset(outermost)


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
